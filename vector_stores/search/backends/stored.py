"""Exact search of the vectors that the database keeps with the chunks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import orjson

from agentic.core import db
from vector_stores.embedding import Vectors
from vector_stores.models import ORDINAL_BITS
from vector_stores.search.derived import BLOCK_CHUNKS, IndexChanged
from vector_stores.search.selection import Ids

Found = dict[int, bytes]  # chunk -> its vector, in the database's form

select_binary = partial(db.select, binary=True)  # as text, vectors cost twice as much

_CHUNKS = "SELECT id, embedding FROM vector_stores_chunk WHERE id"


def chunk_ids(generation_id: str, *, after_version: int = 0, after_key: int = 0) -> Ids:
    """Ascending, of the publications that are staged or live."""
    first = after_key >> ORDINAL_BITS
    rows = db.select(
        "SELECT id, chunk_count FROM vector_stores_publication "
        "WHERE generation_id = %s AND attachment_id IS NOT NULL AND id >= %s "
        # A key's version, because there is an index for that.
        "AND version >= "
        "COALESCE((SELECT version FROM vector_stores_publication WHERE id = %s), %s)",
        [generation_id, first, first, after_version + 1],
    )
    publications, counts = np.array(sorted(rows), np.int64).reshape(-1, 2).T
    ids = np.repeat((publications << ORDINAL_BITS) - np.cumsum(counts) + counts, counts)
    ids += np.arange(len(ids))
    return ids[ids > after_key]


def nearest(vector: Vectors, ids: Ids, limit: int) -> Found:
    """The best `limit` of these chunks."""
    found: Found = {}
    for start in range(0, len(ids), BLOCK_CHUNKS):
        block = ids[start : start + BLOCK_CHUNKS]
        if db.on_postgresql():
            found.update(
                select_binary(
                    f"{_CHUNKS} = ANY(%s::int8[]) ORDER BY embedding <#> %s::vector, id LIMIT %s",
                    [_array(block), _json(vector), limit],
                )
            )
        else:
            found.update(fetch(block))
        if len(found) > limit:
            keys = list(found)
            order = np.lexsort((np.array(keys), -(matrix(found, keys, len(vector)) @ vector)))
            found = {keys[n]: found[keys[n]] for n in order[:limit]}
    return found


def fetch(ids: Ids) -> Found:
    if db.on_postgresql():
        return dict(select_binary(f"{_CHUNKS} = ANY(%s::int8[])", [_array(ids)]))
    return dict(db.select(f"{_CHUNKS} IN (SELECT value FROM json_each(%s))", [_json(ids)]))


def matrix(found: Found, ids: Sequence[int], dimensions: int) -> Vectors:
    try:
        content = b"".join([found[pk] for pk in ids])
    except KeyError:
        raise IndexChanged from None  # purged meanwhile
    if db.on_postgresql():  # each vector follows a header of four bytes
        return np.frombuffer(content, ">f4").reshape(-1, dimensions + 1)[:, 1:].astype(np.float32)
    return np.frombuffer(content, "<f4").reshape(-1, dimensions)


def _json(values: Ids | Vectors) -> str:
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _array(ids: Ids) -> str:
    return f"{{{_json(ids)[1:-1]}}}"
