import gzip
import io
import json
import random
import tarfile
import threading
import zlib
from datetime import timedelta

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from agentic.core.models import Project
from files import storage
from files.models import File, LedgerEntry
from tests.support.commands import run
from tests.support.stores import MODES, static
from vector_stores import cleanup
from vector_stores.archives import exporting, importing, staging
from vector_stores.ingestion import jobs
from vector_stores.models import Chunk, Generation, Publication, VectorStore, VectorStoreFile
from vector_stores.search import indexes

LONG = "# Refunds 返金\n\n" + " ".join(f"Rule {n} takes {n + 2} days." for n in range(80))
ATTRIBUTES = {"year": 2024, "open": True, "tags": ["a", "b"]}


@pytest.fixture
def files(embedder, store, attach, step):
    found = [
        attach(store, LONG, "refunds.md", attributes=ATTRIBUTES, chunking_strategy=static(100, 50)),
        attach(store, "Parking is free.", "../parking.txt"),
        attach(store, " ", "blank.txt"),
    ]
    step()
    return found


@pytest.fixture
def archive(files, store, tmp_path):
    run("export", "Handbook", tmp_path / "store.tar.gz")
    return tmp_path / "store.tar.gz"


@pytest.fixture
def forget(api, store):
    """Leaves the install as one that never had the store."""

    def forget():
        api.vector_stores.delete(store.id)
        for file in list(api.files.list()):
            api.files.delete(file.id)
        cleanup.purge()

    return forget


def seen(api, store_id):
    """All that a client can learn of a store."""
    stores = api.vector_stores
    files = [file.model_dump(warnings=False) for file in stores.files.list(store_id)]
    return {
        "store": stores.retrieve(store_id).model_dump(exclude={"last_active_at"}),
        "files": files,
        "uploads": [api.files.retrieve(file["id"]).model_dump() for file in files],
        "bytes": [api.files.content(file["id"]).read() for file in files],
        "hits": [
            hit.model_dump(exclude={"chunk_id"}, warnings=False)
            for mode in MODES
            for hit in stores.search(store_id, query="rule 7", extra_body={"search_mode": mode})
        ],
    }


def holdings():
    models = (
        Project,
        VectorStore,
        Generation,
        VectorStoreFile,
        Publication,
        Chunk,
        File,
        LedgerEntry,
    )
    names = set(storage.current().listdir("")[1]), set(indexes.local_generation_ids())
    return [model.objects.count() for model in models], names


def members(archive):
    with tarfile.open(archive) as tar:
        return {info.name: tar.extractfile(info).read() for info in tar}


def rewrite(archive, content):
    with tarfile.open(archive, "w:gz", format=tarfile.GNU_FORMAT) as tar:
        for name, data in content.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def edit(archive, name, change):
    """`change` gets JSON to alter in place, or bytes to return altered."""
    content = members(archive)
    if name.endswith(".json"):
        change(data := json.loads(content[name]))
        content[name] = json.dumps(data).encode()
    else:
        content[name] = change(content[name])
    rewrite(archive, content)


def test_store_comes_back_as_it_was(api, embedder, store, archive, forget):
    before = seen(api, store.id)
    forget()
    embedder.requests.clear()
    outcome = run("import", archive)
    assert outcome.last_line == store.id and outcome.err == "" and embedder.requests == []
    assert seen(api, store.id) == before and len(before["hits"]) > 10
    assert archive.stat().st_mode & 0o777 == 0o600 and Project.objects.count() == 1


def test_copy_beside_the_original_is_independent(stranger, archive, forget, store):
    done = run("import", archive, "--project", "other", "--name", "Copy", "--json").json
    forget()
    assert done["store_id"] != store.id and done["new_ids"] == 4
    copy = seen(stranger, done["store_id"])
    assert copy["store"]["name"] == "Copy" and LONG.encode() in copy["bytes"] and copy["hits"]


def test_keyword_only_and_empty_stores(api, store, attach, step, tmp_path):
    for count in range(2):
        run("export", store.id, tmp_path / "a")
        copy = run("import", tmp_path / "a").last_line
        assert len(api.vector_stores.search(copy, query="refunds").data) == count
        attach(store, "Refunds take nine days.")
        step()


def test_files_in_progress_are_queued_again(api, store, files, attach, step, tmp_path, find):
    attach(store, "Lunch is at noon.")
    jobs.requeue(VectorStoreFile.objects.filter(file=files[1].id))
    run("export", store.id, tmp_path / "a")
    copy = api.vector_stores.retrieve(run("import", tmp_path / "a").last_line)
    assert copy.file_counts.in_progress == 2 and find(copy, "parking", "keyword")
    step()
    assert find(copy, "lunch", "keyword")


