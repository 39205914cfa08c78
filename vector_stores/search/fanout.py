"""Runs a call's searches a few at a time, and keeps only the best hits so far."""

import heapq
import itertools
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from django.db import close_old_connections

from agentic.core import db
from vector_stores.search.results import Hit

MAX_PAIRS = 64
AT_A_TIME = 8

Task = Callable[[], list[Hit]]

# Threads are made as they are needed, and reused with their SQLite connections.
_threads = ThreadPoolExecutor(256, thread_name_prefix="search")


class TopHits:
    """The best `limit` hits, each passage once. Ties go to the earlier task."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._heap: list[tuple[tuple[float, int, int], Hashable, Hit]] = []  # worst first
        self._ranks: dict[Hashable, tuple[float, int, int]] = {}

    def add(self, hits: Iterable[Hit], task: int) -> None:
        for place, hit in enumerate(hits):
            # A file that two stores hold is still one passage to the reader.
            key = (
                hit.file_id,
                hit.text if hit.start_char is None else hit.start_char,
                hit.end_char,
            )
            rank = (hit.score, -task, -place)
            if key in self._ranks:
                if rank <= self._ranks[key]:
                    continue
                self._heap = [entry for entry in self._heap if entry[1] != key]
                heapq.heapify(self._heap)
            self._ranks[key] = rank
            heapq.heappush(self._heap, (rank, key, hit))
            if len(self._heap) > self._limit:
                del self._ranks[heapq.heappop(self._heap)[1]]

    def best_first(self) -> list[Hit]:
        return [hit for _, _, hit in sorted(self._heap, reverse=True)]


def run(tasks: Sequence[Task], limit: int) -> tuple[list[Hit], list[Hit]]:
    """The best hits on our scale, and the best on a remote server's own.

    The first failure is raised, and no further task is started.
    """
    first = tasks[0]() if len(tasks) == 1 else None
    if first is not None and not any(hit.remote for hit in first):
        return first, []  # one of our stores has nothing to merge
    ours, theirs = TopHits(limit), TopHits(limit)
    lock = threading.Lock()
    numbers = itertools.count()
    failed = threading.Event()

    def keep(found: list[Hit], number: int) -> None:
        with lock:
            ours.add([hit for hit in found if hit.own_scale], number)
            theirs.add([hit for hit in found if not hit.own_scale], number)

    def lane() -> None:
        try:
            while (number := next(numbers)) < len(tasks) and not failed.is_set():
                keep(tasks[number](), number)
        except BaseException:
            failed.set()
            raise
        finally:
            close_old_connections()

    if first is not None:
        keep(first, 0)
    else:
        db.release_connection()
        for future in [_threads.submit(lane) for _ in range(min(len(tasks), AT_A_TIME))]:
            future.result()
    return ours.best_first(), theirs.best_first()
