from typing import Protocol

from vector_stores.embedding import Vectors
from vector_stores.search.derived import Reader
from vector_stores.search.selection import Ids, Scored, Selection


class VectorReader(Reader, Protocol):
    def top(self, vector: Vectors, selection: Selection, limit: int) -> Scored:
        """The selected chunks nearest to a unit vector, with their exact cosines."""

    def vectors(self, chunk_ids: Ids) -> Vectors:
        """One row for each of these chunks."""
