"""What every index is: derived from the database, and caught up by replaying the log."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from agentic.core import db
from vector_stores import log
from vector_stores.embedding import Vectors
from vector_stores.models import ORDINAL_BITS, Chunk, Publication
from vector_stores.search.selection import Ids

logger = logging.getLogger(__name__)

BLOCK_CHUNKS = 2048


class IndexChanged(Exception):
    """The index or its generation was replaced, deleted or damaged while in use."""


def is_damage(error: BaseException) -> bool:
    """What reading or writing a broken index raises. tantivy's panic has no class to import."""
    return isinstance(error, OSError | ValueError) or type(error).__name__ == "PanicException"


@dataclass(frozen=True)
class Delta:
    """What takes an index to `position`. Applying it twice must do no harm."""

    position: log.Position
    rebuild: bool  # start from nothing
    removed: list[int]
    added: dict[int, str]  # publication -> filename, ascending

    def chunks(self, *fields: str) -> Iterator[list[tuple[Any, ...]]]:
        """The added chunks' keys and `fields`, in blocks, by ascending key."""
        block: list[tuple[Any, ...]] = []
        for first, last in _runs(list(self.added)):
            after = (first << ORDINAL_BITS) - 1
            chunks = Chunk.objects.filter(pk__lt=(last + 1) << ORDINAL_BITS).order_by("pk")
            while True:
                rows = list(chunks.filter(pk__gt=after).values_list("pk", *fields)[:BLOCK_CHUNKS])
                block += rows
                if len(block) >= BLOCK_CHUNKS:
                    yield block
                    block = []
                if len(rows) < BLOCK_CHUNKS:
                    break
                after = rows[-1][0]
        if block:
            yield block

    def vectors(self) -> Iterator[tuple[Ids, Vectors]]:
        for block in self.chunks("embedding"):
            ids, vectors = zip(*block, strict=True)
            yield np.array(ids, np.int64), np.array(vectors)


def _runs(ids: Sequence[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for pk in ids:
        if runs and runs[-1][1] == pk - 1:
            runs[-1][1] = pk
        else:
            runs.append([pk, pk])
    return runs


class Reader(Protocol):
    @property
    def position(self) -> log.Position: ...


R = TypeVar("R", bound=Reader, covariant=True)


class DerivedIndex(Protocol[R]):
    generation_id: str

    def open(self) -> R | None:
        """The index as it stands, None if missing or damaged. Cheap if nothing has changed."""

    def lock(self) -> AbstractContextManager[Any]:
        """Excludes every other writer of this index."""

    def apply(self, delta: Delta) -> None:
        """Called under the lock. Raises IndexChanged to ask for a rebuild instead."""

    def drop(self) -> None: ...


def delta_from(generation_id: str, position: log.Position | None) -> Delta | None:
    """None if there is nothing to do."""
    entries = log.since(generation_id, position) if position else None
    if entries == []:
        return None
    head = entries[-1].position if entries else log.head(generation_id)
    if head is None:
        raise IndexChanged
    removed = [pk for e in entries or () if e.kind == log.Kind.REMOVED for pk in e.publication_ids]
    added: dict[int, str] = {}
    if entries is None or any(entry.kind == log.Kind.ADDED for entry in entries):
        rows = Publication.objects.filter(
            generation_id=generation_id,
            version__gt=position.version if position and entries else 0,
            version__lte=head.version,
        ).values_list("pk", "attachment__file__filename")
        added = {pk: filename for pk, filename in sorted(rows) if filename is not None}
    return Delta(head, entries is None, removed, added)


def catch_up(index: DerivedIndex[R]) -> R:
    """Bring the index to the head of the log."""
    # The lock's holder needs a connection, which its waiters must not use up.
    db.release_connection()
    with index.lock():
        reader = index.open()
        try:
            if delta := delta_from(index.generation_id, reader.position if reader else None):
                index.apply(delta)
        except IndexChanged:
            if delta := delta_from(index.generation_id, None):
                index.apply(delta)
        if reader := index.open():
            return reader
    raise IndexChanged
