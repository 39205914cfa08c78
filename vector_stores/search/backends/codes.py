"""Quantised vectors: a small fraction of the size, and good enough to pick candidates by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vector_stores.embedding import Vectors
from vector_stores.models import ORDINAL_BITS
from vector_stores.search.selection import Ids

Rows = NDArray[np.intp]

ONE_BIT = "HR,RaBitQfs"  # the rotation spreads a vector over all dimensions, which sign bits need


def faiss() -> Any:
    import faiss

    faiss.omp_set_num_threads(1)  # for the calling thread; requests are the unit of parallelism
    return faiss


def encode(matrix: Vectors, kind: str) -> memoryview:
    """A serialised faiss index."""
    index = faiss().index_factory(matrix.shape[1], kind, faiss().METRIC_INNER_PRODUCT)
    index.train(np.ascontiguousarray(matrix[:: max(len(matrix) // 4096, 1)]))
    for start in range(0, len(matrix), 32768):
        index.add(matrix[start : start + 32768])
    return memoryview(faiss().serialize_index(index))


def rows_of(ids: Ids, publication_ids: Ids) -> Rows:
    """Where the chunks of these publications are among ascending `ids`."""
    starts = np.searchsorted(ids, publication_ids << ORDINAL_BITS)
    counts = np.searchsorted(ids, (publication_ids + 1) << ORDINAL_BITS) - starts
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
