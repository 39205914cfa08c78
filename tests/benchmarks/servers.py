"""The servers under test, each on throwaway data and the instant models."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.benchmarks.corpus import CHECKOUT, SHARED
from tests.benchmarks.instant import CHAT_MODEL, EMBEDDER
from tests.benchmarks.processes import Process
from tests.benchmarks.vectors import DIMENSIONS
from tests.benchmarks.wire import Connection, expect
from tests.support.servers import free_port

PEERS = SHARED / "peers"
# name: whether it runs on PostgreSQL, and its vector backend if not the default
OURS = {
    "agentic": (False, None),
    "agentic-sqlite-vec": (False, "sqlite-vec"),
    "agentic-pgvector": (True, None),
    "agentic-postgresql-embedded": (True, "embedded"),
    "agentic-postgresql-milvus": (True, "milvus"),
}
OGX = ("ogx-faiss", "ogx-sqlite-vec", "ogx-pgvector")


@dataclass
class Server:
    name: str
    url: str
    key: str = ""
    chat_model: str = CHAT_MODEL
    database_url: str | None = None
    process: Process | None = None
    start_seconds: float | None = None

    def connect(self):
        return Connection(self.url, self.key)

    def answers(self):
        with self.connect() as api:
            return "data" in api.get("/vector_stores?limit=1")


@dataclass
class Agentic(Server):
    env: dict = field(default_factory=dict)
    serve_args: list = field(default_factory=list)

    def start(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/v1"
        serve = [sys.executable, "-m", "agentic", "serve", "--port", port, *self.serve_args]
        self.process = Process(serve, self.env, patience=20)
        self.start_seconds = self.process.wait_for(lambda: self._find_key() and self.answers())

    def stop(self):
        if self.process:
            self.process.stop()

    def _find_key(self):
        """The key that the first start writes into the home."""
        credentials = Path(self.env["AGENTIC_API_HOME"], "credentials.txt").read_text()
        self.key = credentials.partition("api_key:")[2].strip()
        return self.key

    def _python(self, *arguments):
        """Runs Python under this server's settings, and returns what it printed."""
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, cwd=CHECKOUT, capture_output=True, text=True)
        expect(not done.returncode, f"{command[1:]}: {(done.stdout + done.stderr)[-1500:]}")
        return done.stdout

    def command(self, *arguments):
        return self._python("-m", "agentic", *arguments)

    def inside(self, job, *arguments):
        """Runs a function of tests.benchmarks.inside, and returns its result."""
        return json.loads(self._python("-m", "tests.benchmarks.inside", job, json.dumps(arguments)))


@contextmanager
def instant_models(port=None):
    port = port or free_port()
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with Process([sys.executable, "-m", "tests.benchmarks.instant", port], env) as process:
        models = Server("instant", f"http://127.0.0.1:{port}/v1", process=process)
        with models.connect() as api:
            process.wait_for(lambda: api.get("/models"))
        yield models


def _postgres(stack):
    port = free_port()
    process = stack.enter_context(Process([PEERS / "postgres", port], patience=2))
    url = f"postgresql://postgres@127.0.0.1:{port}/agentic"
    process.wait_for(lambda: url in process.output())
    return url, port


def _milvus(stack):
    port = free_port()
    process = stack.enter_context(Process([PEERS / "milvus", port]))
    with Connection(f"http://127.0.0.1:{port}") as probe:
        process.wait_for(probe.open)
    return f"http://127.0.0.1:{port}"


def _ours(stack, name, models, home, settings, serve_args):
    on_postgresql, backend = OURS[name]
    home = home or stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-home-"))
    env = {key: value for key, value in os.environ.items() if not key.startswith("AGENTIC_")}
    env |= {
        "DJANGO_SETTINGS_MODULE": "agentic.settings",
        "AGENTIC_API_HOME": str(home),
        "AGENTIC_FILE_SEARCH_EMBEDDING_BASE_URL": models.url,
        "AGENTIC_FILE_SEARCH_EMBEDDING_MODEL": EMBEDDER,
        "AGENTIC_MODEL_BASE_URL": models.url,
    }
    if backend:
        env["AGENTIC_FILE_SEARCH_VECTOR_BACKEND"] = backend
    if backend == "milvus":
        env["AGENTIC_FILE_SEARCH_MILVUS_URI"] = _milvus(stack)
    env |= settings
    if on_postgresql and "AGENTIC_DATABASE_URL" not in env:
        env["AGENTIC_DATABASE_URL"], _ = _postgres(stack)
    database_url = env.get("AGENTIC_DATABASE_URL")
    server = Agentic(name, "", database_url=database_url, env=env, serve_args=serve_args)
    stack.callback(server.stop)
    server.start()
    return server


def _ogx(stack, name, models):
    backend, port = name.removeprefix("ogx-"), free_port()
    server = Server(name, f"http://127.0.0.1:{port}/v1", chat_model=f"openai/{CHAT_MODEL}")
    env = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    if backend == "pgvector":
        server.database_url, database_port = _postgres(stack)
        env["PGPORT"] = str(database_port)
    command = [PEERS / "ogx", backend, port, models.url, EMBEDDER, DIMENSIONS]
    server.process = stack.enter_context(Process(command, env))
    server.start_seconds = server.process.wait_for(server.answers)
    return server


@contextmanager
def running(name, models, *, home=None, settings=None, serve_args=()):
    with ExitStack() as stack:
        if name in OGX:
            server = _ogx(stack, name, models)
        else:
            server = _ours(stack, name, models, home, settings or {}, list(serve_args))
        try:
            yield server
        except Exception as error:
            error.add_note(server.process.output()[-1500:])  # its log is about to go
            raise
