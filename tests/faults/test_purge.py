"""The purge takes no store's lock, so it meets writers at any point."""

import threading

import pytest
from django.db import connection

from agentic.core import db
from vector_stores import cleanup, log
from vector_stores.ingestion import reingest
from vector_stores.models import Chunk, Generation, Publication, VectorStore


@pytest.fixture
def retired(api, store, upload, step):
    """A generation that a reingestion has just replaced. It holds the store's one file."""
    api.vector_stores.files.create(store.id, file_id=upload("Refunds take nine days.").id)
    step()
    reingest.start(store=VectorStore.objects.get())
    step()
    return Generation.objects.get(store=None)


def test_a_file_is_deleted_while_its_old_generation_is_purged(api, retired, monkeypatch):
    append = log.append

    def after_a_purge(*arguments):
        cleanup.purge()
        append(*arguments)

    monkeypatch.setattr(log, "append", after_a_purge)
    assert api.files.delete(api.files.list().data[0].id).deleted


def test_a_store_is_deleted_before_its_old_generation_is_purged(api, store, retired):
    assert api.vector_stores.delete(store.id).deleted
    cleanup.purge()
    assert not Generation.objects.exists() and not Chunk.objects.exists()


def test_the_purge_leaves_locked_rows_for_later(retired):
    if not db.on_postgresql():
        pytest.skip("SQLite has one writer at a time")
    purge = threading.Thread(target=lambda: (cleanup.purge(), connection.close()))
    with db.writing():
        assert list(retired.publications.select_for_update())
        purge.start()
        purge.join(30)
        assert not purge.is_alive()
    cleanup.purge()
    assert Generation.objects.count() == Publication.objects.count() == Chunk.objects.count() == 1