def test_sync_goes_on_after_a_move(api, forget, store, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("Refunds take nine days.")
    sync = "sync", tmp_path / "docs", "--store", "Handbook", "--json"
    run(*sync)
    run("export", store.id, tmp_path / "a")
    forget()
    run("import", tmp_path / "a")
    assert run(*sync).json["unchanged"] == 1


def test_export_is_one_moment(api, store, files, attach, step, tmp_path):
    def change():
        attach(store, "Lunch is at noon.")
        api.vector_stores.files.delete(files[1].id, vector_store_id=store.id)
        step()
        cleanup.purge()
        connection.close()

    def progress(stage, done, total):
        if done == 1:
            thread = threading.Thread(target=change)
            thread.start()
            thread.join()

    exporting.export(VectorStore.objects.get(), tmp_path / "a", progress)
    content = members(tmp_path / "a")
    assert content["files/1/text.txt"] == b"Parking is free." and "files/3/content" not in content


@pytest.mark.parametrize("deletions", [1, 2])
def test_bytes_that_are_deleted_under_an_export(api, store, files, tmp_path, deletions):
    doomed = [file.id for file in files[1:][:deletions]]

    def progress(stage, done, total):
        if done == 1 and doomed:
            api.files.delete(doomed.pop(0))

    done = exporting.export(VectorStore.objects.get(), tmp_path / "a", progress)
    assert done.left_out == ([] if deletions == 1 else [files[2].id])
    assert run("import", tmp_path / "a", "--json").json["files"] == done.files == 3 - deletions


def test_failed_export_keeps_the_last_archive(store, files, archive):
    before = archive.read_bytes()
    storage.current().delete(files[1].id)
    assert "agentic verify" in run("export", store.id, archive, code=1).err
    assert archive.read_bytes() == before and list(archive.parent.iterdir()) == [archive]
    assert "cannot be written" in run("export", store.id, archive.parent / "no/a", code=1).err


def test_endpoint_that_the_settings_do_not_name(api, embedder, archive, find):
    edit(archive, "manifest.json", lambda m: m["embedding"].update(endpoint=f"{embedder.url}/old"))
    outcome = run("import", archive)
    assert "--use-configured-endpoint" in outcome.err
    assert find(api.vector_stores.retrieve(outcome.last_line), "parking", "keyword")
    outcome = run("import", archive, "--use-configured-endpoint")
    assert outcome.err == ""
    assert find(api.vector_stores.retrieve(outcome.last_line), "parking", "semantic")


def test_archive_cannot_choose_a_model_to_run(archive, tmp_path):
    model = f"local:{tmp_path}"
    edit(archive, "manifest.json", lambda m: m["embedding"].update(endpoint="", model=model))
    assert "not this install's" in run("import", archive, "--use-configured-endpoint", code=1).err
    outcome = run("import", archive)
    assert "agentic reingest" in outcome.err
    assert Generation.objects.get(store=outcome.last_line).embedding_endpoint == importing.ELSEWHERE


def still_unpacks(content):
    """A changed byte can leave the data as it was, as by pointing at another run of zeros."""
    try:
        return bool(gzip.decompress(content))
    except (OSError, EOFError, zlib.error):
        return False


def test_any_damage_is_refused_and_leaves_nothing(archive, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_BYTES", 1)  # so that there is something to take back
    whole, before = archive.read_bytes(), holdings()
    places = [*random.Random(0).sample(range(10, len(whole)), 6), len(whole) - 6]
    flipped = [whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :] for at in places]
    flipped = [content for content in flipped if not still_unpacks(content)]
    others = [b"", b"PK\x03\x04", gzip.compress(b"text" * 999), whole + whole]
    for content in [*flipped, *(whole[:at] for at in places), *others]:
        archive.write_bytes(content)
        assert "archive is damaged" in run("import", archive, "--project", "new", code=1).err
        assert holdings() == before


def chunk(**values):
    return lambda listing: listing["chunks"][0].update(values)


def overlapping(listing):
    listing["chunks"] = [listing["chunks"][0] | {"end_char": 1500}] * 1000


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("manifest.json", lambda m: m.update(version=2), "version 2"),
        ("manifest.json", lambda m: m.update(file_count=2), "does not end"),
        ("manifest.json", lambda m: m.update(file_count=4), "files/3/file.json is missing"),
        ("manifest.json", lambda m: m["store"].update(name="\0"), "U+0000"),
        ("manifest.json", lambda m: m["embedding"].update(dimensions=128), "one vector for each"),
        ("files/1/file.json", lambda f: f.update(id="../outside"), "'id'"),
        ("files/1/file.json", lambda f: f.update(size=2**40), "files.max_bytes"),
        ("files/1/file.json", lambda f: f.update(attributes={"a": {}}), "attributes.a"),
        ("files/1/file.json", lambda f: f["chunking"].update(overlap=800), "overlap"),
        ("files/1/file.json", lambda f: f.update(has_chunks=False), "exactly if"),
        ("files/1/content", bytes.upper, "SHA-256"),
        ("files/1/content", lambda content: content + bytes(10**6), "more than 16 bytes"),
        ("files/1/text.txt", lambda text: b"\xff" + text, "UTF-8"),
        ("files/1/chunks.json", chunk(end_char=17), "outside the text"),
        ("files/0/chunks.json", overlapping, "overlap more"),
        ("files/1/vectors.f32", lambda _: np.full(64, np.nan, "<f4").tobytes(), "unit length"),
    ],
)
def test_wrong_content_is_named(archive, name, change, cause):
    before = holdings()
    edit(archive, name, change)
    assert cause in run("import", archive, code=1).err and holdings() == before


def test_member_with_a_path_of_its_own_is_not_unpacked(archive, tmp_path):
    rewrite(archive, {f"{tmp_path}/x": b"text"} | members(archive))
    assert "manifest.json belongs" in run("import", archive, code=1).err
    assert not (tmp_path / "x").exists()


def test_killed_import_is_unseen_and_cleared(api, store, archive, forget, monkeypatch):
    def killed_import():
        with monkeypatch.context() as patch:
            patch.setattr(staging, "_discard", lambda projects: None)
            patch.setattr(importing, "_hand_over", lambda *arguments: None)
            run("import", archive)

    forget()
    before = holdings()
    killed_import()
    staging.discard_abandoned()
    assert File.objects.count() == 3
    assert api.vector_stores.list().data == [] and api.files.list().data == []
    long_ago = timezone.now() - timedelta(days=1)
    Project.objects.update(created_at=long_ago)
    VectorStore.objects.update(last_active_at=long_ago)
    staging.discard_abandoned()
    assert holdings() == before

    killed_import()
    assert run("import", archive).last_line == store.id and File.objects.count() == 3
