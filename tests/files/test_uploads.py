import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from files import uploads
from files.models import File, Upload


@pytest.fixture
def begin(api):
    def begin(*parts, **fields):
        fields = {"bytes": sum(map(len, parts)), "purpose": "assistants"} | fields
        upload = api.uploads.create(filename="big.txt", mime_type="text/plain", **fields)
        return upload, [api.uploads.parts.create(upload.id, data=part).id for part in parts]

    return begin


def test_the_sdk_uploads_a_file_in_parts(api, tmp_path, storage_dir):
    content = bytes(range(256)) * 1000
    (tmp_path / "big.bin").write_bytes(content)
    upload = api.uploads.upload_file_chunked(
        file=tmp_path / "big.bin",
        mime_type="application/octet-stream",
        purpose="user_data",
        part_size=100_000,
        md5=hashlib.md5(content).hexdigest(),
    )
    assert (upload.status, upload.file.filename) == ("completed", "big.bin")
    assert api.files.content(upload.file.id).read() == content
    assert [path.name for path in storage_dir.iterdir()] == [upload.file.id]


def test_part_ids_set_the_order_and_unlisted_parts_are_dropped(api, begin, storage_dir):
    after = {"anchor": "created_at", "seconds": 7200}
    upload, (one, _, three) = begin(b"one", b"two", b"three", bytes=8, expires_after=after)
    assert (upload.status, upload.expires_at - upload.created_at) == ("pending", 3600)
    assert api.files.list().data == []

    file = api.uploads.complete(upload.id, part_ids=[three, one]).file

    assert api.files.content(file.id).read() == b"threeone"
    assert file.expires_at - file.created_at == 7200
    assert len(list(storage_dir.iterdir())) == 1


def test_a_refused_completion_can_be_corrected(api, begin):
    upload, (one, two) = begin(b"one", b"two")
    _, (foreign,) = begin(b"six")
    for arguments, status, param in [
        ({"part_ids": [one]}, 400, "part_ids"),
        ({"part_ids": [one, one]}, 400, "part_ids"),
        ({"part_ids": [one, foreign]}, 404, "part_ids[1]"),
        ({"part_ids": [one, two], "md5": "0" * 32}, 400, "md5"),
    ]:
        with pytest.raises(openai.APIStatusError) as caught:
            api.uploads.complete(upload.id, **arguments)
        assert (caught.value.status_code, caught.value.param) == (status, param)
    assert api.uploads.complete(upload.id, part_ids=[one, two]).file.bytes == 6


@pytest.mark.parametrize("ending", ["completed", "cancelled", "expired"])
def test_an_upload_that_has_ended_takes_nothing_more(api, begin, storage_dir, ending):
    upload, part_ids = begin(b"one")
    if ending == "completed":
        api.files.delete(api.uploads.complete(upload.id, part_ids=part_ids).file.id)
    elif ending == "cancelled":
        assert api.uploads.cancel(upload.id).status == "cancelled"
    else:
        Upload.objects.update(expires_at=timezone.now())

    with pytest.raises(openai.BadRequestError, match=ending):
        api.uploads.parts.create(upload.id, data=b"two")
    with pytest.raises(openai.BadRequestError, match=ending):
        api.uploads.complete(upload.id, part_ids=part_ids)
    with pytest.raises(openai.BadRequestError, match=ending):
        api.uploads.cancel(upload.id)
    uploads.expire_uploads()
    assert not list(storage_dir.iterdir())


def test_the_clean_up_forgets_old_uploads_and_spares_live_ones(api, begin):
    old, _ = begin(b"one")
    live, part_ids = begin(b"two")
    Upload.objects.filter(pk=old.id).update(expires_at=timezone.now() - timedelta(days=2))
    uploads.expire_uploads()
    assert [upload.pk for upload in Upload.objects.all()] == [live.id]
    assert api.uploads.complete(live.id, part_ids=part_ids).status == "completed"


def test_completing_at_once_makes_one_file(api, begin, storage_dir):
    upload, part_ids = begin(b"x" * 500_000, b"y" * 500_000)
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(api.uploads.complete, upload.id, part_ids=part_ids) for _ in range(4)]
    statuses = sorted(getattr(attempt.exception(), "status_code", 200) for attempt in tries)
    assert statuses == [200, 400, 400, 400]
    assert [path.name for path in storage_dir.iterdir()] == [File.objects.get().pk]


def test_limits_are_refused_early(api, begin, configure, monkeypatch):
    configure("files", max_bytes=100)
    monkeypatch.setattr(uploads, "MAX_PART_BYTES", 10)
    with pytest.raises(openai.BadRequestError, match="files.max_bytes"):
        begin(bytes=101)
    with pytest.raises(openai.APIStatusError, match="larger than 10 bytes"):
        begin(b"x" * 11)
    with pytest.raises(openai.BadRequestError, match="22 bytes in all"):
        begin(*[b"x" * 10] * 3, bytes=1)


def test_another_project_cannot_touch_an_upload(begin, stranger):
    upload, part_ids = begin(b"one")
    with pytest.raises(openai.NotFoundError):
        stranger.uploads.parts.create(upload.id, data=b"two")
    with pytest.raises(openai.NotFoundError):
        stranger.uploads.complete(upload.id, part_ids=part_ids)
    with pytest.raises(openai.NotFoundError):
        stranger.uploads.cancel(upload.id)
