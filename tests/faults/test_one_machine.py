"""Real processes on SQLite."""

import signal
import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.faults import audit
from tests.faults.balancer import Balancer
from tests.faults.load import Load, check_search
from tests.faults.marks import once
from tests.faults.run import embedding_settings
from tests.support.embedder import FakeEmbedder
from tests.support.process import Install, wait_until

pytestmark = once


@pytest.fixture
def model():
    return FakeEmbedder()


@pytest.fixture
def site(tmp_path, model):
    with ExitStack() as stack:
        settings = embedding_settings(stack, model)
        yield Install(tmp_path / "home", file_search_attach_wait_seconds=0.2, **settings)


def count(site, rows):
    with closing(sqlite3.connect(site.home / "db.sqlite3", timeout=60)) as database:
        return database.execute(f"SELECT count(*) FROM vector_stores_{rows}").fetchone()[0]


def test_ingestion_resumes_after_kill_9_with_no_chunk_twice(site, model):
    from agentic.core.db import file_lock

    with site.serve() as server:
        load = Load(Balancer([server], site.credentials["api_key"]), clients=1, stores=3)
        [client], (indexing, embedding, done) = load.clients, load.stores
        for _ in range(8):
            client.upload()
        for store in (indexing, done):
            client.attach(store, client.files[0])
        wait_until(lambda: count(site, "publication WHERE live") == 2)
        # One batch dies between staging its chunks and going live, and one at the embedder.
        with ExitStack() as locks:
            for lock in site.home.glob("indexes/*/keyword/lock"):
                locks.enter_context(file_lock(lock))
                (lock.parents[1] / "awaited").touch()  # as in a store that is being searched
            client.batch(indexing, cancel=False)
            wait_until(lambda: count(site, "publication WHERE NOT live") == 7)
            model.delay, asked = 5, len(model.requests)
            client.batch(embedding, cancel=False)
            wait_until(lambda: len(model.requests) > asked)
            server.stop(signal.SIGKILL)
    model.delay = 0

    with site.serve(port=server.port):
        wait_until(lambda: count(site, "publication WHERE live") > 2, seconds=30)
        assert audit.violations(load, [site]) == []
        for file in client.files:
            for store in file.tags:
                assert check_search(load.api, store, file, "hybrid") == "completed"
        wait_until(lambda: not count(site, "publication WHERE NOT live"))
    assert count(site, "publication") == count(site, "vectorstorefile")


def test_many_clients_and_workers_never_find_the_database_locked(site):
    with site.serve("--workers", 2) as server, site.start("worker") as worker:
        wait_until(lambda: "Waiting for files" in worker.log)
        with Load(Balancer([server], site.credentials["api_key"]), clients=24) as load:
            load.await_actions(300, seconds=120)
        assert audit.violations(load, [site]) == []
        assert "ERROR" not in server.log + worker.log
