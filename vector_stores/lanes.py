"""Bounded concurrency that the callers in a process share fairly."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Lanes:
    def __init__(self, count: int, name: str, setup: Callable[[], None] | None = None) -> None:
        self.count = count
        self._threads = ThreadPoolExecutor(count, name, setup)

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], *, at_once: int | None = None
    ) -> list[Result]:
        """The results in order. The first failure is raised, and no job starts after it.

        A caller queues no more jobs than there are lanes, so a short list is not held up by a
        long one.
        """
        futures: list[Future[Result]] = []
        pending: set[Future[Result]] = set()
        try:
            for job in jobs:
                futures.append(self._threads.submit(work, job))
                pending.add(futures[-1])
                if len(pending) >= min(at_once or self.count, self.count):
                    done, pending = wait(pending, return_when=FIRST_COMPLETED)
                    for future in done:
                        future.result()
            return [future.result() for future in futures]
        finally:
            for future in pending:
                future.cancel()
