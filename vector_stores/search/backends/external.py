"""Keeps a VectorBackend in step with a generation's log, though they share no transaction.

The backend's mark is the position that it has replayed to. It is written last, so whatever a crash
or an outage interrupts is replayed. A mark that is missing, or not in this database's log, means a
wiped backend or a restored database: the space is rebuilt, and not searched until that is done.
"""

import logging
import secrets
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from agentic.core import db
from agentic.core.errors import ApiError
from agentic.home import private_dir
from vector_stores import log
from vector_stores.embedding import Vectors
from vector_stores.models import ORDINAL_BITS
from vector_stores.search.backends import stored
from vector_stores.search.backends.candidates import CandidateIndex, Scope, ScoringReader
from vector_stores.search.backends.lease import Lease
from vector_stores.search.backends.protocol import BackendError, Space, VectorBackend
from vector_stores.search.derived import Delta, IndexChanged, catch_up
from vector_stores.search.selection import Ids, Scored, Selection

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_ITEMS = 4096  # the most results or groups in one call
MAX_FLOATS = 2**19  # the most in one `add`
LOCK_SUFFIX = ".dimensions"


def _mark(position: log.Position) -> str:
    return f"{position.version} {position.token}"


class ExternalIndex(CandidateIndex):
    def __init__(self, generation_id: str, dimensions: int, backend: VectorBackend) -> None:
        super().__init__(generation_id, dimensions)
        self.backend = backend
        self._space = Space(generation_id, dimensions)
        self._lease: Lease | None = None
        self._opened: str | None = None  # the mark that the next delta starts from

    def open(self) -> ScoringReader | None:
        self._opened = self._call(self.backend.read_mark)
        position = self._position(self._opened)
        return self.reader(Scope(position, position.version, 0)) if position else None

    @contextmanager
    def lock(self) -> Iterator[None]:
        if self.backend.shared:
            with Lease(f"{self.generation_id} {type(self.backend).__name__}"[:80]) as self._lease:
                yield
        else:
            folder = private_dir("indexes", self.generation_id)
            with db.file_lock(folder / f"{self.dimensions}{LOCK_SUFFIX}"):
                yield

    def apply(self, delta: Delta) -> None:
        expected = self._opened
        if delta.rebuild:
            self._clear()
            expected = f"building {secrets.token_hex(8)}"
            self._write(self.backend.write_mark, expected)
        step = max(MAX_FLOATS // self.dimensions, 1)
        for ids, vectors in delta.vectors():
            for start in range(0, len(ids), step):
                part = slice(start, start + step)
                groups = (ids[part] >> ORDINAL_BITS).tolist()
                self._write(self.backend.add, ids[part].tolist(), groups, vectors[part])
        for removed in db.batches(delta.removed, MAX_ITEMS):
            self._write(self.backend.remove, removed)
        if self._call(self.backend.read_mark) != expected:
            # Wiped meanwhile, or written by a former holder of the lease.
            self._clear()
            raise IndexChanged
        self._write(self.backend.write_mark, _mark(delta.position))

    def drop(self) -> None:
        with self.lock():
            self._clear()

    def maintain(self) -> bool:
        head = log.head(self.generation_id)
        if head and self._call(self.backend.read_mark) != _mark(head):
            catch_up(self)
        return False

    def candidates(self, scope: Scope, vector: Vectors, selection: Selection, limit: int) -> Ids:
        position = self._position(self._call(self.backend.read_mark), scope.position)
        found = [self._search(scope, vector, selection, limit)] if position else []
        if (version := position.version if position else 0) < scope.required_version:
            found.append(stored.chunk_ids(self.generation_id, after_version=version))
        ids = np.concatenate(found or [np.zeros(0, np.int64)])
        return ids[selection.allows(ids)]

    def _search(self, scope: Scope, vector: Vectors, selection: Selection, limit: int) -> Ids:
        def ask(count: int, groups: list[int] | None) -> Ids:
            return np.array(self._call(self.backend.search, vector, count, groups), np.int64)

        def search(count: int, within: Ids | None) -> Scored:
            if within is None and count <= MAX_ITEMS:
                ids = ask(count, None)
            else:
                groups = selection.publication_ids[selection.chosen].tolist()
                parts = [ask(limit, list(some)) for some in db.batches(groups, MAX_ITEMS)]
                ids = np.concatenate(parts)
                if len(parts) > 1:
                    ids = np.fromiter(stored.nearest(vector, ids, limit), np.int64)
            return Scored(ids, np.zeros(len(ids), np.float32))  # they are scored later

        return selection.top(search, scope.chunks, limit).ids

    def _position(self, mark: str | None, known: log.Position | None = None) -> log.Position | None:
        version, _, token = (mark or "").partition(" ")
        if not version.isdecimal():
            return None
        position = log.Position(int(version), token)
        return position if position == known or log.holds(self.generation_id, position) else None

    def _clear(self) -> None:
        # The mark goes first, since a drop may stop halfway.
        if self._call(self.backend.read_mark) is not None:
            self._write(self.backend.write_mark, "dropping")
        self._write(self.backend.drop)

    def _write(self, method: Callable[..., None], *arguments: Any) -> None:
        if self._lease:
            self._lease.renew()
        self._call(method, *arguments)

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        db.release_connection()
        try:
            return method(self._space, *arguments)
        except BackendError as error:
            cause = str(error)
        except Exception as error:
            # Not its message: clients quote their address and credentials.
            cause = f"{type(error).__name__}; the server's log says where."
            frames = traceback.extract_tb(error.__traceback__)[1:]
            places = " > ".join(f"{frame.filename}:{frame.lineno}" for frame in frames)
            logger.error("The vector backend raised %s at %s", type(error).__name__, places)
        raise ApiError(
            f"The vector backend (file_search.vector_backend) failed: {cause}",
            status=503,
            code="vector_backend_unavailable",
        )
