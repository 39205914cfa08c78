"""Vector backends: where a generation's vectors are searched."""

from vector_stores.search.backends.base import VectorReader
from vector_stores.search.backends.embedded import EmbeddedIndex
from vector_stores.search.derived import DerivedIndex


def vector_index(generation_id: str, dimensions: int) -> DerivedIndex[VectorReader]:
    return EmbeddedIndex(generation_id, dimensions)
