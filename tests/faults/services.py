"""A PostgreSQL and an S3 of the run's own, which keep their data when they are restarted."""

import contextlib
import json
import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.contract import SHARED
from tests.support.process import wait_until
from tests.support.servers import free_port
from tests.support.storages import s3_options


def program(peer, pattern):
    """A program of ../shared/peers, whose script installs it when it first starts."""
    homes = [os.environ.get("PEERS_HOME", "~/.cache/agentic-peers"), "/var/cache/agentic-peers"]

    def installed():
        found = (path for home in homes for path in Path(home).expanduser().glob(pattern))
        return next((path for path in found if (path.parents[1] / ".installed").exists()), None)

    if not installed():
        command = [SHARED / "peers" / peer, str(free_port())]
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as script:
            assert script.stdout.readline(), f"{peer} did not start"
            os.killpg(script.pid, signal.SIGTERM)
    return installed()


class Service:
    """Runs while its `with` block does."""

    halts = [signal.SIGKILL]
    owner = {}
    environment = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentic-")))
            self.port = free_port()
            self._popen = None
            self._command = self.prepare()
            stack.callback(self.stop)
            self.start()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *details):
        self._cleanup.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        def ready():
            assert self._popen.poll() is None, self.log
            return self.answers()

        with (self.folder / "log").open("a") as log:
            env = {"HOME": str(self.folder), **self.environment}
            options = {"cwd": self.folder, "env": env, **self.owner}
            self._popen = subprocess.Popen(
                self._command, stdout=log, stderr=log, start_new_session=True, **options
            )
        wait_until(ready, 120)

    def stop(self, number=None):
        if self._popen:
            self._popen.send_signal(number or self.halts[0])
            self._popen.wait()


class PostgreSQL(Service):
    halts = [signal.SIGQUIT, signal.SIGINT]  # a crash, and a clean stop

    def prepare(self):
        postgres = program("postgres", "postgres-*/bin/postgres")
        if os.geteuid() == 0:  # as which it refuses to run
            nobody = pwd.getpwnam("nobody")
            self.owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        options = "-D data -U postgres --auth=trust --encoding=UTF8 --locale=C.UTF-8 --no-sync"
        initdb = [postgres.with_name("initdb"), *options.split()]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **self.owner)
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        return [postgres, *options.split(), "-c", "max_connections=200"]

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True


class S3(Service):
    LISTENERS = ("master.port", "volume.port", "filer.port")
    environment = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # it waits 15 s to make any more

    def prepare(self):
        self.options = s3_options(f"http://127.0.0.1:{self.port}")
        keys = {"accessKey": self.options["access_key"], "secretKey": self.options["secret_key"]}
        identity = {"name": "agentic", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        listeners = [*self.LISTENERS, *(f"{name}.grpc" for name in (*self.LISTENERS, "s3.port"))]
        options = (
            "-logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none "
            "-master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=64 "
            "-volume.preStopSeconds=0 -filer.localSocket=filer.sock -s3 -s3.port.iceberg=0 "
            f"-s3.config=s3.json -s3.localSocket=s3.sock -s3.port={self.port}"
        )
        ports = [f"-{name}={free_port()}" for name in listeners]
        return [program("s3", "seaweedfs-*/bin/weed"), *options.split(), *ports]

    def answers(self):
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError

        client = boto3.client(
            "s3",
            endpoint_url=self.options["endpoint_url"],
            region_name=self.options["region_name"],
            aws_access_key_id=self.options["access_key"],
            aws_secret_access_key=self.options["secret_key"],
            config=Config(retries={"total_max_attempts": 1}),
        )
        bucket = self.options["bucket_name"]
        with contextlib.suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=bucket)
            return client.put_object(Bucket=bucket, Key=".probe", Body=b"probe")
