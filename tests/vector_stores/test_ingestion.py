from datetime import timedelta

import pytest
from django.utils import timezone

from agentic.core.keys import create_key, project_named
from tests.support.stores import MODES, file_ids
from vector_stores import cleanup
from vector_stores.embedding import EmbeddingRefused
from vector_stores.ingestion import drafts, jobs, pipeline, publishing
from vector_stores.ingestion.worker import Worker
from vector_stores.models import Chunk, VectorStoreFile


class Killed(BaseException):
    """Stands for the death of the worker's process: nothing catches it."""


def time_passes():
    VectorStoreFile.objects.update(available_at=timezone.now() - timedelta(seconds=1))


@pytest.fixture
def meanwhile(monkeypatch):
    """`meanwhile(module, "function", action)` runs `action` just before the next call of it."""

    def arrange(module, name, action):
        original = getattr(module, name)

        def interrupted(*args, **kwargs):
            monkeypatch.setattr(module, name, original)
            action()
            return original(*args, **kwargs)

        monkeypatch.setattr(module, name, interrupted)

    return arrange


def die():
    raise Killed


def test_embedding_requests_span_files(embedder, store, attach, step):
    for n in range(5):
        attach(store, f"Note number {n}")
    step()
    assert [f"Note number {n}" for n in range(5)] in embedder.requests


@pytest.mark.parametrize("moment", ["stage", "go_live"])
@pytest.mark.parametrize("action", ["detach", "delete", "cancel", "delete store"])
def test_file_removed_mid_ingestion_publishes_nothing(
    api, embedder, store, upload, step, meanwhile, find, moment, action
):
    file = upload("Refunds take nine days.")
    stores = api.vector_stores
    batch = stores.file_batches.create(store.id, file_ids=[file.id])
    actions = {
        "detach": lambda: stores.files.delete(file.id, vector_store_id=store.id),
        "delete": lambda: api.files.delete(file.id),
        "cancel": lambda: stores.file_batches.cancel(batch.id, vector_store_id=store.id),
        "delete store": lambda: stores.delete(store.id),
    }
    meanwhile(publishing, moment, actions[action])
    step()
    if action != "delete store":
        assert [find(store, "refunds", mode) for mode in MODES] == [[], [], []]
    cleanup.purge()
    assert not Chunk.objects.exists()


@pytest.mark.parametrize("moment", ["stage", "go_live"])
def test_attributes_changed_mid_ingestion_hold(api, store, attach, step, meanwhile, find, moment):
    file = attach(store, "Refunds take nine days.", attributes={"team": "a"})

    def change():
        assert find(store, "refunds") == []
        api.vector_stores.files.update(file.id, vector_store_id=store.id, attributes={"team": "b"})

    meanwhile(publishing, moment, change)
    step()
    assert find(store, "refunds", filters={"type": "eq", "key": "team", "value": "a"}) == []
    [hit] = find(store, "refunds", filters={"type": "eq", "key": "team", "value": "b"})
    assert hit.attributes == {"team": "b"}


@pytest.mark.parametrize("moment", ["stage", "go_live"])
def test_crash_is_recovered_without_duplicates(
    embedder, store, attach, step, meanwhile, find, moment
):
    file = attach(store, "Refunds take nine days.")
    meanwhile(publishing, moment, die)
    with pytest.raises(Killed):
        step()
    step()
    assert find(store, "refunds") == []
    time_passes()
    step()
    assert all(file_ids(find(store, "refunds", mode)) == [file.id] for mode in MODES)


def test_stalled_worker_cannot_publish_over_its_successor(store, attach, step, find):
    file = attach(store, "Refunds take nine days.")
    stalled = jobs.claim(store.id)
    time_passes()
    step()
    pipeline.process(stalled)
    assert file_ids(find(store, "refunds")) == [file.id]
    assert Chunk.objects.count() == 1


def test_poison_file_fails_alone(store, attach, step, refresh, monkeypatch):
    files = [attach(store, "text", name) for name in ("a.txt", "poison.txt", "b.txt")]
    extract = drafts.extract
    monkeypatch.setattr(
        drafts, "extract", lambda p, name: die() if "poison" in name else extract(p, name)
    )
    for _ in range(1 + jobs.MAX_CRASHES):
        with pytest.raises(Killed):
            step()
        time_passes()
    step()
    assert [refresh(file).status for file in files] == ["completed", "failed", "completed"]
    assert "died" in refresh(files[1]).last_error.message


def test_text_that_the_embedder_refuses_fails_alone(
    embedder, store, attach, step, refresh, monkeypatch
):
    files = [attach(store, text) for text in ("good one", "unspeakable", "good two")]
    embed = drafts.embed

    def refusing(some, generation):
        if any("unspeakable" in draft.document.text for draft in some):
            raise EmbeddingRefused("No.")
        embed(some, generation)

    monkeypatch.setattr(drafts, "embed", refusing)
    step()
    assert [refresh(file).status for file in files] == ["completed", "failed", "completed"]


def test_outage_pauses_the_queue_and_says_why(embedder, store, attach, step, refresh):
    file = attach(store, "Refunds take nine days.")
    embedder.down = True
    step()
    assert refresh(file).status == "in_progress"
    assert "503" in refresh(file).status_details
    embedder.down = False
    time_passes()
    step()
    assert refresh(file).status == "completed"
    assert "status_details" not in refresh(file).to_dict()


def test_lasting_outage_fails_the_file(embedder, store, attach, step, refresh):
    file = attach(store, "Refunds take nine days.")
    embedder.down = True
    VectorStoreFile.objects.update(waiting_since=timezone.now() - timedelta(minutes=31))
    step()
    assert refresh(file).last_error.code == "server_error"
    assert not Chunk.objects.exists()


def test_store_never_mixes_widths(embedder, store, attach, step, refresh):
    attach(store, "first")
    step()
    embedder.dimensions = 32
    file = attach(store, "second")
    step()
    assert refresh(file).status == "failed"
    assert "agentic reingest" in refresh(file).last_error.message


def test_large_batch_does_not_starve_another_project(
    api, store, upload, step, client_for, monkeypatch
):
    monkeypatch.setattr(jobs, "BATCH_FILES", 1)
    api.vector_stores.file_batches.create(store.id, file_ids=[upload("a").id for _ in range(6)])
    other = client_for(create_key(project=project_named("other"), name="other")[1])
    file = other.files.create(file=("a.txt", b"small"), purpose="assistants")
    theirs = other.vector_stores.create(file_ids=[file.id])
    worker = Worker()
    worker.step()
    worker.step()
    assert other.vector_stores.retrieve(theirs.id).status == "completed"
    assert api.vector_stores.retrieve(store.id).file_counts.in_progress == 5
