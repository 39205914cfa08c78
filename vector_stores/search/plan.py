"""Turns search options into what is done in each store, or into the error that says why not."""

from dataclasses import dataclass

from agentic.config import config
from agentic.core.schemas import invalid, param_path
from vector_stores.embedding import embedder_for
from vector_stores.search import filters, reranking, rewriting
from vector_stores.search.options import RankingOptions, SearchOptions
from vector_stores.search.targets import Target

DEFAULT_ALPHA = 0.5


@dataclass(frozen=True, slots=True)
class Plan:
    limit: int
    threshold: float
    filter: filters.Filter | None
    alpha: float | None  # the semantic share; None leaves it to what the store has
    alpha_param: str  # the parameter that needs embeddings, if one does
    rerank: bool = False  # then `limit` counts candidates, and the threshold comes later

    def alpha_for(self, target: Target) -> float:
        if target.identity is None:
            if self.alpha_param:
                raise invalid(
                    self.alpha_param,
                    f"store {target.store_id} has no embeddings, so only keyword search works. "
                    "Set file_search.embedding_model and run `agentic reingest` on it",
                )
            return 0.0
        alpha = DEFAULT_ALPHA if self.alpha is None else self.alpha
        if alpha:
            embedder_for(target.identity)  # refuses a model that the settings no longer reach
        return alpha


def make_plan(options: SearchOptions, at: str) -> Plan:
    ranking = options.ranking_options or _DEFAULT_RANKING
    if options.rewrite_query and not rewriting.available():
        reason = "rewriting needs the settings model.base_url and model.default"
        raise invalid(param_path(["rewrite_query"], at), reason)
    if ranking.ranker == "neural" and not reranking.available():
        reason = "no reranker is configured: set file_search.rerank_base_url"
        raise invalid(param_path(["ranking_options", "ranker"], at), reason)
    tree = None
    if options.filters is not None:
        tree = filters.parse(options.filters, param_path(["filters"], at))
    alpha, param = _alpha(options, ranking, at)
    limit, threshold = options.max_num_results, ranking.score_threshold or 0.0
    if rerank := reranking.available() and ranking.ranker not in ("none", "weighted"):
        limit, threshold = max(limit, config().file_search.rerank_candidates), 0.0
    return Plan(limit, threshold, tree, alpha, param, rerank)


def _alpha(options: SearchOptions, ranking: RankingOptions, at: str) -> tuple[float | None, str]:
    mode = options.search_mode
    if weights := ranking.hybrid_search:
        name = "hybrid_search"
        alpha = weights.embedding_weight / (weights.embedding_weight + weights.text_weight)
    elif ranking.alpha is not None:
        name, alpha = "alpha", ranking.alpha
    elif mode is None:
        return None, ""
    elif mode == "keyword":
        return 0.0, ""
    else:
        return DEFAULT_ALPHA if mode == "hybrid" else 1.0, param_path(["search_mode"], at)
    param = param_path(["ranking_options", name], at)
    if mode not in (None, "hybrid"):
        raise invalid(param, f"weights are for hybrid search, but search_mode is '{mode}'")
    if weights and ranking.alpha is not None:
        raise invalid(param, "give either hybrid_search or alpha")
    return alpha, param


_DEFAULT_RANKING = RankingOptions.model_construct()
