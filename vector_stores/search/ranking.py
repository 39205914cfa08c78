"""Scores a store's chunks for one query. A score is absolute: no other hit changes it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vector_stores.embedding import Vectors
from vector_stores.search import analysis
from vector_stores.search.indexes import View
from vector_stores.search.keyword import idf
from vector_stores.search.selection import Ids

# Candidates from each index. Fixed, so that max_num_results changes neither scores nor order.
DEPTH = 50

Scores = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Ranked:
    """Candidates in any order, with their scores in 0..1 and the parts that made them."""

    ids: Ids
    scores: Scores
    parts: dict[str, Scores] = field(default_factory=dict)


class _Keywords:
    def __init__(self, view: View, query: str) -> None:
        self.reader = view.keyword()
        terms = analysis.query_terms(query)
        frequencies = self.reader.frequencies(terms)
        weights = {t: w * idf(frequencies[t], self.reader.count) for t, w in terms.items()}
        self.query = self.reader.query(weights, frequencies)
        self._full_match = sum(weights.values()) or 1.0

    def normalise(self, bm25: Scores) -> Scores:
        return -np.expm1(-bm25 / self._full_match)


def rank(view: View, query: str, vector: Vectors | None, alpha: float) -> Ranked:
    """`alpha` is the semantic share: 0 is keyword search, which needs no vector; 1 is semantic."""
    if vector is None:
        keywords = _Keywords(view, query)
        found = keywords.reader.top(keywords.query, view.selection, DEPTH)
        scores = keywords.normalise(found.scores)
        return Ranked(found.ids, scores, {"keyword": scores})
    vectors = view.vectors()
    near = vectors.top(vector, view.selection, DEPTH)
    if alpha == 1:
        scores = near.scores.clip(0, 1)
        return Ranked(near.ids, scores, {"semantic": scores})
    keywords = _Keywords(view, query)
    matching = keywords.reader.top(keywords.query, view.selection, DEPTH)
    ids = np.union1d(near.ids, matching.ids)
    semantic = (vectors.vectors(ids) @ vector).clip(0, 1)
    keyword = keywords.normalise(keywords.reader.scores(keywords.query, ids))
    scores = (alpha * semantic + (1 - alpha) * keyword).astype(np.float32)
    return Ranked(ids, scores, {"keyword": keyword, "semantic": semantic})
