from concurrent.futures import ThreadPoolExecutor

import pytest

from agentic.core import db
from tests.support.process import wait_until
from vector_stores import attachments
from vector_stores.models import VectorStoreFile


def test_deleting_a_file_lets_the_holder_of_its_store_commit(api, store, upload, step):
    if not db.on_postgresql():
        pytest.skip("SQLite has one writer at a time")
    file = upload("Refunds take nine days.")
    api.vector_stores.files.create(store.id, file_id=file.id)
    blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as threads, db.writing():
        attachments.lock_store(store.id)
        for attempts in (1, 2):  # after a second update, the commit checks that the file exists
            VectorStoreFile.objects.update(attempts=attempts)
        deletion = threads.submit(api.files.delete, file.id)
        wait_until(lambda: db.select(blocked))
    assert deletion.result().deleted
