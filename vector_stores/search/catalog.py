"""A generation's publications in memory: which are live, and their attributes."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np

from agentic.core import db
from vector_stores import log
from vector_stores.search.filters import AttributeTable, Filter
from vector_stores.search.selection import Selection

_ROWS = (
    "SELECT p.id, p.live, p.chunk_count, p.version, a.attributes FROM vector_stores_publication p "
    "JOIN vector_stores_vectorstorefile a ON a.id = p.attachment_id WHERE {} ORDER BY p.id"
)
_MAX_REPLAYED = 5000  # publications; past that, loading anew is as quick


class Catalog:
    """Not safe for threads; the selections that it returns never change."""

    def __init__(self, generation_id: str, position: log.Position) -> None:
        """`position` was read before this call, so the rows are at least that new."""
        self.generation_id = generation_id
        self.position = position
        # An index that has replayed the log this far holds every live publication.
        self.required_version = 0
        self._chunks = np.zeros(0, np.float64)  # floats, for a fast dot product
        self._live = Selection(np.zeros(0, np.int64), np.zeros(0, bool), 0)
        self._attributes = AttributeTable()
        self._take(db.select(_ROWS.format("p.generation_id = %s"), [generation_id]), ())

    def __len__(self) -> int:
        return len(self._chunks)

    def catch_up(self) -> bool:
        """False if the log cannot bring it up to date, and a new catalog is needed."""
        entries = log.since(self.generation_id, self.position)
        if not entries:
            return entries is not None
        ids = sorted({pk for entry in entries for pk in entry.publication_ids})
        gone = len(self) - np.count_nonzero(self._live.chosen)
        if len(ids) > _MAX_REPLAYED or gone > max(_MAX_REPLAYED, len(self) // 2):
            return False
        self._take(db.select(_ROWS.format(f"p.id IN ({db.placeholders(ids)})"), ids), ids)
        self.position = entries[-1].position
        return True

    def select(self, tree: Filter | None) -> Selection:
        if tree is None or not self._live.chunks:
            return self._live
        chosen = self._live.chosen & self._attributes.matches(tree)
        return Selection(self._live.publication_ids, chosen, int(self._chunks @ chosen))

    def _take(self, rows: list[tuple[Any, ...]], changed: Sequence[int]) -> None:
        """`rows` are those of the `changed` publications that have not been withdrawn."""
        ids = self._live.publication_ids
        # Publications are added under the store's lock, so their keys only grow.
        new = rows[bisect.bisect(rows, ids[-1], key=lambda row: row[0]) :] if len(ids) else rows
        ids = np.concatenate([ids, np.array([row[0] for row in new], np.int64)])
        self._chunks = np.concatenate([self._chunks, [row[2] for row in new]])
        live = np.concatenate([self._live.chosen, np.zeros(len(new), bool)])
        if len(ids) and changed:
            slots = np.searchsorted(ids[:-1], changed)
            live[slots[ids[slots] == changed]] = False
        slots = np.searchsorted(ids, [row[0] for row in rows])
        live[slots] = [row[1] for row in rows]
        for slot, row in zip(slots.tolist(), rows, strict=True):
            self._attributes.put(slot, row[4])
        self.required_version = max([self.required_version, *(row[3] for row in rows if row[1])])
        self._live = Selection(ids, live, int(self._chunks @ live))
