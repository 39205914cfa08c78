"""Widens hits by the chunks before and after them. A hit stays one exact slice of its file."""

from collections.abc import Sequence

from vector_stores.models import Chunk
from vector_stores.search.hits import private_id
from vector_stores.search.results import Hit


def widen(hits: Sequence[Hit], count: int) -> None:
    steps = range(1, count + 1)
    keys = [private_id(hit.chunk_id or "") for hit in hits]
    # A file's chunks are one range of keys, and the keys on either side of it are never used.
    wanted = {key + sign * step for key in keys for step in steps for sign in (-1, 1)}
    chunks = Chunk.objects.defer("embedding").in_bulk(wanted)
    for hit, key in zip(hits, keys, strict=True):
        for step in steps:
            if before := chunks.get(key - step):
                _prepend(hit, before)
            if after := chunks.get(key + step):
                _append(hit, after)


def _prepend(hit: Hit, chunk: Chunk) -> None:
    if hit.start_char is not None and chunk.start_char < hit.start_char <= chunk.end_char:
        hit.text = chunk.text[: hit.start_char - chunk.start_char] + hit.text
        hit.start_char, hit.page_start = chunk.start_char, chunk.page_start


def _append(hit: Hit, chunk: Chunk) -> None:
    if hit.end_char is not None and chunk.start_char <= hit.end_char < chunk.end_char:
        hit.text += chunk.text[hit.end_char - chunk.start_char :]
        hit.end_char, hit.page_end = chunk.end_char, chunk.page_end
