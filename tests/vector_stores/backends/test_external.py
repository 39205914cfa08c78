"""An external index shares no transaction with the database."""

import shutil
from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from agentic.core.errors import ApiError
from tests.support.stores import MODES, file_ids
from tests.vector_stores.backends.conftest import MEMORY
from vector_stores import cleanup, log
from vector_stores.models import Generation, IndexLease, VectorStoreFile
from vector_stores.search import folders, indexes
from vector_stores.search.backends import Space, external, lease, upkeep
from vector_stores.search.backends.contract.sample import Sample
from vector_stores.search.backends.contract.suite import QUERIES, assert_exact, files_of
from vector_stores.search.derived import catch_up


@pytest.fixture
def backend(use_backend):
    return use_backend(MEMORY)


def tend(**options):
    keeper = upkeep.Upkeep(**options)
    while keeper.step():
        pass


def down(*_):
    raise ConnectionError("https://user:hunter2@vectors.example")


def held(backend):
    return sum(map(len, backend.chunks.values()))


def is_current(sample):
    reader = sample.index().open()
    return reader is not None and reader.position == log.head(sample.generation.pk)


@pytest.mark.parametrize("method", ["add", "write_mark"])
def test_file_waits_until_it_is_searchable(
    backend, embedder, store, step, attach, refresh, find, monkeypatch, method
):
    file = attach(store, "Refunds take nine days.")
    with monkeypatch.context() as outage:
        outage.setattr(backend, method, down)
        step()
    assert refresh(file).status == "in_progress"
    assert "vector backend" in VectorStoreFile.objects.get().error_message
    VectorStoreFile.objects.update(available_at=timezone.now())
    step()
    assert refresh(file).status == "completed"
    assert (file_ids(find(store, "refunds", "semantic")), held(backend)) == ([file.id], 1)


def test_outage_is_a_503_without_secrets(
    backend, embedder, store, ingest, find, monkeypatch, caplog
):
    file = ingest(store, "Refunds take nine days.")
    monkeypatch.setattr(backend, "search", down)
    with pytest.raises(openai.InternalServerError, match="vector_backend") as caught:
        find(store, "refunds")
    assert (caught.value.status_code, caught.value.response.headers["Retry-After"]) == (503, "1")
    assert "ConnectionError" in caplog.text
    assert "hunter2" not in caught.value.message + caplog.text
    assert file_ids(find(store, "refunds", "keyword")) == [file.id]


def test_failed_delete_is_repaired(backend, monkeypatch):
    sample = Sample()
    sample.remove(sample.add(files_of(40))[:2])
    with monkeypatch.context() as outage:
        outage.setattr(backend, "remove", down)
        tend()
    assert held(backend) == 40
    assert_exact(sample)
    tend()
    assert held(backend) == 20


def test_failed_drop_is_tried_again(backend, monkeypatch):
    sample = Sample()
    sample.add(files_of(40))
    with monkeypatch.context() as outage, pytest.raises(ApiError):
        outage.setattr(backend, "drop", down)
        sample.delete()
    cleanup.purge()
    assert (held(backend), backend.marks, Generation.objects.count()) == (0, {}, 0)


@pytest.mark.parametrize("name", ["pgvector", "sqlite-vec", "milvus", MEMORY])
def test_search_goes_on_across_a_change_of_backend(
    use_backend, embedder, store, ingest, find, name
):
    use_backend("embedded")
    file = ingest(store, "Refunds take nine days.")
    ingest(store, "Parking is free.")
    use_backend(name)
    index = indexes.of(Generation.objects.get())[1]
    with index.lock():  # a rebuild is under way
        assert [file_ids(find(store, "refunds", mode))[0] for mode in MODES] == [file.id] * 3
    tend()
    assert index.open().position == log.head(index.generation_id)
    assert file_ids(find(store, "refunds", "semantic"))[0] == file.id
    assert len(embedder.texts) == 2 + 3  # the files once, and the queries
    index.drop()


