"""Indexes that only name candidates, which are then scored by their stored vectors.

Whatever such an index does not hold yet is a candidate too. So a search never waits for it, and is
right however far behind it is.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from vector_stores import log
from vector_stores.embedding import Vectors
from vector_stores.search.backends import stored
from vector_stores.search.selection import NOTHING, Ids, Scored, Selection, best


class Scope(NamedTuple):
    """The state of the generation that a search sees."""

    position: log.Position
    required_version: int  # every live publication was added by then
    chunks: int  # that are live, or 0 if that is not known


class CandidateIndex(ABC):
    def __init__(self, generation_id: str, dimensions: int) -> None:
        self.generation_id = generation_id
        self.dimensions = dimensions

    @abstractmethod
    def candidates(self, scope: Scope, vector: Vectors, selection: Selection, limit: int) -> Ids:
        """Selected chunks, among which the nearest `limit` are."""

    @abstractmethod
    def maintain(self) -> bool:
        """Do a part of what is overdue, in the background. True if there may be more."""

    def reader(self, scope: Scope) -> "ScoringReader":
        return ScoringReader(self, scope)


class ScoringReader:
    """For one search. It keeps the vectors that it has seen, since ranking asks for them next."""

    def __init__(self, index: CandidateIndex, scope: Scope) -> None:
        self.position = scope.position
        self._index = index
        self._scope = scope
        self._seen: stored.Found = {}

    def top(self, vector: Vectors, selection: Selection, limit: int) -> Scored:
        if not selection.chunks:
            return NOTHING
        # A zero vector is equally near to everything, which indexes take badly.
        probe = vector if vector.any() else np.full_like(vector, len(vector) ** -0.5)
        ids = self._index.candidates(self._scope, probe, selection, limit)
        found = stored.nearest(vector, ids, limit)
        if len(found) < min(limit, selection.chunks):  # as graph indexes do under a filter
            ids = stored.chunk_ids(self._index.generation_id)
            found = stored.nearest(vector, ids[selection.allows(ids)], limit)
        self._seen |= found
        ids = np.fromiter(found, np.int64)
        return best(ids, self.vectors(ids) @ vector, limit)

    def vectors(self, chunk_ids: Ids) -> Vectors:
        ids = chunk_ids.tolist()
        if unseen := [pk for pk in ids if pk not in self._seen]:
            self._seen |= stored.fetch(np.array(unseen))
        return stored.matrix(self._seen, ids, self._index.dimensions)
