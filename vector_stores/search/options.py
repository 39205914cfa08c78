"""How to search: the part of a request that the search route and the file_search tool share."""

from typing import Any, Literal

from pydantic import Field, model_validator

from agentic.core.schemas import Schema

MAX_QUERIES = 64
MAX_QUERY_CHARS = 8192


class HybridWeights(Schema):
    embedding_weight: float = Field(ge=0, le=1e12)
    text_weight: float = Field(ge=0, le=1e12)

    @model_validator(mode="after")
    def _not_both_zero(self) -> "HybridWeights":
        if not self.embedding_weight + self.text_weight:
            raise ValueError("at least one weight must be above 0")
        return self


class RankingOptions(Schema):
    ranker: Literal["auto", "none", "default-2024-11-15", "weighted", "neural"] | None = None
    score_threshold: float | None = Field(default=None, ge=0, le=1)
    alpha: float | None = Field(default=None, ge=0, le=1)
    hybrid_search: HybridWeights | None = None


class SearchOptions(Schema):
    max_num_results: int = Field(default=10, ge=1, le=50)
    filters: dict[str, Any] | None = None  # see vector_stores.search.filters
    ranking_options: RankingOptions | None = None
    search_mode: Literal["keyword", "semantic", "vector", "hybrid"] | None = None
    rewrite_query: bool = False
    neighbors: int = Field(default=0, ge=0, le=5)  # chunks to add on each side of a hit
