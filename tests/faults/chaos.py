"""The faults, and a seeded schedule of them. Each ends with its target running again."""

import contextlib
import os
import random
import shutil
import signal
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from tests.support.embedder import refusal

AT_ONCE = 2
ACTIONS_BETWEEN = 12  # so that each fault has work to break
LONG_SECONDS = 25  # outlasts every lease


def kill(node, seconds, rng):
    node.process.kill()
    time.sleep(seconds / 4)
    node.start()
    node.await_start()


def kill_child(node, seconds, rng):
    with contextlib.suppress(ProcessLookupError, IndexError):
        os.kill(rng.choice(node.process.children()), signal.SIGKILL)
    time.sleep(seconds / 4)


def freeze(node, seconds, rng):
    with node.freezing():
        time.sleep(seconds)


def fill_disk(node, seconds, rng):
    with node.disk_full():
        time.sleep(seconds)


def _index_paths(node):
    walk = os.walk(node.site.home / "indexes")
    return [os.path.join(top, name) for top, *names in walk for name in sum(names, [])]  # noqa: PTH118


def delete_index_files(node, seconds, rng):
    paths = _index_paths(node)
    for path in rng.sample(paths, min(len(paths), 5)):
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(path)  # noqa: PTH108
    time.sleep(seconds / 4)


def cut_index_files(node, seconds, rng):
    paths = _index_paths(node)
    for path in rng.sample(paths, min(len(paths), 5)):
        with contextlib.suppress(OSError):
            os.truncate(path, int(os.stat(path).st_size * rng.random()))  # noqa: PTH116
    time.sleep(seconds / 4)


def restart(service, seconds, rng):
    service.stop(rng.choice(service.halts))
    time.sleep(seconds / 4)
    service.start()


def rate_limit(embedder, seconds, rng):
    embedder.script = [refusal(429, "Slow down.", {"Retry-After": "1"}) for _ in range(100)]
    time.sleep(seconds)
    embedder.script = []


def hang(embedder, seconds, rng):
    embedder.delay = seconds
    time.sleep(min(seconds, 1))
    embedder.delay = 0


@dataclass
class Fault:
    inflict: Any
    target: Any
    seconds: float
    seed: float

    @property
    def kind(self):
        return f"{self.inflict.__name__} {type(self.target).__name__}".removesuffix(" Node")

    def __str__(self):
        return f"{self.kind} {getattr(self.target, 'name', '')}".strip() + f", {self.seconds:.1f} s"


def schedule(seed, count, cluster, database, storage, embedder):
    """In rounds that have every kind once. From the second on, some freezes and hangs are long."""
    rng = random.Random(seed)
    kinds = [
        (kill, cluster.replicas),
        (kill, cluster.workers),
        (kill_child, cluster.replicas),
        (freeze, cluster.nodes),
        (fill_disk, cluster.nodes),
        (delete_index_files, cluster.replicas),
        (cut_index_files, cluster.replicas),
        (restart, [database]),
        (restart, [storage]),
        (rate_limit, [embedder]),
        (hang, [embedder]),
    ]
    faults = []
    while len(faults) < count:
        for inflict, targets in rng.sample(kinds, len(kinds)):
            long = inflict in (freeze, hang) and len(faults) >= len(kinds) and rng.random() < 0.25
            seconds = LONG_SECONDS if long else rng.uniform(0.5, 3)
            faults.append(Fault(inflict, rng.choice(targets), seconds, rng.random()))
    return faults[:count]


def inflict(faults, load, report):
    """In order, and overlapping where their targets differ."""
    running = {}
    with ThreadPoolExecutor(AT_ONCE) as threads:
        for number, fault in enumerate(faults, 1):
            while len(running) == AT_ONCE or fault.target in running.values():
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    done.result()
                    del running[done]
            load.await_actions(ACTIONS_BETWEEN, seconds=1.5)
            report(f"{time.strftime('%X')} fault {number}: {fault}")
            arguments = fault.target, fault.seconds, random.Random(fault.seed)
            running[threads.submit(fault.inflict, *arguments)] = fault.target
        for last in running:
            last.result()
