"""Replicas and workers that share a database and a storage, and nothing else."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

from tests.support.process import Install, wait_until
from tests.support.servers import free_port

# Reingests a store every so often, as an operator's click in the console does.
REINGESTER = """
import contextlib, random, time
from django.db import OperationalError, connection
from agentic.core.errors import ApiError
from vector_stores.ingestion import reingest
from vector_stores.models import VectorStore
while True:
    with contextlib.suppress(ApiError, OperationalError):
        for store in VectorStore.objects.order_by("?")[:1]:
            reingest.start(store=store)
            if random.random() < 0.2:
                time.sleep(0.3)
                reingest.cancel(store)
    connection.close()
    time.sleep({seconds})
"""


def reingesting(site, seconds):
    return site.start("shell", "-c", REINGESTER.format(seconds=seconds))


class Node:
    """One machine: a home, and on it `serve` or, without `web_workers`, `worker`."""

    def __init__(self, folder, settings, web_workers=0):
        self.name = Path(folder).name
        self.site = Install(Path(folder) / "home", **settings)
        self.web_workers = web_workers
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.frozen = False  # a load balancer would send it nothing new
        self.process = None
        self._mounted = False

    def __enter__(self):
        return self

    def __exit__(self, *details):
        if self.process:
            self.process.kill()
        if self._mounted:
            subprocess.run(["umount", "--lazy", self.site.home], check=True)

    def mount_small_disk(self):
        """Where this user may not, `disk_full` limits the size of files instead."""
        self.site.home.mkdir(parents=True)
        command = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", self.site.home]
        self._mounted = subprocess.run(command, capture_output=True).returncode == 0

    def start(self):
        if self.web_workers:
            self.process = self.site.serve(
                "--workers", self.web_workers, port=self.port, wait=False
            )
        else:
            self.process = self.site.start("worker")

    def await_start(self):
        """Starts it again, as a service manager would, while the database keeps it from it."""

        def up():
            if self.process.popen.poll() is not None:
                assert "CommandError: The database" in self.process.log, self.process.log
                self.start()
            time.sleep(0.1)
            return re.search("API: |Waiting for files", self.process.log)

        wait_until(up, 180)

    def pids(self):
        return [self.process.pid, *self.process.children()]

    @contextlib.contextmanager
    def freezing(self):
        self.frozen = True
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)
            self.frozen = False

    @contextlib.contextmanager
    def disk_full(self):
        ballast = self.site.home / "ballast"
        if self._mounted:
            with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
                while file.write(bytes(1 << 20)):
                    pass
        else:
            self._limit_files(0)
        try:
            yield
        finally:
            ballast.unlink(missing_ok=True)
            self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    @property
    def log(self):
        """Of all its lives."""
        return "".join(path.read_text() for path in sorted(self.site.home.parent.glob("*.log")))


class Cluster:
    """Starts all its nodes at once."""

    def __init__(self, stack, folder, settings, *, workers=2, small_disks=False):
        def node(name, **options):
            return stack.enter_context(Node(Path(folder) / name, settings, **options))

        self.replicas = [node(f"replica-{n}", web_workers=n) for n in (1, 2)]
        self.workers = [node(f"worker-{n + 1}") for n in range(workers)]
        self.nodes = self.replicas + self.workers
        for each in self.nodes:
            if small_disks:
                each.mount_small_disk()
            each.start()
        for each in self.nodes:
            each.await_start()
        [self.first] = [n for n in self.replicas if (n.site.home / "credentials.txt").exists()]
        self.key = self.first.site.credentials["api_key"]
