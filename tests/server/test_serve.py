import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.login import cookies_of, log_in
from tests.support.process import install, wait_until
from tests.support.raw import multipart, send

FORM = multipart(('name="purpose"', b"assistants"), ('name="file"; filename="a"', b"text"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with install(tmp_path_factory.mktemp("serve")) as site:
        yield site


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def family(server, size):
    return wait_until(lambda: len(children := server.children()) == size and children)


def begin_upload(server):
    """A request that is in the server's hands, and waits for FORM."""
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    client.sendall(
        f"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(FORM)}\r\n"
        "Expect: 100-continue\r\nContent-Type: multipart/form-data; boundary=cut\r\n\r\n".encode()
    )
    assert client.recv(100).startswith(b"HTTP/1.1 100")
    return client


def test_servers_that_start_together_make_one_set_of_private_credentials(tmp_path):
    with install(tmp_path) as site, ExitStack() as stack:
        servers = [stack.enter_context(site.serve(wait=False)) for _ in range(3)]
        for server in servers:
            assert server.ready().client().files.list().data == []

        logs = "".join(server.log for server in servers)
        assert logs.count(str(site.home / "credentials.txt")) == 1
        assert site.credentials["password"] not in logs and site.credentials["api_key"] not in logs
        for path in (site.home, site.home / "credentials.txt", site.home / "secret_key"):
            assert path.stat().st_mode & 0o077 == 0
        assert log_in(servers[0]).status == 302


def test_children_that_are_killed_are_replaced(site):
    with site.serve() as server:
        first = family(server, 2)
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: len(set(server.children()) - set(first)) == 2)
        assert server.client().files.list().object == "list"


def test_nothing_outlives_a_killed_server_and_its_port_is_free_at_once(site):
    with site.serve("--workers", 2) as server:
        children = family(server, 3)
        file = server.client().files.create(file=b"text", purpose="assistants")
        server.stop(signal.SIGKILL)
        with site.serve(port=server.port) as again:
            assert not any(map(running, children))
            assert again.client().files.content(file.id).read() == b"text"


@pytest.mark.parametrize("stop", ["SIGTERM", "Ctrl-C"])
def test_stopping_lets_a_request_finish(site, stop):
    with site.serve("--local") as server, begin_upload(server) as client:
        children, idle = family(server, 2), server.client()
        idle.files.list()  # its open connection must not hold the server up
        if stop == "SIGTERM":
            server.popen.terminate()
        else:
            os.killpg(server.pid, signal.SIGINT)
        wait_until(lambda: "Stopping" in server.log)
        with pytest.raises(subprocess.TimeoutExpired):
            server.popen.wait(0.5)

        client.sendall(FORM)

        assert client.recv(100).startswith(b"HTTP/1.1 200")
        assert server.popen.wait(20) == 0
        assert not any(map(running, children)) and "ERROR" not in server.log


def test_a_port_is_never_shared_with_another_server(site):
    with site.serve("--workers", 2) as server:
        result = site.run("serve", "--port", server.port, "--workers", 2, check=False)
    assert result.returncode == 1 and "already in use" in result.stderr


def test_local_mode_binds_only_loopback(site):
    result = site.run("serve", "--local", "--host", "0.0.0.0", check=False)
    assert result.returncode == 1 and "loopback" in result.stderr


def test_local_mode_is_not_inherited_from_the_environment(site, monkeypatch):
    monkeypatch.setenv("_AGENTIC_SERVE_LOCAL", "1")
    with site.serve() as server:
        assert send(server.url, "GET", "/v1/files").status == 401


def test_hundreds_of_slow_requests_fit_and_the_rest_are_told_to_retry(site):
    from agentic.wsgi import MAX_IN_FLIGHT

    with site.serve("--local") as server:
        with ExitStack() as stack:
            for _ in range(MAX_IN_FLIGHT - 1):
                stack.enter_context(begin_upload(server))
            assert send(server.url, "GET", "/v1/files").status == 200
            stack.enter_context(begin_upload(server))
            refusal = send(server.url, "GET", "/v1/files")
        assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
        assert refusal.json()["error"]["code"] == "overloaded"
        wait_until(lambda: send(server.url, "GET", "/v1/files").status == 200)


def test_the_admin_works_behind_a_tls_proxy(site):
    proxied = {"Host": "search.example.com", "Origin": "https://search.example.com"}
    with site.serve(server_public_url="https://search.example.com") as server:
        assert cookies_of(log_in(server, proxied))["sessionid"]["secure"]
        assert log_in(server, proxied | {"Origin": "https://example.org"}).status == 403
        assert send(server.url, "GET", "/admin/", headers={"Host": "example.org"}).status == 400


@pytest.mark.parametrize(("proxies", "status"), [("127.0.0.0/8", 302), ("192.0.2.1", 403)])
def test_only_a_trusted_proxy_can_say_that_a_request_used_tls(site, proxies, status):
    headers = {"Host": "localhost", "Origin": "https://localhost"}
    headers |= {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    with site.serve(server_trusted_proxies=proxies) as server:
        assert log_in(server, headers).status == status


def test_metrics_add_up_over_workers_and_survive_their_death(site):
    with site.serve("--local", "--workers", 2) as server:
        for _ in range(12):
            send(server.url, "GET", "/v1/files/file-none")
        os.kill(family(server, 3)[0], signal.SIGKILL)
        wait_until(lambda: "started again" in server.log)
        for _ in range(12):
            send(server.url, "GET", "/v1/files/file-none")
        text = send(server.url, "GET", "/metrics").data.decode()
    assert 'agentic_requests_total{operation="File.retrieve",status="404"} 24.0' in text
