"""Whose turn it is: projects alternate, and so do the stores of each."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta

from vector_stores.ingestion import jobs

# Listing a long queue's stores costs milliseconds, so a busy worker does it only this often.
REFRESH_SECONDS = 0.1


class Rota:
    def __init__(self, *, lanes_per_project: int) -> None:
        self._lanes_per_project = lanes_per_project
        self._stores: dict[int, dict[str, None]] = {}  # both levels: longest wait first
        self._paused: dict[str, float] = {}
        self._listed_at = 0.0

    def turns(self, busy_projects: Iterable[int]) -> Iterator[str]:
        """Stores to try, in order. Asking for another drops the last, which had nothing."""
        now = time.monotonic()
        busy = Counter(busy_projects)
        self._paused = {store: until for store, until in self._paused.copy().items() if until > now}
        fresh = now - self._listed_at > REFRESH_SECONDS
        if fresh:
            self._refresh()
        yield from self._listed(busy)
        if not fresh and not any(self._stores.values()):
            self._refresh()
            yield from self._listed(busy)

    def pause(self, store_id: str, duration: timedelta) -> None:
        self._paused[store_id] = time.monotonic() + duration.total_seconds()

    def _listed(self, busy: Counter[int]) -> Iterator[str]:
        for project in sorted(self._stores, key=busy.__getitem__):
            if busy[project] >= self._lanes_per_project:
                return
            stores = self._stores[project] = self._stores.pop(project)
            while stores:
                store = next(iter(stores))
                del stores[store]
                if store not in self._paused:
                    stores[store] = None
                    yield store
                    del stores[store]

    def _refresh(self) -> None:
        """Newcomers go first; the others keep their order."""
        listed: dict[int, dict[str, None]] = {}
        for project, store in jobs.stores_with_work():
            if store not in self._stores.get(project, ()):
                listed.setdefault(project, {})[store] = None
        for project, stores in self._stores.items():
            if stores:
                listed.setdefault(project, {}).update(stores)
        self._stores = listed
        self._listed_at = time.monotonic()
