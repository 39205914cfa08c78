"""The commands and the guides to them, with real processes."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.embedder import FakeEmbedder
from tests.support.process import CHECKOUT, Install, install, wait_until
from tests.support.servers import serving
from vector_stores.ingestion import jobs

TOPICS = ["refunds", "parking", "lunch", "badges"]


@contextlib.contextmanager
def model(dimensions):
    fake = FakeEmbedder(dimensions)
    with serving(fake) as url:
        fake.url = f"{url}/v1"
        yield fake


def using(fake, name="old"):
    return {"file_search_embedding_base_url": fake.url, "file_search_embedding_model": name}


@pytest.fixture
def old():
    with model(64) as fake:
        yield fake


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    for topic in TOPICS:
        (tmp_path / "docs" / f"{topic}.txt").write_text(f"All about {topic}.")
    return tmp_path / "docs"


@pytest.fixture
def site(tmp_path, old):
    with install(tmp_path, **using(old)) as site:
        yield site


@pytest.fixture
def store_id(site, folder):
    return site.run("sync", folder, "--store", "Docs").stdout.split()[-1]


def found(client, store_id):
    hits = client.vector_stores.search(store_id, query="all about parking").data
    return hits[0].filename, len(hits)


@contextlib.contextmanager
def searching(client, store_id):
    """Asserts that every search made during the block gets the whole answer."""
    done = threading.Event()

    def search():
        answers = set()
        while not done.wait(0.005):
            answers.add(found(client, store_id))
        return answers

    with ThreadPoolExecutor() as threads:
        answers = threads.submit(search)
        try:
            yield
        finally:
            done.set()
    assert answers.result() == {("parking.txt", len(TOPICS))}


def test_changing_the_embedding_model_fails_no_search(site, old, store_id):
    with model(48) as new:
        site.settings |= using(new, "new") | {"file_search_previous_embedding_base_url": old.url}
        with site.serve() as server, searching(server.client(), store_id):
            wait_until(lambda: "all about parking" in old.texts)
            assert "from old at" in site.run("reingest", "--all").stderr
            wait_until(lambda: "all about parking" in new.texts)
            old.down = True
            assert site.run("verify").stdout == "All is in order.\n"
    assert sorted(text for text in new.texts if text[0] == "A") == sorted(
        f"All about {topic}." for topic in TOPICS
    )


def test_reingest_resumes_after_kill(site, old, folder):
    for number in range(jobs.BATCH_FILES - len(TOPICS) + 1):  # refunds.txt, the last, is left over
        (folder / f"{number}.txt").write_text(f"Note {number}.")
    site.run("sync", folder, "--store", "Docs")
    old.requests.clear()
    site.settings |= using(old, "new")
    killed = threading.Event()

    def hang_on_the_second_batch(data):
        if "refunds" in old.texts[-1]:
            killed.wait(60)
        return data

    old.mangle = hang_on_the_second_batch
    with site.start("reingest", "Docs"):
        wait_until(lambda: any("refunds" in text for text in old.texts))
    killed.set()
    site.run("search", "Docs", "parking")
    assert old.models[-1] == "old"

    old.requests.clear()
    site.run("shell", "-c", "Reingestion.objects.update(available_at='2000-01-01T00:00Z')")
    site.run("reingest", "Docs")
    assert old.texts == ["All about refunds."]
    assert "parking.txt" in site.run("search", "Docs", "parking").stdout
    assert old.models[-1] == "new"


def test_watch_follows_the_folder(site, folder, store_id):
    with site.start("sync", folder, "--store", "Docs", "--watch", "--interval", 0.1) as watch:
        wait_until(lambda: store_id in watch.log)
        away = folder.rename(folder.with_name("away"))
        wait_until(lambda: "missing" in watch.log)
        (away / "lunch.txt").write_text("Lunch is at noon.")
        (away / "badges.txt").unlink()
        away.rename(folder)
        wait_until(lambda: "1 replaced, 1 removed, 2 unchanged" in watch.log)
        assert watch.stop(signal.SIGTERM) == 0
        assert watch.log.count("missing") == 1


def follow_the_guide(heading, site, backup):
    """Runs the section's commands for this kind of database, as they stand in the docs."""
    section = (CHECKOUT / "docs/backup.md").read_text().split(f"## {heading}\n")[1]
    on_sqlite, on_postgresql = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:2]
    script = on_postgresql if site.settings["database_url"] else on_sqlite
    env = site.environment() | {"BACKUP": backup}
    result = subprocess.run(["sh", "-ec", script], env=env, capture_output=True, text=True)
    if "server version mismatch" in result.stderr:
        pytest.skip("needs a pg_dump as new as the server")
    assert result.returncode == 0, result.stderr


def test_backup_and_restore(site, old, store_id, tmp_path):
    if not shutil.which(tool := "pg_dump" if site.settings["database_url"] else "sqlite3"):
        pytest.skip(f"needs {tool}")
    with site.serve() as server:
        key, client = site.credentials["api_key"], server.client()
        with searching(client, store_id):
            follow_the_guide("Backing up", site, tmp_path / "backup")
        for file in list(client.files.list()):
            client.files.delete(file.id)
    (tmp_path / "new").mkdir()
    old.requests.clear()
    with install(tmp_path / "new", **using(old)) as restored:
        follow_the_guide("Restoring", restored, tmp_path / "backup")
        assert restored.run("verify", "--repair").stdout == "All is in order.\n"
        assert old.requests == []
        with restored.serve() as server:
            client = server.client(key)
            assert found(client, store_id) == ("parking.txt", len(TOPICS))
            texts = {client.files.content(file.id).text for file in client.files.list()}
            assert texts == {f"All about {topic}." for topic in TOPICS}


@pytest.mark.skipif(not os.environ.get("TEST_DATABASE_URL"), reason="needs TEST_DATABASE_URL")
def test_store_moves_from_postgresql_to_sqlite_and_back(site, old, store_id, tmp_path):
    other = Install(tmp_path / "sqlite", **using(old))
    old.requests.clear()
    for source, target in (site, other), (other, site):
        source.run("export", store_id, tmp_path / "archive")
        copy = target.run("import", tmp_path / "archive").stdout.split()[-1]
    assert old.requests == [] and copy != store_id
    hits = [site.run("search", name, "about parking").stdout for name in (store_id, copy)]
    assert hits[0] == hits[1] and "parking.txt" in hits[0]
