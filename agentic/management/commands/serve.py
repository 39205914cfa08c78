import os
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError, InterfaceError

from agentic.core import startup
from agentic.core.access import LOCAL_MODE_VARIABLE, is_loopback


class Command(BaseCommand):
    help = "Migrate, check, serve the API and the admin, and run ingestion."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8080, help="default: %(default)s")
        parser.add_argument(
            "--workers", type=int, metavar="N", help="web processes; default: one a core, up to 4"
        )
        parser.add_argument(
            "--local", action="store_true", help="serve callers on this machine without a key"
        )
        parser.add_argument(
            "--no-ingest", action="store_true", help="leave ingestion to `agentic worker`"
        )

    def handle(
        self, *, host: str, port: int, workers: int | None, local: bool, no_ingest: bool, **_: Any
    ) -> None:
        from agentic.server import launch, web
        from vector_stores import embedding

        if local and not is_loopback(host):
            raise CommandError("--local needs no key, so it binds only a loopback --host.")
        if not 0 <= port <= 65535:
            raise CommandError("--port must be between 0 and 65535.")
        if workers is not None and workers < 1:
            raise CommandError("--workers must be at least 1.")
        os.environ.pop(LOCAL_MODE_VARIABLE, None)
        if local:
            os.environ[LOCAL_MODE_VARIABLE] = "1"
        host = host.strip("[]")
        try:
            listeners = web.listen(host, port, workers or launch.default_workers())
        except OSError as error:
            raise CommandError(f"Cannot listen on {host} port {port}: {error.strerror}") from None
        try:
            startup.migrate()
            startup.share_secret_key()
            embedding.prepare()
            credentials = startup.bootstrap()
        except embedding.EmbedderDown as error:
            raise CommandError(error.message) from None
        except (DatabaseError, InterfaceError) as error:
            raise CommandError(f"The database (database.url) cannot be used: {error}") from None
        if credentials:
            self.stdout.write(f"The admin's password and a first API key are in {credentials}")
        url = f"http://{f'[{host}]' if ':' in host else host}:{listeners[0].getsockname()[1]}"
        self.stdout.write(f"API: {url}/v1{' (no key needed on this machine)' if local else ''}")
        self.stdout.write(f"Admin: {url}/admin/")
        if not is_loopback(host) and all(map(is_loopback, settings.ALLOWED_HOSTS)):
            self.stdout.write("To open the admin from elsewhere, set server.allowed_hosts.")
        launch.launch(listeners, ingest=not no_ingest)
