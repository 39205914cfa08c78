"""Merges hits on our scale with those of a server that scores some other way.

OGX's scores are 1/distance in one mode and near 0.03 in another, so they order its own hits and
say nothing beside ours. Each side therefore keeps its order, and at each step the next place goes
to the side whose hit holds more of a query's words, discounted by how far down that side it is.
"""

from collections import Counter
from collections.abc import Sequence

from vector_stores.search import analysis
from vector_stores.search.keyword import idf
from vector_stores.search.results import Hit

# What a hit is worth with none of the words, since it may match by meaning alone.
BASE_MERIT = 0.25
HALVED_AT_RANK = 8


def merge(
    ours: list[Hit], theirs: list[Hit], queries: Sequence[str], limit: int, threshold: float = 0.0
) -> list[Hit]:
    """Both lists are best first. Our scores stay; theirs are fitted in between."""
    if not theirs:
        return ours
    _bound(theirs, threshold)
    if not ours:
        return theirs
    shares = _shares_of_query([*ours, *theirs], queries)
    sides = [_merits(ours, shares[: len(ours)]), _merits(theirs, shares[len(ours) :])]
    merged: list[Hit] = []
    while len(merged) < limit and (open_sides := [side for side in sides if side]):
        merged.append(max(open_sides, key=lambda side: side[0][0]).pop(0)[1])
    for best in (ours[0], theirs[0]):
        if limit > 1 and not any(hit is best for hit in merged):
            merged[-1] = best
    _fit_scores(merged)
    return merged


def _bound(hits: list[Hit], threshold: float) -> None:
    """Bring scores into threshold..1 without changing their order."""
    unbounded = any(hit.score > 1 for hit in hits)
    for hit in hits:
        score = max(hit.score, 0.0)
        hit.score = threshold + (1 - threshold) * score / (1 + score) if unbounded else score


def _merits(hits: list[Hit], shares: list[float]) -> list[tuple[float, Hit]]:
    """A hit stands for those behind it too, or one weak hit would hold back a strong one."""
    merits = [(BASE_MERIT + s) / (1 + rank / HALVED_AT_RANK) for rank, s in enumerate(shares)]
    return [(max(merits[rank : rank + 2]), hit) for rank, hit in enumerate(hits)]


def _shares_of_query(hits: list[Hit], queries: Sequence[str]) -> list[float]:
    """How much of its best query each hit holds; words that few hits have count for more."""
    texts = (f"{hit.filename}\n{hit.heading}\n{hit.context}\n{hit.text}" for hit in hits)
    held = [set(analysis.document_terms(text).split()) for text in texts]
    shares = [0.0] * len(hits)
    for terms in filter(None, map(analysis.query_terms, queries)):
        counts = Counter(term for found in held for term in found & terms.keys())
        weights = {term: weight * idf(counts[term], len(hits)) for term, weight in terms.items()}
        whole = sum(weights.values())
        for n, found in enumerate(held):
            shares[n] = max(shares[n], sum(weights[t] for t in found & terms.keys()) / whole)
    return shares


def _fit_scores(merged: list[Hit]) -> None:
    floor = 0.0
    for hit in reversed(merged):
        floor = hit.score = hit.score if hit.own_scale else max(hit.score, floor)
    ceiling = 1.0
    for hit in merged:
        ceiling = hit.score = hit.score if hit.own_scale else min(hit.score, ceiling)
