"""What happens to the best hits of all stores and queries together."""

from collections.abc import Sequence

from vector_stores.search import neighbors, overlap, reranking
from vector_stores.search.options import SearchOptions
from vector_stores.search.plan import Plan
from vector_stores.search.results import Hit


def finish(
    hits: list[Hit], queries: Sequence[str], plan: Plan, options: SearchOptions
) -> list[Hit]:
    if plan.rerank:
        reranking.rerank(hits, queries)
        threshold = (options.ranking_options and options.ranking_options.score_threshold) or 0.0
        hits = overlap.best(hits, options.max_num_results, threshold)
    if options.neighbors:
        neighbors.widen(hits, options.neighbors)
    return hits
