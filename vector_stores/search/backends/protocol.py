from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Space(NamedTuple):
    """One store's vectors. There may be thousands of spaces, most of them small."""

    name: str  # at most 40 letters, digits and underscores
    dimensions: int


class BackendError(Exception):
    """Its message is shown to callers. Of any other exception, only the class is."""


class VectorBackend(Protocol):
    """Made once in each process, without arguments, and called from many threads.

    A write is durable and seen by every reader when it returns, and may be repeated. A space that
    was never written to is empty. Chunk IDs and groups are 64-bit, and unique within a space only.
    """

    shared: bool  # whether all machines see the same data, or each keeps its own

    def add(
        self, space: Space, ids: Sequence[int], groups: Sequence[int], vectors: NDArray[np.float32]
    ) -> None:
        """Add or replace chunks. A group is a file. Each vector has length 1, or is all zeros."""

    def remove(self, space: Space, groups: Sequence[int]) -> None:
        """Delete the chunks of these groups, if there are any."""

    def search(
        self, space: Space, vector: NDArray[np.float32], limit: int, groups: Sequence[int] | None
    ) -> Sequence[int]:
        """The IDs with the highest inner product, best first; only of `groups` if given."""

    def drop(self, space: Space) -> None:
        """Delete the space's chunks and its mark."""

    def read_mark(self, space: Space) -> str | None: ...

    def write_mark(self, space: Space, mark: str) -> None:
        """Keep up to 64 ASCII characters where they are lost if the vectors are."""
