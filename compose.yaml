# Two replicas and a worker on PostgreSQL, at http://127.0.0.1:8080. See docs/scaling.md.
name: agentic

x-agentic: &agentic
  build: .
  restart: unless-stopped
  stop_grace_period: 45s
  # Every AGENTIC_* setting in this file reaches all of them.
  env_file:
    - path: .env
      required: false
  environment:
    AGENTIC_DATABASE_URL: postgresql://agentic@database/agentic
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
  volumes:
    - files:/data/files
  depends_on:
    database:
      condition: service_healthy

services:
  web:
    <<: *agentic
    deploy:
      replicas: 2

  worker:
    <<: *agentic
    command: [worker]
    healthcheck:
      disable: true

  database:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    environment:
      POSTGRES_USER: agentic
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentic]
      interval: 2s
      retries: 30

  balancer:
    image: caddy:2
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    configs:
      - source: balancer
        target: /etc/caddy/Caddyfile
    depends_on: [web]

configs:
  balancer:
    content: |
      :8080 {
        reverse_proxy {
          dynamic a web 8080 {
            refresh 5s
          }
          lb_try_duration 15s
        }
      }

volumes:
  database:
  files:
