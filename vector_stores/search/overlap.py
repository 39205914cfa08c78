"""Chunks overlap, so a good passage tends to be found twice. The second find scores lower."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from vector_stores.search.results import Hit

# A hit loses this part of its score for the share of its text that better hits already hold.
# Dropping it would lose more answers than it gains: they often lie in its other half.
DISCOUNT = 0.5
_SLIGHT = 0.2


def contenders(chunk_ids: Sequence[int], limit: int) -> int:
    """How many of these chunks, which are best first, could be among the best `limit`."""
    beside: set[int] = set()
    for count, chunk_id in enumerate(chunk_ids, 1):
        limit -= chunk_id not in beside
        if not limit:
            return count
        beside.update((chunk_id - 1, chunk_id + 1))
    return len(chunk_ids)


def best(hits: Iterable[Hit], limit: int, threshold: float) -> list[Hit]:
    """Best first. A score depends only on better hits, so the limit changes none."""
    ordered = sorted(hits, key=attrgetter("score"), reverse=True)
    shown: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for hit in ordered:
        start, end = hit.start_char, hit.end_char
        if start is None or end is None or start >= end:
            continue
        spans = shown.setdefault((hit.store_id, hit.file_id), [])
        share = sum(max(min(end, b) - max(start, a), 0) for a, b in spans) / (end - start)
        if share < _SLIGHT:
            spans.append((start, end))
        else:
            hit.score = round(hit.score * (1 - DISCOUNT * min(share, 1)), 6)
    ordered.sort(key=attrgetter("score"), reverse=True)
    return [hit for hit in ordered[:limit] if hit.score >= threshold]
