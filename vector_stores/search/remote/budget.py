"""A bound on the bytes of all replies in flight."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Budget:
    """Replies take bytes as they arrive, and wait when there are none.

    Room for one whole reply is kept for the reply that began first. So one can always finish,
    and half-read replies never wait for each other.
    """

    def __init__(self, *, total: int, each: int) -> None:
        self.each = min(each, total)
        self._shared = total - self.each
        self._held: dict[object, int] = {}  # in the order of their first bytes
        self._changed = threading.Condition()

    @property
    def in_use(self) -> int:
        with self._changed:
            return sum(self._held.values())

    @contextmanager
    def reply(self, deadline: float) -> Iterator[Callable[[int], bool]]:
        """Yields `take(size)`, which is false if the deadline passes first."""
        holder = object()

        def fits(size: int) -> bool:
            first = next(iter(self._held))
            others = sum(self._held.values()) - self._held[first]
            return holder is first or others + size <= self._shared

        def take(size: int) -> bool:
            with self._changed:
                self._held.setdefault(holder, 0)
                if taken := self._changed.wait_for(lambda: fits(size), deadline - time.monotonic()):
                    self._held[holder] += size
                return taken

        try:
            yield take
        finally:
            with self._changed:
                self._held.pop(holder, None)
                self._changed.notify_all()
