"""What depends on the real server: bodies that stream, stall or break off."""

import hashlib
import socket
import subprocess
import time

import openai
import pytest

from tests.support.memory import mebibytes, needs_proc
from tests.support.process import install, wait_until
from tests.support.raw import multipart, send
from tests.support.storages import CLOUDS, cloud_settings

MIB = 1024 * 1024
FORM = multipart(('name="purpose"', b"assistants"), ('name="file"; filename="a"', b"x" * 3 * MIB))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with install(tmp_path_factory.mktemp("served")) as site, site.serve() as server:
        yield server


def post_head(server, framing):
    return (
        f"POST /v1/files HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n"
        f"Authorization: Bearer {server.site.credentials['api_key']}\r\n"
        "Content-Type: multipart/form-data; boundary=cut\r\n\r\n"
    ).encode()


def test_a_chunked_body_is_read(server):
    key = server.site.credentials["api_key"]
    reply = send(server.url, "POST", "/v1/files", iter([FORM[:99], FORM[99:]]), key=key, form=True)
    assert reply.json()["bytes"] == 3 * MIB


@pytest.mark.parametrize(
    ("framing", "prefix"),
    [(f"Content-Length: {len(FORM)}", b""), ("Transfer-Encoding: chunked", b"%x\r\n" % len(FORM))],
)
def test_an_aborted_upload_leaves_nothing(server, framing, prefix):
    def state():
        folders = (server.site.home / "files", server.site.home / "tmp")
        return [sorted(folder.glob("*")) for folder in folders], server.client().files.list().data

    before = state()
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
        client.sendall(post_head(server, framing) + prefix + FORM[: 2 * MIB])
        client.shutdown(socket.SHUT_WR)
        assert not client.recv(100).startswith(b"HTTP/1.1 200")
    assert state() == before
    assert "Traceback" not in server.log


def test_too_large_a_file_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
        client.sendall(post_head(server, f"Content-Length: {600 * MIB}"))
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_the_sdk_gets_the_refusal_of_a_body_that_it_is_still_sending(server):
    with pytest.raises(openai.AuthenticationError):
        server.client("wrong").files.create(file=b"x" * 30 * MIB, purpose="assistants")


@needs_proc
@pytest.mark.parametrize("kind", ["disk", *CLOUDS])
def test_a_large_file_passes_through_in_little_memory(tmp_path, monkeypatch, kind):
    files = {} if kind == "disk" else cloud_settings(kind, monkeypatch)
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.truncate((512 if kind == "disk" else 128) * MIB)
    settings = {f"files_{name}": value for name, value in files.items()}
    with install(tmp_path, **settings) as site, site.serve() as server:
        assert added_memory(server, path) < 50


def added_memory(server, path):
    api, worker = server.client(), server.children()[0]
    api.files.create(file=b"small", purpose="assistants")
    idle = mebibytes(worker)

    with path.open("rb") as content:
        file = api.files.create(file=content, purpose="assistants")
    digest = hashlib.sha256()
    with api.files.with_streaming_response.content(file.id) as download:
        time.sleep(1)  # the server must wait for a slow reader, not read ahead
        for block in download.iter_bytes():
            digest.update(block)
    api.files.delete(file.id)

    with path.open("rb") as content:
        assert digest.digest() == hashlib.file_digest(content, "sha256").digest()
    return mebibytes(worker, "VmHWM") - idle


@needs_proc
def test_an_abandoned_download_lets_go_of_the_file(server):
    api, descriptors = server.client(), f"/proc/{server.children()[0]}/fd"
    file = api.files.create(file=b"x" * 40 * MIB, purpose="assistants")

    def held():
        return (
            file.id
            in subprocess.run(["ls", "-l", descriptors], capture_output=True).stdout.decode()
        )

    with api.files.with_streaming_response.content(file.id):
        assert held()
    wait_until(lambda: not held())
