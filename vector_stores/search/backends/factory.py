from vector_stores.search import folders
from vector_stores.search.backends import choice
from vector_stores.search.backends.base import VectorReader
from vector_stores.search.backends.embedded import EmbeddedIndex
from vector_stores.search.backends.external import LOCK_SUFFIX, ExternalIndex
from vector_stores.search.backends.pgvector import PgvectorIndex
from vector_stores.search.derived import DerivedIndex


def vector_index(generation_id: str, dimensions: int) -> DerivedIndex[VectorReader]:
    if (backend := choice.external_backend()) is not None:
        return ExternalIndex(generation_id, dimensions, backend)
    if choice.backend_name() == "pgvector":
        return PgvectorIndex(generation_id, dimensions)
    return EmbeddedIndex(generation_id, dimensions)


def drop_unshared(generation_id: str) -> None:
    """Of a generation that another machine has purged, delete what this one's backend holds."""
    for lock in (folders.root() / generation_id).glob(f"*{LOCK_SUFFIX}"):
        vector_index(generation_id, int(lock.stem)).drop()
