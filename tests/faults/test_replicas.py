"""Real processes that share a PostgreSQL and a folder of files."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from tests.faults import audit
from tests.faults.balancer import Balancer
from tests.faults.cluster import Cluster, Node, reingesting
from tests.faults.load import Load, check_search
from tests.faults.marks import with_peers
from tests.faults.run import embedding_settings
from tests.faults.services import PostgreSQL
from tests.support.embedder import FakeEmbedder
from tests.support.login import cookies_of, log_in
from tests.support.process import wait_until
from tests.support.raw import send
from tests.support.stores import MODES

pytestmark = with_peers

# Freezes with a job's lease, one store's lock in a transaction, and another's in a COPY.
FREEZER = """
import os, signal, threading
from django.db import connection
from agentic.core import db
from vector_stores import attachments, log
from vector_stores.ingestion import jobs, pipeline
from vector_stores.models import VectorStoreFile

def copy():
    with db.writing(), connection.cursor() as cursor:
        log.lock_stores([{copying!r}])
        with cursor.copy("COPY vector_stores_chunk FROM STDIN"):
            begun.set()
            threading.Event().wait()

with db.writing():
    jobs.requeue(VectorStoreFile.objects.filter(store={leased!r}))
    batch = jobs.claim({leased!r})
assert batch
begun = threading.Event()
threading.Thread(target=copy, daemon=True).start()
begun.wait()
try:
    with db.writing():
        log.lock_stores([{locked!r}])
        print("freezing", flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)
finally:
    connection.close()
    pipeline.process(batch)
    print("finished", flush=True)
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        database = stack.enter_context(PostgreSQL())
        settings = embedding_settings(stack, FakeEmbedder()) | {
            "database_url": database.url,
            "files_storage_dir": folder / "files",
        }
        cluster = Cluster(stack, folder, settings, workers=1)
        yield SimpleNamespace(database=database, settings=settings, cluster=cluster)


@pytest.fixture
def cluster(shared):
    return shared.cluster


@pytest.fixture
def api(cluster):
    api = Balancer(cluster.replicas, cluster.key)
    yield api
    assert api.violations == []


def stocked(api, seed, files):
    """A load of one client that has attached its files to every store."""
    load = Load(api, seed=seed, clients=1)
    [client] = load.clients
    for _ in range(files):
        client.upload()
        for store in load.stores:
            client.attach(store, client.files[-1])
    return load


def test_replicas_and_a_worker_start_together_on_an_empty_database(cluster, api):
    for replica in cluster.replicas:
        assert api.call("GET", "/files", via=replica)["object"] == "list"
    assert not any("ERROR" in node.log for node in cluster.nodes)


def test_a_login_on_one_replica_holds_on_the_other(cluster):
    cookie = f"sessionid={cookies_of(log_in(cluster.first))['sessionid'].value}"
    for replica in cluster.replicas:
        assert send(replica.url, "GET", "/admin/", headers={"Cookie": cookie}).status == 200
        assert send(replica.url, "GET", "/admin/").status == 302


def test_each_replica_reads_what_the_other_wrote(cluster, api):
    load = stocked(api, "reads", files=1)
    [client], store = load.clients, load.stores[0]
    for writer, reader in (cluster.replicas, cluster.replicas[::-1]):
        api.replicas = [writer]
        client.upload()
        file = client.files[-1]
        steps = [client.attach, client.retag, client.detach, client.attach, client.delete]
        for change in steps:
            change(store, file)
            for mode in MODES:
                status = check_search(api, store, file, mode, via=reader)
                assert status == ("completed" if file.tags else "absent")


def test_a_new_replica_answers_in_full_from_its_first_searches(shared, api, tmp_path):
    load = stocked(api, "new", files=6)
    with Node(tmp_path / "new", shared.settings, web_workers=2) as new:
        new.start()
        new.await_start()
        searches = [
            (store, file, mode) for file in load.files for store in load.stores for mode in MODES
        ]
        with ThreadPoolExecutor(32) as threads:
            statuses = threads.map(lambda search: check_search(api, *search, via=new), searches)
            assert set(statuses) == {"completed"}


def test_a_replica_drops_the_index_of_a_store_that_another_deleted(cluster, api):
    def indexes():
        return {path for node in cluster.replicas for path in node.site.home.glob("indexes/*")}

    before = indexes()
    load = stocked(api, "dropped", files=1)
    for replica in cluster.replicas:
        check_search(api, load.stores[0], load.files[0], "keyword", via=replica)
    assert len(indexes() - before) >= 2
    for store in load.stores:
        api.call("DELETE", f"/vector_stores/{store}")
    wait_until(lambda: indexes() <= before)


def test_contending_writers_never_deadlock(shared, cluster, api):
    site = cluster.workers[0].site
    with Load(api, clients=16, stores=2) as load, reingesting(site, seconds=0.3) as operator:
        wait_until(lambda: any("was reingested" in node.log for node in cluster.nodes))
        load.await_actions(300, seconds=120)
        assert operator.popen.poll() is None, operator.log
    assert audit.cluster_violations(load, cluster, shared.database) == []


def test_a_frozen_process_loses_its_locks_and_its_lease(cluster, api):
    load = stocked(api, "frozen", files=1)
    [client], [file], (leased, locked, copying) = load.clients, load.files, load.stores
    script = FREEZER.format(leased=leased, locked=locked, copying=copying)
    with cluster.workers[0].site.start("shell", "-c", script) as frozen:
        wait_until(lambda: "freezing" in frozen.log)
        for store in (locked, copying):
            assert check_search(api, store, file, "hybrid") == "completed"
        for store in (locked, copying):
            client.detach(store, file)
        wait_until(lambda: check_search(api, leased, file, "hybrid") == "completed")
        frozen.popen.send_signal(signal.SIGCONT)
        wait_until(lambda: "finished" in frozen.log)
    assert check_search(api, leased, file, "hybrid") == "completed"


def test_no_request_fails_once_postgresql_is_back(shared, cluster, api):
    load = stocked(api, "restart", files=2)
    with ThreadPoolExecutor(16) as threads:  # fills the pools
        list(threads.map(lambda _: api.call("GET", "/vector_stores"), range(64)))
    shared.database.stop()
    shared.database.start()
    audit.nothing_is_stuck(load)
    audit.files_are_searchable_exactly_once(load)


def test_workers_elsewhere_are_told_of_a_job(shared, cluster, api):
    with psycopg.connect(shared.database.url, autocommit=True) as database:
        listening = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN %'"
        wait_until(lambda: database.execute(listening).fetchone() == (len(cluster.nodes),))
        database.execute("LISTEN agentic_jobs")
        stocked(api, "told", files=1)
        assert list(database.notifies(timeout=30, stop_after=1))
