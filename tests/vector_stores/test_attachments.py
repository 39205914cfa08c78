from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from files.models import File
from tests.support.stores import MODES, file_ids, static
from vector_stores import cleanup
from vector_stores.models import Chunk

LONG = " ".join(f"Rule {n} concerns refunds." for n in range(300))


def test_hits_are_slices_of_the_extracted_text(api, store, ingest, find):
    file = ingest(store, "🙂 " + LONG, chunking_strategy=static(100, 20), attributes={"a": 1})
    assert (file.status, file.last_error, file.attributes) == ("completed", None, {"a": 1})
    [content] = api.vector_stores.files.content(file.id, vector_store_id=store.id).data
    assert file.usage_bytes == len(content.text.encode())
    hits = find(store, "refunds")
    assert len(hits) == 10
    assert all(hit.content[0].text == content.text[hit.start_char : hit.end_char] for hit in hits)


def test_auto_chunking_is_reported_as_static(store, ingest):
    assert ingest(store, "text").chunking_strategy.to_dict() == static(800, 400)


def test_attaching_again_updates_the_one_attachment(api, store, ingest, find):
    file = ingest(store, LONG, attributes={"on": 1})
    files = api.vector_stores.files
    assert files.create(store.id, file_id=file.id) == file
    again = files.create(
        store.id, file_id=file.id, attributes={"on": True}, chunking_strategy=static(100)
    )
    assert again.status == "completed" and again.attributes["on"] is True
    assert files.list(store.id).data == [again]
    hits = find(store, "refunds", max_num_results=50)
    assert len(hits) > 10 and all(len(hit.content[0].text) < 600 for hit in hits)
    cleanup.purge()
    assert Chunk.objects.count() == len(hits)


def test_file_being_rechunked_stays_searchable(api, store, attach, step, find):
    file = attach(store, LONG)
    step()
    again = api.vector_stores.files.create(store.id, file_id=file.id, chunking_strategy=static(100))
    assert again.status == "in_progress"
    assert find(store, "refunds")


@pytest.mark.parametrize("how", ["detach", "delete", "expire"])
def test_removed_file_leaves_every_mode_at_once(api, embedder, store, ingest, find, how):
    gone, kept = ingest(store, "Refunds take nine days."), ingest(store, "Refunds are rare here.")
    assert all(len(find(store, "refunds", mode)) == 2 for mode in MODES)
    if how == "detach":
        api.vector_stores.files.delete(gone.id, vector_store_id=store.id)
        assert api.files.retrieve(gone.id)
    elif how == "delete":
        api.files.delete(gone.id)
    else:
        File.objects.filter(pk=gone.id).update(expires_at=timezone.now() - timedelta(seconds=1))
    for mode in MODES:
        assert file_ids(find(store, "refunds nine days", mode, max_num_results=1)) == [kept.id]


def test_deleting_an_upload_empties_every_store(api, upload, worker):
    file = upload("Refunds take nine days.")
    stores = [api.vector_stores.create(file_ids=[file.id]) for _ in range(2)]
    api.files.delete(file.id)
    assert [api.vector_stores.retrieve(s.id).file_counts.total for s in stores] == [0, 0]


def test_counts_and_usage_agree_with_the_list(api, upload, worker):
    files = [upload("one"), upload("three"), upload(b"%PDF-1.4 broken", "broken.pdf")]
    store = api.vector_stores.create(file_ids=[file.id for file in files])
    assert (store.file_counts.completed, store.file_counts.failed, store.usage_bytes) == (2, 1, 8)
    [failed] = api.vector_stores.files.list(store.id, filter="failed").data
    assert (failed.last_error.code, failed.usage_bytes) == ("invalid_file", 0)
    with pytest.raises(openai.BadRequestError, match="failed"):
        api.vector_stores.files.content(failed.id, vector_store_id=store.id)

    api.files.delete(files[0].id)
    store = api.vector_stores.retrieve(store.id)
    assert (store.file_counts.completed, store.file_counts.total, store.usage_bytes) == (1, 2, 5)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_files_page_by_time_of_attachment_even_while_detaching(api, store, upload, step, order):
    ids = [upload(str(n)).id for n in range(5)][::-1]
    for file_id in ids:
        api.vector_stores.files.create(store.id, file_id=file_id)
    ids = ids if order == "asc" else ids[::-1]
    ahead = api.vector_stores.files.list(store.id, order=order, before=ids[3], limit=2)
    assert [file.id for file in ahead.data] == ids[1:3]
    seen = []
    for file in api.vector_stores.files.list(store.id, limit=2, order=order):
        seen.append(file.id)
        api.vector_stores.files.delete(file.id, vector_store_id=store.id)
    assert seen == ids


@pytest.mark.parametrize(
    "attributes", [{"a": None}, {"a": {}}, {"a": [1]}, {"a": "x" * 513}, {"a": "\0"}]
)
def test_bad_attribute_is_named(store, attach, attributes):
    with pytest.raises(openai.BadRequestError) as caught:
        attach(store, "text", attributes=attributes)
    assert caught.value.param == "attributes.a"


def test_batch_gives_each_file_its_own_attributes(api, store, upload, worker):
    files = [{"file_id": upload(f"text {n}").id, "attributes": {"n": n}} for n in range(3)]
    files.append({"file_id": upload("  ").id})
    batches = api.vector_stores.file_batches
    batch = batches.create(store.id, files=files, attributes={"ignored": True})
    assert (batch.status, batch.file_counts.total) in [("in_progress", 4), ("completed", 4)]
    batch = batches.poll(batch.id, vector_store_id=store.id)
    assert (batch.status, batch.file_counts.failed) == ("completed", 1)
    listed = batches.list_files(batch.id, vector_store_id=store.id, order="asc").data
    assert [file.attributes for file in listed] == [{"n": 0}, {"n": 1}, {"n": 2}, {}]
    assert batches.cancel(batch.id, vector_store_id=store.id) == batch


def test_batch_of_failures_fails(api, store, upload, worker):
    batch = api.vector_stores.file_batches.create_and_poll(store.id, file_ids=[upload(" ").id])
    assert batch.status == "failed"


def test_cancel_keeps_finished_files_and_attaching_retries(api, store, attach, upload, step, find):
    done = attach(store, "Refunds take nine days.")
    step()
    waiting = upload("Refunds are rare.")
    batch = api.vector_stores.file_batches.create(store.id, file_ids=[done.id, waiting.id])
    batch = api.vector_stores.file_batches.cancel(batch.id, vector_store_id=store.id)
    counts = batch.file_counts
    assert (batch.status, counts.completed, counts.cancelled) == ("cancelled", 1, 1)
    step()
    assert file_ids(find(store, "refunds")) == [done.id]

    api.vector_stores.files.create(store.id, file_id=waiting.id)
    step()
    assert len(find(store, "refunds")) == 2


@pytest.mark.parametrize("body", [{}, {"file_ids": ["a"], "files": [{"file_id": "a"}]}])
def test_batch_takes_exactly_one_list(api, store, body):
    with pytest.raises(openai.BadRequestError, match="exactly one"):
        api.post(f"/vector_stores/{store.id}/file_batches", body=body, cast_to=object)
