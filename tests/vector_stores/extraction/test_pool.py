"""The parser processes."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.process import CHECKOUT, wait_until
from tests.vector_stores.extraction import samples
from vector_stores.extraction import limits, pool


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def parser_pid(own_pool):
    [child] = own_pool._idle
    return child._process.pid


def test_one_process_serves_many_files(read, own_pool):
    read(samples.pdf("one"), "a.pdf")
    pid = parser_pid(own_pool)
    assert read("<p>two", "a.html").text == "two"
    assert parser_pid(own_pool) == pid


def test_threads_each_get_their_own_document(tmp_path):
    def read_page(number):
        path = tmp_path / str(number)
        path.write_bytes(samples.pdf(f"Page {number}"))
        return pool.read(pool.Source(path, "a.pdf")).text

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(read_page, range(30))) == [f"Page {n}" for n in range(30)]


def test_process_that_died_while_idle_fails_no_file(read, own_pool):
    read(samples.pdf("one"), "a.pdf")
    os.kill(parser_pid(own_pool), signal.SIGKILL)
    wait_until(lambda: not own_pool._idle[0].alive)
    assert read(samples.pdf("two"), "a.pdf").text == "two"


def test_process_outlasts_the_signals_that_stop_a_server(read, own_pool):
    read(samples.pdf("one"), "a.pdf")
    pid = parser_pid(own_pool)
    os.kill(pid, signal.SIGINT)
    os.kill(pid, signal.SIGTERM)
    assert read(samples.pdf("two"), "a.pdf").text == "two"
    assert parser_pid(own_pool) == pid


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_file_that_needs_too_much_memory_fails_alone(read, refusal, own_pool, monkeypatch):
    monkeypatch.setattr(limits, "PARSER_MEMORY_BYTES", 100 * limits.MIB)
    assert "MiB of memory" in refusal("<a>" + "<b/>" * 2_000_000 + "</a>", "a.xml")
    assert read("<a>small</a>", "a.xml").text == "a: small"


def test_idle_process_is_stopped(read, own_pool, monkeypatch):
    monkeypatch.setattr(limits, "PARSER_IDLE_SECONDS", 0.4)
    read(samples.pdf("one"), "a.pdf")
    [child] = own_pool._idle
    wait_until(lambda: not child.alive)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_busy_process_dies_with_a_killed_parent(tmp_path):
    os.mkfifo(tmp_path / "endless")
    script = (
        "import sys; from pathlib import Path; from vector_stores.extraction import pool\n"
        "child = pool._Child()\n"
        "child._connection.send(pool.Source(Path(sys.argv[1]), 'a.pdf'))\n"
        "print(child._process.pid, flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "endless"]
    with subprocess.Popen(
        command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        pid = int(parent.stdout.readline())
        assert running(pid)
        parent.kill()
    wait_until(lambda: not running(pid))


def test_importing_the_package_loads_no_parser_and_no_django():
    script = "import sys, vector_stores.extraction.child; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=CHECKOUT, text=True
    ).split()
    assert not {"django", "numpy", "pypdf", "pypdfium2", "lxml", "chardetng_py"} & set(loaded)
