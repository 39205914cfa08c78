"""The `embedded` backend: vectors in a file that every process maps, and faiss codes over them.

Rows are only appended, in the order of their chunk keys; removed ones stay until they are half of
the file. A small store is scanned exactly. In a large one, 1-bit RaBitQ codes pick candidates,
which are then scored exactly. The codes lie in segments whose sizes are the binary digits of the
row count, so that there are few of them and a row is encoded again only a few times.
"""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vector_stores.embedding import Vectors
from vector_stores.search import aside
from vector_stores.search.backends.codes import ONE_BIT, Rows, encode, faiss, rows_of
from vector_stores.search.derived import Delta, IndexChanged
from vector_stores.search.folders import FolderIndex, State, position_in
from vector_stores.search.selection import Ids, Scored, Selection, best

SEGMENT_ROWS = 8192  # the smallest; fewer are scanned exactly
CODES_FROM_DIMENSIONS = 192  # fewer bits than this tell vectors apart too poorly
MAPPED_FROM_BYTES = 256 * 1024  # a smaller file is read whole, which holds no descriptor open
SPARE_REMOVED_ROWS = 1024
# Candidates scored exactly, times the square root of the rows. A sixth of this gave 0.95 recall.
RESCORED_PER_ROOT = 3
MOST_RESCORED = 1600


