"""Real `agentic` processes on a scratch home.

with install(tmp_path, file_search_attach_wait_seconds=0) as site, site.serve() as server:
    server.client().files.list()
    site.run("keys", "list").stdout
"""

import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import openai
import psycopg
import urllib3

from tests.support.servers import free_port

CHECKOUT = Path(__file__).resolve().parents[2]
# TEST_INSTALLED is an `agentic` command to test in place of the checkout's.
INSTALLED = os.environ.get("TEST_INSTALLED")
AGENTIC = [INSTALLED] if INSTALLED else [sys.executable, "-m", "agentic"]


def wait_until(condition, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def fresh_database():
    """The URL of an empty database beside TEST_DATABASE_URL's, or None without that."""
    if not (url := os.environ.get("TEST_DATABASE_URL")):
        yield None
        return
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def install(folder, **settings):
    """An Install in `folder`: on SQLite, or on a database of its own if the suite has a server."""
    with fresh_database() as url:
        yield Install(Path(folder) / "home", **{"database_url": url} | settings)


class Install:
    """A home and its settings, named as in the environment: `files_max_bytes=10`."""

    def __init__(self, home, **settings):
        self.home = Path(home)
        self.settings = settings

    def environment(self, **settings):
        inherited = ("AGENTIC_", "DJANGO_", "PROMETHEUS_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
        for name, value in (self.settings | settings | {"api_home": self.home}).items():
            if value is not None:
                text = json.dumps(value) if isinstance(value, dict | list) else str(value)
                env[f"AGENTIC_{name.upper()}"] = text
        return env | {"PYTHONPATH": "" if INSTALLED else str(CHECKOUT)}

    def run(self, *arguments, check=True, **settings):
        """Runs a command to its end."""
        command = [*AGENTIC, *map(str, arguments)]
        env = self.environment(**settings)
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
        assert not (check and result.returncode), result.stderr
        return result

    def start(self, *arguments, **settings):
        """Starts a command, such as `worker`. Use the result in a `with`."""
        return Process(self, arguments, settings)

    def serve(self, *arguments, port=None, wait=True, **settings):
        """Starts `serve`, with one web worker unless the arguments say otherwise."""
        server = Server(self, port or free_port(), arguments, settings)
        return server.ready() if wait else server

    @property
    def credentials(self):
        """`username`, `password` and `api_key`, once a server has started."""
        return dict(re.findall(r"(\w+): (\S+)", (self.home / "credentials.txt").read_text()))


class Process:
    def __init__(self, site, arguments, settings):
        self.site = site
        site.home.parent.mkdir(parents=True, exist_ok=True)
        self._log = site.home.parent / f"{arguments[0]}-{secrets.token_hex(4)}.log"
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                [*AGENTIC, *map(str, arguments)],
                env=site.environment(**settings),
                cwd=site.home.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self._log.read_text()

    def children(self):
        """Their IDs, oldest first: a server's web workers, then its ingestion worker."""
        listing = subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True, text=True)
        return [int(pid) for pid in listing.stdout.split()]

    def stop(self, number=signal.SIGTERM):
        """Signals the first process alone, and returns its exit code."""
        self.popen.send_signal(number)
        return self.popen.wait(90)

    def kill(self):
        """kill -9 of the process and all that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, kind, *details):
        self.kill()
        if kind:
            print(self.log)


class Server(Process):
    def __init__(self, site, port, arguments, settings):
        super().__init__(site, ("serve", "--port", port, "--workers", 1, *arguments), settings)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def ready(self):
        try:
            wait_until(self._answers)
        except BaseException:
            self.kill()
            raise
        return self

    def _answers(self):
        assert self.popen.poll() is None, self.log
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            health = f"{self.url}/health"
            reply = urllib3.request("GET", health, headers={"Connection": "close"}, retries=False)
            return reply.status == 200

    def client(self, key=None, **options):
        key = key or self.site.credentials["api_key"]
        options = {"max_retries": 0} | options
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, **options)
