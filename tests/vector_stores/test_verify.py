import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from files import storage
from tests.support.commands import run
from tests.support.stores import MODES, file_ids
from vector_stores import cleanup
from vector_stores.ingestion import reingest
from vector_stores.models import Change, Chunk, ExtractedText, Generation, Publication, VectorStore
from vector_stores.search import folders, indexes
from vector_stores.verification import indexes as index_checks


@pytest.fixture(autouse=True)
def alone(configure, monkeypatch, tmp_path):
    """Other tests leave bytes and indexes in the home, whose rows are gone."""
    configure("files", storage_dir=tmp_path / "files")
    configure("file_search", vector_backend="embedded")
    shutil.rmtree(folders.root(), ignore_errors=True)
    monkeypatch.setattr(index_checks, "GRACE_SECONDS", 0)


@pytest.fixture
def file(embedder, store, attach, step):
    file = attach(store, "Refunds take nine days.", "refunds.txt")
    step()
    return file


@pytest.fixture
def folder(file):
    return folders.root() / Generation.objects.get().pk


def findings(*arguments, code=1):
    found = run("verify", "--json", *arguments, code=code).json["findings"]
    return [(finding["area"], finding["kind"]) for finding in found]


@pytest.fixture
def mended(store, file, find):
    def mended(expected):
        assert findings() == findings("--repair", "--dry-run") == expected
        assert findings("--repair", code=0)[0] == expected[0]
        assert findings(code=0) == []
        assert [file_ids(find(store, "refunds", mode))[0] for mode in MODES] == [file.id] * 3

    return mended


def test_ordinary_life_is_no_finding(api, store, file, attach, step):
    api.vector_stores.create()
    gone = [attach(store, "Parking is free."), attach(store, " ")]
    step()
    api.files.delete(gone[0].id)
    attach(store, "Still in the queue.")
    reingest.start(store=VectorStore.objects.get(pk=store.id))
    assert run("verify").out == "All is in order.\n"
    step()
    assert findings(code=0) == []
    cleanup.purge()
    shutil.rmtree(folders.root())
    assert findings(code=0) == []


def test_lost_bytes_are_named_and_their_chunks_kept(store, file, find):
    Path(storage.current().path(file.id)).write_text("Something else.")
    assert file.id in run("verify", code=1).out
    ExtractedText.objects.all().delete()
    assert findings("--repair") == [("bytes", "damaged"), ("chunks", "incomplete")]
    assert find(store, "refunds")


def test_bytes_of_another_database_are_never_deleted(file):
    foreign = Path(storage.current().path("file-" + "0" * 32))
    foreign.write_text("Somebody's.")
    assert findings("--repair") == [("bytes", "orphaned")] and foreign.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Publication.objects.update(live=False),
        lambda: Chunk.objects.all().delete(),
        lambda: Chunk.objects.update(text="Other text."),
        lambda: Chunk.objects.update(embedding=None),
        lambda: Chunk.objects.update(embedding=np.ones(3, np.float32)),
        lambda: ExtractedText.objects.all().delete(),
    ],
)
def test_incomplete_file_is_ingested_again(mended, damage):
    damage()
    mended([("chunks", "incomplete")])


@pytest.mark.parametrize(
    "pattern", ["keyword/*/*.idx", "keyword/state.json", "vectors/*/vectors", "vectors/*/ids"]
)
def test_one_wrong_byte_in_an_index(mended, folder, pattern):
    (path,) = folder.glob(pattern)
    content = path.read_bytes()
    path.write_bytes(bytes([content[0] ^ 255]) + content[1:])
    mended([("index", "damaged")])


def put_back(folder, copy):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)


def test_index_that_lacks_a_file(mended, store, folder, attach, step, tmp_path):
    shutil.copytree(folder, tmp_path / "old")
    attach(store, "Parking is free.")
    step()
    put_back(folder, tmp_path / "old")
    mended([("index", "stale")] * 2)


def test_index_that_is_about_to_catch_up(store, folder, attach, step, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path / "old")
    attach(store, "Parking is free.")
    step()
    put_back(folder, tmp_path / "old")
    follower = SimpleNamespace(sleep=lambda seconds: indexes.update(Generation.objects.get()))
    monkeypatch.setattr(index_checks, "time", follower)
    assert findings(code=0) == []


def test_index_of_another_history(mended):
    Change.objects.update(token="restored")
    Generation.objects.update(token="restored")
    mended([("index", "stale")] * 2)


def test_stray_index(mended, folder):
    shutil.copytree(folder, folder.with_name("gen_" + "0" * 32))
    mended([("index", "stray")])
