import io
import random
from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from agentic.core import db
from files import services
from files.models import File, LedgerEntry
from tests.support.raw import multipart, send


class Unseekable(io.RawIOBase):
    def __init__(self, content):
        self.read = io.BytesIO(content).read


@pytest.mark.parametrize("size", [0, 11, 3_000_000])
def test_a_file_comes_back_as_it_was_sent(api, upload, size):
    content = random.Random(size).randbytes(size)
    file = upload(content, "report.bin")

    assert (file.bytes, file.filename, file.status) == (size, "report.bin", "processed")
    assert file.id.startswith("file-") and file.expires_at is None
    assert api.files.retrieve(file.id) == file
    assert api.files.list().data == [file]
    assert api.files.content(file.id).read() == content


def test_a_file_of_unknown_length_is_read_to_its_end(api):
    file = api.files.create(file=("piped", Unseekable(b"x" * 700_000)), purpose="user_data")
    assert file.bytes == 700_000


@pytest.mark.parametrize(
    "name", ["../../etc/passwd", "/abs.txt", "年假 €.md", 'a "b"; c=d.txt', "a&amp;b", "a\\b", "."]
)
def test_a_filename_is_kept_and_selects_no_path(api, upload, storage_dir, name):
    file = upload("text", name)

    assert api.files.retrieve(file.id).filename == name
    assert [path.name for path in storage_dir.parent.rglob("*")] == ["files", file.id]
    assert api.files.content(file.id).response.headers["content-disposition"].startswith("attach")


def test_deleting_removes_the_bytes_and_cannot_be_repeated(api, upload, storage_dir):
    file = upload("text")
    assert api.files.delete(file.id).deleted

    assert not list(storage_dir.iterdir()) and not LedgerEntry.objects.exists()
    for action in (api.files.retrieve, api.files.content, api.files.delete):
        with pytest.raises(openai.NotFoundError):
            action(file.id)
    assert services.delete_files(File.objects.filter(pk=file.id)) == 0


def test_another_project_sees_nothing(api, upload, stranger):
    file = upload("text")
    assert stranger.files.list().data == []
    for action in (stranger.files.retrieve, stranger.files.content, stranger.files.delete):
        with pytest.raises(openai.NotFoundError):
            action(file.id)
    assert api.files.retrieve(file.id) == file


def test_the_list_filters_by_purpose(api, upload):
    upload("text")
    wanted = api.files.create(file=b"text", purpose="evals")
    assert api.files.list(purpose="evals").data == [wanted]


def test_expiry_is_as_asked_and_a_month_for_batch_files(api):
    after = {"anchor": "created_at", "seconds": 3600}
    file = api.files.create(file=b"a", purpose="assistants", expires_after=after)
    batch = api.files.create(file=b"a", purpose="batch")
    assert file.expires_at - file.created_at == 3600
    assert batch.expires_at - batch.created_at == 30 * 86400
    assert api.files.retrieve(file.id) == file


def test_an_expired_file_is_gone_at_once_and_its_bytes_follow(api, upload, storage_dir):
    file, kept = upload("a"), upload("b")
    File.objects.filter(pk=file.id).update(expires_at=timezone.now() - timedelta(seconds=1))

    assert api.files.list().data == [kept]
    for action in (api.files.retrieve, api.files.content, api.files.delete):
        with pytest.raises(openai.NotFoundError):
            action(file.id)
    assert services.delete_expired_files() == 1
    assert [path.name for path in storage_dir.iterdir()] == [kept.id]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"purpose": "fun"}, "purpose"),
        ({"expires_after": {"anchor": "created_at", "seconds": 5}}, "expires_after.seconds"),
        ({"expires_after": {"anchor": "now", "seconds": 3600}}, "expires_after.anchor"),
        ({"expires_after": {"seconds": 3600}}, "expires_after.anchor"),
        ({"extra_body": {"colour": "red"}}, "colour"),
        ({"file": ("n" * 1025, b"a")}, "filename"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_kept(api, storage_dir, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        api.files.create(**{"file": b"a", "purpose": "assistants"} | fields)
    assert caught.value.param == param
    assert not list(storage_dir.iterdir())


PURPOSE = ('name="purpose"', b"assistants")
FILE = ('name="file"; filename="a.txt"', b"text")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (multipart(PURPOSE), "Missing required parameter: 'file'"),
        (multipart(FILE), "Missing required parameter: 'purpose'"),
        (multipart(PURPOSE, FILE, FILE), "one file"),
        (multipart(PURPOSE, ('name="file"', b"a.txt")), "expected a file"),
        (multipart(PURPOSE, ("name=file; filename*=UTF-8''a%00b", b"a")), "U+0000"),
        (multipart(PURPOSE, FILE)[:-12], "ends before"),
        (b"nonsense", "multipart body"),
    ],
)
def test_a_bad_form_is_refused_with_its_cause(server_url, api_key, storage_dir, body, cause):
    reply = send(server_url, "POST", "/v1/files", body, key=api_key, form=True)
    assert reply.status == 400 and cause in reply.json()["error"]["message"]
    assert not list(storage_dir.iterdir())


def test_the_file_may_come_before_the_purpose(server_url, api_key):
    reply = send(server_url, "POST", "/v1/files", multipart(FILE, PURPOSE), key=api_key, form=True)
    assert reply.json()["bytes"] == 4


@pytest.mark.parametrize("wrap", [bytes, Unseekable])
def test_the_size_limit_is_exact(api, configure, storage_dir, wrap):
    configure("files", max_bytes=1000)
    file = api.files.create(file=("a", wrap(b"x" * 1000)), purpose="assistants")
    with pytest.raises(openai.APIStatusError, match="files.max_bytes") as caught:
        api.files.create(file=("a", wrap(b"x" * 1001)), purpose="assistants")
    assert caught.value.status_code == 413
    assert [path.name for path in storage_dir.iterdir()] == [file.id]


def test_a_files_row_is_committed_with_a_sync(project, monkeypatch):
    if db.on_postgresql():
        pytest.skip("only SQLite's level is ever lowered")
    levels = []
    monkeypatch.setattr(
        File, "save", lambda *_, **__: levels.extend(db.select("PRAGMA synchronous"))
    )
    services.create_file(project_id=project.pk, filename="a", purpose="batch", content=[b"a"])
    assert levels == [(2,)]  # FULL
