import threading
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentic.config import config
from agentic.console import health
from agentic.core import presence, tallies
from agentic.core.models import Presence, Tally
from tests.console.helpers import BINARY, STORES
from tests.support.process import install, wait_until
from tests.support.remote import FakeRemote
from tests.support.reranker import FakeReranker
from tests.support.servers import serving
from vector_stores.search.backends.choice import backend_name


def test_an_empty_install_shows_the_next_step(console, api, add):
    step = ".welcome:not([hidden]) .next b"
    assert console.open("/admin/").texts(step) == ["Create a store"]
    store = api.vector_stores.create()
    assert console.open("/admin/").texts(step) == ["Add files"]
    add(store, "Refunds take nine days.")
    assert console.open("/admin/").texts(step) == []


def test_figures_cover_every_store(console, api, store, add):
    add(store, "a" * 1000)
    add(api.vector_stores.create(), "b" * 1048)
    assert console.open("/admin/").texts(".stat b") == ["2", "2", "2", "2.0 KB"]


def test_failures_are_grouped_by_cause_and_lead_to_their_files(console, store, add, step):
    add(store, BINARY, "odd.bin")
    for name in ("a.txt", "b.txt"):
        lost = add(store, "Soon lost.", name, finish=False)
        (config().files.storage_dir / lost.file_id).unlink()
    step()

    home = console.open("/admin/")

    assert home.texts(".causes .badge") == ["2", "1"]
    assert console.open(home.link(".causes a")).texts("#result_list .field-name") == [
        "b.txt",
        "a.txt",
    ]


def test_the_queue_shows_its_rate_and_time_left(console, store, add):
    for _ in range(3):
        add(store, "Queued.", finish=False)
    assert "No worker is running" in console.open("/admin/").text

    presence.Beacon().beat()
    now = time.time()
    Tally.objects.create(name=tallies.INGESTED, minute=now // 60 - 1, count=1, first_at=now - 60)

    assert "3 files to go, at 1 a minute: about 3 minutes left" in console.open("/admin/").text


def test_the_queue_says_what_it_waits_for(console, embedder, store, add):
    presence.Beacon().beat()
    embedder.down = True
    row = add(store, "Queued.")
    for url in ("/admin/", f"{STORES}{store.id}/change/"):
        assert console.open(url).texts(".notice.warn") == [row.error_message]


def test_a_silent_worker_counts_as_gone(console):
    presence.Beacon().beat()
    assert "1 running" in console.open("/admin/").text
    Presence.objects.update(seen_at=Presence.objects.get().seen_at - timedelta(minutes=1))
    assert "None is running" in console.open("/admin/").text


def test_a_real_worker_announces_itself_and_leaves(tmp_path):
    count = "from agentic.core.presence import workers; print(workers().count())"
    with install(tmp_path) as site, site.serve() as server:
        wait_until(lambda: site.run("shell", "-v0", "-c", count).stdout == "1\n")
        server.stop()
        assert site.run("shell", "-v0", "-c", count).stdout == "0\n"


@pytest.mark.parametrize("period", ["hour", "day", "week"])
def test_the_chart_counts_searches_and_files(console, api, store, add, period):
    add(store, "Refunds take nine days.")
    for _ in range(3):
        api.vector_stores.search(store.id, query="refunds")
        tallies.flush()
    totals = "figcaption b"
    wait_until(lambda: console.open("/admin/", period=period).texts(totals) == ["3", "1"], 10)


def test_counting_makes_no_query_and_is_written_later(project):
    with CaptureQueriesContext(connection) as queries:
        for _ in range(100):
            tallies.add(tallies.SEARCHES)
    assert len(queries) == 0
    wait_until(lambda: sum(Tally.objects.values_list("count", flat=True)) == 100, 30)


def test_the_home_page_itself_probes_nothing(console, embedder):
    console.open("/admin/")
    assert embedder.requests == []
    assert console.open("/admin/health/embedder/").texts(".good span") == ["fake, 64 dimensions"]


def test_a_refused_key_is_reported_and_not_shown(console, chat, configure):
    chat.key = "right"
    configure("model", api_key="sk-wrong-secret")
    page = console.open("/admin/health/model/")
    assert "check its API key" in page.texts(".bad")[0]
    assert "wrong-secret" not in page.html


def test_a_model_that_is_not_served_is_a_warning(console, chat, configure):
    configure("model", default="absent")
    assert "does not list absent" in console.open("/admin/health/model/").texts(".warn")[0]


def test_a_reranker_is_probed_only_if_there_is_one(console, configure):
    assert console.get("/admin/health/reranker/").status_code == 404
    fake = FakeReranker()
    fake.down = True
    with serving(fake) as url:
        configure("file_search", rerank_base_url=f"{url}/v1")
        assert "not loaded" in console.open("/admin/health/reranker/").texts(".bad")[0]


def test_a_remote_is_probed(console, configure):
    with serving(FakeRemote()) as url:
        configure("remote", base_url=f"{url}/v1", allow_private_url=True)
        assert url in console.open("/admin/health/remote/").texts(".good")[0]


def test_the_vector_backend_is_named(console, embedder):
    assert backend_name() in console.open("/admin/health/vectors/").texts(".good")[0]


def test_the_wrong_storage_is_noticed(console, upload, configure, tmp_path):
    upload("Kept elsewhere.")
    configure("files", storage_dir=tmp_path)
    assert "agentic verify" in console.open("/admin/health/storage/").texts(".bad")[0]


def test_a_probe_that_hangs_holds_no_page_and_one_thread(console, monkeypatch):
    calls, over = [], threading.Event()
    monkeypatch.setitem(health._CHECKS, "model", lambda: calls.append(1) or over.wait(60))
    monkeypatch.setattr(health, "WAIT_SECONDS", 0.05)
    for _ in range(3):
        assert "No answer" in console.open("/admin/health/model/").text
    wait_until(lambda: calls)
    over.set()
    assert calls == [1]
