"""What every storage has to do."""

import io
import json
import random
from datetime import timedelta

import openai
import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import OperationalError
from django.utils import timezone

from files import ledger, models, services, storage
from files.models import File, LedgerEntry
from files.verification import verify_bytes
from tests.support.storages import CLOUDS, SECRET, cloud_settings


@pytest.fixture(params=["disk", *CLOUDS])
def kind(request):
    return request.param


@pytest.fixture
def settings_for(kind, tmp_path, monkeypatch):
    def settings_for(*, down=False):
        if kind != "disk":
            return cloud_settings(kind, monkeypatch, down=down)
        if down:
            (tmp_path / "loop").symlink_to(tmp_path / "loop")
        location = str(tmp_path / ("loop" if down else "disk"))
        backend = "django.core.files.storage.FileSystemStorage"
        return {"storage_backend": backend, "storage_options": {"location": location}}

    return settings_for


@pytest.fixture
def held(settings_for, configure):
    """The storage under test, as the server uses it."""
    configure("files", **settings_for())
    return storage.current()


def names(held):
    return sorted(held.listdir("")[1])


def overwrite(held, name, content):
    held.delete(name)
    held.save(name, ContentFile(content))


def findings(**options):
    return [(found.kind, found.name, found.repaired) for found in verify_bytes(**options)]


@pytest.mark.parametrize("size", [0, 100, 9_000_000])
def test_bytes_are_stored_read_and_deleted(api, upload, held, size):
    content = random.Random(size).randbytes(size)
    file = upload(content)

    assert names(held) == [file.id] and findings() == []
    assert api.files.content(file.id).read() == content
    with storage.local_copy(File.objects.get()) as path:
        assert path.read_bytes() == content
    api.files.delete(file.id)
    assert names(held) == []


def test_parts_become_one_object(api, held):
    upload = api.uploads.upload_file_chunked(
        file=b"abcde", filename="a", bytes=5, mime_type="text/plain", purpose="batch", part_size=2
    )
    assert api.files.content(upload.file.id).read() == b"abcde"
    assert names(held) == [upload.file.id]


@pytest.mark.parametrize(
    ("content", "fault"), [(None, "missing"), (b"x" * 999, "damaged"), (b"y" * 1000, "damaged")]
)
def test_lost_bytes_give_an_error_and_the_file_can_be_deleted(api, upload, held, content, fault):
    file = upload(b"x" * 1000)
    overwrite(held, file.id, content) if content else held.delete(file.id)

    with pytest.raises(openai.InternalServerError, match=fault) as caught:
        api.files.content(file.id)
    assert caught.value.response.headers["x-should-retry"] == "false"
    with pytest.raises(storage.StorageError) as raised, storage.local_copy(File.objects.get()):
        pass
    assert not raised.value.retry
    assert findings(repair=True) == [(fault, file.id, False)]
    assert api.files.delete(file.id).deleted and findings() == []


def test_existing_bytes_are_never_replaced(upload, held, monkeypatch):
    held.save("file-taken", ContentFile(b"theirs"))
    monkeypatch.setattr(models, "new_id", lambda prefix: "file-taken")
    with pytest.raises(openai.InternalServerError):
        upload(b"ours")
    ledger.sweep()
    assert held.open("file-taken").read() == b"theirs"


def test_a_failed_commit_leaves_no_bytes(api, upload, held, monkeypatch):
    def fail(*args, **kwargs):
        raise OperationalError("disk full")

    monkeypatch.setattr(File, "save", fail)
    with pytest.raises(openai.InternalServerError):
        upload("text")
    assert names(held) == [] and not LedgerEntry.objects.exists()


def test_an_outage_is_a_503_and_a_delete_is_finished_after_it(
    api, upload, settings_for, configure, caplog
):
    working = settings_for()
    configure("files", **working)
    file = upload("text")
    configure("files", **settings_for(down=True))

    for action in (lambda: upload("more"), lambda: api.files.content(file.id)):
        with pytest.raises(openai.InternalServerError, match="unavailable") as caught:
            action()
        assert caught.value.status_code == 503 and caught.value.response.headers["retry-after"]
    assert api.files.delete(file.id).deleted
    assert SECRET not in caplog.text

    settings_for()  # Google's address is in the environment
    configure("files", **working)
    assert findings() == [("orphaned", file.id, False)]
    ledger.sweep()
    assert names(storage.current()) == [] and not LedgerEntry.objects.exists()


def test_clean_ups_take_only_what_this_database_abandoned(project, held):
    now = timezone.now()
    for name, until in [("crashed", now), ("in-flight", now + timedelta(minutes=1))]:
        LedgerEntry.objects.create(name=name, reserved_until=until)
    for name in ("crashed", "in-flight", "file-foreign"):
        held.save(name, ContentFile(b"bytes"))

    foreign = ("orphaned", "file-foreign", False)
    assert findings() == [("orphaned", "crashed", False), foreign]
    assert findings(repair=True) == [("orphaned", "crashed", True), foreign]
    assert names(held) == ["file-foreign", "in-flight"]


def test_a_stalled_writer_gets_no_row_for_bytes_that_were_swept(project, held, monkeypatch):
    save = storage.save

    def stall(*arguments):
        save(*arguments)
        LedgerEntry.objects.update(reserved_until=timezone.now())
        ledger.sweep()

    monkeypatch.setattr(storage, "save", stall)
    with pytest.raises(storage.StorageError, match="too long"):
        services.create_file(project_id=project.pk, filename="a", purpose="batch", content=[b"a"])
    assert not File.objects.exists() and names(held) == []


def test_an_install_moves_to_it(api, upload, storage_dir, settings_for, configure):
    good, cut_short, lost = upload("good"), upload("cut short"), upload("lost")
    target = settings_for()

    def copy():
        output = io.StringIO()
        backend, options = target["storage_backend"], json.dumps(target["storage_options"])
        call_command("copy_storage", backend=backend, options=options, json=True, stdout=output)
        return json.loads(output.getvalue())

    (storage_dir / lost.id).unlink()
    with pytest.raises(CommandError, match="1 could not be copied"):
        copy()
    api.files.delete(lost.id)
    configure("files", **target)
    overwrite(storage.current(), cut_short.id, b"cut")
    configure("files", storage_backend=None, storage_options={})
    assert copy() == {"copied": 1, "already_there": 1, "failed": {}}

    configure("files", **target)
    assert [api.files.content(file.id).text for file in (good, cut_short)] == ["good", "cut short"]
    assert len(list(storage_dir.iterdir())) == 2