def _segments(rows: int, dimensions: int) -> Iterator[tuple[int, int]]:
    if dimensions < CODES_FROM_DIMENSIONS:
        return
    start = 0
    while rows - start >= SEGMENT_ROWS:
        end = start + SEGMENT_ROWS * 2 ** (((rows - start) // SEGMENT_ROWS).bit_length() - 1)
        yield start, end
        start = end


def _codes_name(start: int, end: int) -> str:
    return f"{start}-{end}.faiss"


def _load(path: Path, dtype: Any, count: int, mapped: NDArray[Any] | None) -> NDArray[Any]:
    """At least `count` items. An earlier mapping is kept while it is long enough: it is warm."""
    size = count * np.dtype(dtype).itemsize
    if path.stat().st_size < size:
        raise ValueError(f"{path} is cut short")
    if size < MAPPED_FROM_BYTES:
        return np.fromfile(path, dtype, count)
    if mapped is not None and len(mapped) >= count:
        return mapped
    return np.asarray(np.memmap(path, dtype, "r"))


class EmbeddedReader:
    def __init__(
        self, build: Path, state: State, dimensions: int, previous: "EmbeddedReader | None"
    ) -> None:
        rows = state["rows"]
        for name, size in state["codes"].items():
            if (build / name).stat().st_size != size:
                raise ValueError(f"{name} is cut short")
        keys, floats = previous._files if previous else (None, None)
        keys = _load(build / "ids", np.int64, rows, keys)
        floats = _load(build / "vectors", np.float32, rows * dimensions, floats)
        self._files: tuple[NDArray[Any], NDArray[Any]] = keys, floats
        self.position = position_in(state)
        self.ids: Ids = keys[:rows]
        self.matrix: Vectors = floats[: rows * dimensions].reshape(rows, dimensions)
        self._build = build
        self._segments = list(_segments(rows, dimensions))
        loaded = previous._codes.copy() if previous else {}
        self._codes: dict[str, Any] = {n: loaded[n] for n in loaded.keys() & state["codes"]}

    def top(self, vector: Vectors, selection: Selection, limit: int) -> Scored:
        return selection.top(partial(self._search, vector), len(self.ids), limit)

    def vectors(self, chunk_ids: Ids) -> Vectors:
        rows = np.searchsorted(self.ids[:-1], chunk_ids)
        if not np.array_equal(self.ids[rows], chunk_ids):
            raise IndexChanged
        return self.matrix.take(rows, axis=0)

    def _search(self, vector: Vectors, limit: int, within: Ids | None) -> Scored:
        if within is not None:
            rows = rows_of(self.ids, within)
            return best(self.ids[rows], self._cosines(rows, vector), limit)
        if not self._segments:
            return best(self.ids, self.matrix @ vector, limit)
        rows = np.concatenate(self._scan(partial(self._candidates, vector, limit)))
        tail = self._segments[-1][1]
        scores = np.concatenate([self._cosines(rows, vector), self.matrix[tail:] @ vector])
        return best(np.concatenate([self.ids[rows], self.ids[tail:]]), scores, limit)

    def _scan(self, candidates: Callable[[int, int], Rows]) -> list[Rows]:
        """The first segment is half of a store or more."""
        first, *others = self._segments
        of_first = aside.start(partial(candidates, *first), chunks=first[1])
        return [*(candidates(*segment) for segment in others), of_first()]

    def _cosines(self, rows: Rows, vector: Vectors) -> Vectors:
        # In blocks that stay in the processor's cache, however many rows there are.
        blocks = (rows[start : start + 256] for start in range(0, len(rows) or 1, 256))
        return np.concatenate([self.matrix.take(block, axis=0) @ vector for block in blocks])

    def _candidates(self, vector: Vectors, limit: int, start: int, end: int) -> Rows:
        name = _codes_name(start, end)
        if name not in self._codes:
            try:
                self._codes[name] = faiss().read_index(str(self._build / name))
            except RuntimeError as error:
                raise IndexChanged from error
        faiss()
        rescored = min(RESCORED_PER_ROOT * math.sqrt(len(self.ids)), MOST_RESCORED)
        share = rescored * (end - start) / len(self.ids)
        count = min(limit + 100 + int(share), end - start)
        rows = self._codes[name].search(vector[None], count)[1][0]
        # A zero vector is equally far from everything, and faiss may then name no row at all.
        return rows + start if rows[-1] >= 0 else np.union1d(rows[rows >= 0], range(count)) + start


class EmbeddedIndex(FolderIndex[EmbeddedReader]):
    name = "vectors"
    format = "1"

    def __init__(self, generation_id: str, dimensions: int) -> None:
        super().__init__(generation_id)
        self.dimensions = dimensions

    def read(self, build: Path, state: State, previous: EmbeddedReader | None) -> EmbeddedReader:
        return EmbeddedReader(build, state, self.dimensions, previous)

    def write(self, build: Path, state: State, delta: Delta) -> State:
        rows, removed, last_id = 0, 0, -1
        if not delta.rebuild:
            try:
                ids = self.read(build, state, None).ids
            except (OSError, ValueError) as error:
                raise IndexChanged from error
            rows, last_id = len(ids), ids[-1] if len(ids) else -1
            removed = state["removed"] + len(rows_of(ids, np.array(delta.removed, np.int64)))
            if removed > max(rows // 2, SPARE_REMOVED_ROWS):
                raise IndexChanged
        if delta.rebuild or delta.added:
            rows = self._append(build, rows, last_id, delta)
        return {"rows": rows, "removed": removed, "codes": self._encode(build, rows, state)}

    def _append(self, build: Path, rows: int, last_id: int, delta: Delta) -> int:
        mode = "wb" if delta.rebuild else "r+b"
        with (build / "ids").open(mode) as keys, (build / "vectors").open(mode) as floats:
            keys.seek(rows * 8)
            floats.seek(rows * self.dimensions * 4)
            for ids, vectors in delta.vectors():
                new = ids > last_id
                keys.write(ids[new].data)
                floats.write(vectors[new].data)
                rows += int(new.sum())
            for file in (keys, floats):
                file.flush()
                # Sparse room to grow into, so that readers keep their mappings.
                room = 1 << file.tell().bit_length()
                if file.tell() >= MAPPED_FROM_BYTES and room > os.fstat(file.fileno()).st_size:
                    file.truncate(room)
                os.fsync(file.fileno())
        return rows

    def _encode(self, build: Path, rows: int, state: State) -> dict[str, int]:
        """Write the segments that are new, and return every segment's size in bytes."""
        known = state.get("codes", {})
        sizes = {}
        for start, end in _segments(rows, self.dimensions):
            name = _codes_name(start, end)
            if name not in known:
                floats = _load(build / "vectors", np.float32, rows * self.dimensions, None)
                matrix = floats[start * self.dimensions : end * self.dimensions]
                _write_codes(build / name, matrix.reshape(-1, self.dimensions))
            sizes[name] = (build / name).stat().st_size
        # Those of the present state stay for its readers, until the next write.
        for path in build.glob("*.faiss"):
            if path.name not in sizes and path.name not in known:
                path.unlink()
        return sizes


def _write_codes(path: Path, matrix: Vectors) -> None:
    with path.open("wb") as file:
        file.write(encode(matrix, ONE_BIT))
        file.flush()
        os.fsync(file.fileno())