def test_upkeep_reaches_every_store(backend, monkeypatch):
    monkeypatch.setattr(upkeep, "VISITS_A_STEP", 2)
    samples = [Sample() for _ in range(5)]
    for sample in samples:
        sample.add([QUERIES], index=False)
    tend()
    assert all(map(is_current, samples))


def test_wipe_during_a_write_is_noticed(backend, monkeypatch):
    sample = Sample()
    sample.add(files_of(40))
    add = backend.add

    def wipe_first(space, *arguments):
        monkeypatch.setattr(backend, "add", add)
        backend.drop(space)
        add(space, *arguments)

    monkeypatch.setattr(backend, "add", wipe_first)
    sample.add([QUERIES])
    assert held(backend) == 50


def test_frozen_writer_loses_its_lease(backend, monkeypatch):
    monkeypatch.setattr(lease, "TERM", timedelta(seconds=0.2))
    sample = Sample()
    sample.add(files_of(40), index=False)
    frozen = sample.index()
    with frozen.lock():
        catch_up(sample.index())
        with pytest.raises(ApiError, match="taken over"):
            frozen.apply(external.Delta(log.Position(0, ""), True, [], {}))
    assert (is_current(sample), held(backend), IndexLease.objects.count()) == (True, 40, 0)


def test_lease_has_one_holder(transactional_db):
    first, second = lease.Lease("index"), lease.Lease("index")
    assert (first.take(), second.take()) == (True, False)
    second.release()
    assert not second.take()
    first.release()
    assert second.take()


def test_filters_that_name_more_files_than_one_call_takes(backend, monkeypatch):
    monkeypatch.setattr(external, "MAX_ITEMS", 60)
    search = backend.search

    def bounded(space, vector, limit, groups):
        assert max(limit, len(groups or ())) <= 60
        return search(space, vector, limit, groups)

    monkeypatch.setattr(backend, "search", bounded)
    sample = Sample()
    sample.add(files_of(400, 2), "wanted")
    sample.add(files_of(400, 100, seed=1))
    assert_exact(sample, tag="wanted")


def test_backend_that_comes_up_short_is_made_up_for(backend, monkeypatch):
    sample = Sample()
    sample.add(files_of(100))
    search = backend.search
    monkeypatch.setattr(backend, "search", lambda *arguments: search(*arguments)[:3])
    assert_exact(sample)


def overwrite(folder):
    for path in folder.iterdir():
        path.unlink()
    (folder / "vectors.db").write_bytes(b"not a database" * 100)


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, overwrite, lambda f: (f / "vectors.db").unlink()]
)
def test_damaged_sqlite_vec_file_is_rebuilt(use_backend, damage):
    backend = use_backend("sqlite-vec")
    sample = Sample()
    sample.add(files_of(100))
    damage(folders.root() / "sqlite-vec")
    assert_exact(sample)
    assert not is_current(sample)
    tend(serving=False)  # such a machine has no use for it
    assert not is_current(sample)
    tend()
    assert len(backend.search(Space(sample.generation.pk, 384), QUERIES[0], 200, None)) == 100


def test_unshared_backend_forgets_what_another_machine_purged(use_backend, monkeypatch):
    backend = use_backend("sqlite-vec")
    sample = Sample()
    sample.add(files_of(10))
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(indexes, "drop", lambda generation: None)
        sample.delete()
    space = Space(sample.generation.pk, 384)
    assert backend.search(space, QUERIES[0], 10, None)
    indexes.drop_strays()
    assert backend.search(space, QUERIES[0], 10, None) == []


def test_dropped_milvus_collection_is_made_again(use_backend):
    backend = use_backend("milvus")
    sample = Sample()
    sample.add([QUERIES[:, :7].copy()])
    backend._client.drop_collection("agentic_vectors_7")
    assert not is_current(sample)
    tend()
    assert len(backend.search(Space(sample.generation.pk, 7), QUERIES[0, :7], 50, None)) == 10
    sample.delete()
