"""What the commands that search a store have in common."""

from typing import Any

from django.core.management.base import CommandParser

from agentic.core.access import Caller
from agentic.core.commands import ServiceCommand, printable
from vector_stores.models import VectorStore
from vector_stores.search import reranking
from vector_stores.search.options import SearchOptions
from vector_stores.search.results import Results
from vector_stores.search.service import search
from vector_stores.services import find_store

MODES = ("keyword", "semantic", "hybrid", "reranked")


def modes_of(store: VectorStore) -> list[str]:
    """Those that work for it. The last is what the API does by default."""
    modes = ["keyword", "semantic", "hybrid"] if store.generation.identity else ["keyword"]
    return [*modes, "reranked"] if reranking.available() else modes


def search_options(mode: str, options: dict[str, Any], **fields: Any) -> SearchOptions:
    ranking = {"ranker": "neural" if mode == "reranked" else "none"}
    if mode in ("hybrid", "reranked"):
        ranking["alpha"] = options["alpha"]
    ranking["score_threshold"] = options["threshold"]
    return SearchOptions.parse(
        {
            "search_mode": None if mode == "reranked" else mode,
            "ranking_options": ranking,
            "rewrite_query": options["rewrite"],
            **fields,
        }
    )


def search_in(store: VectorStore, query: str, options: SearchOptions) -> Results:
    caller = Caller(store.project_id)
    return search(caller=caller, store_ids=[store.pk], queries=[query], options=options)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


class SearchingCommand(ServiceCommand):
    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("store", metavar="STORE", help="a store's ID or name")
        parser.add_argument("--project", help="the project in which to look for that name")
        parser.add_argument("--alpha", type=float, help="hybrid search's semantic share, 0 to 1")
        parser.add_argument("--threshold", type=float, help="the lowest score to keep, 0 to 1")
        parser.add_argument("--rewrite", action="store_true", help="have the model rewrite queries")
        super().add_arguments(parser)

    def run(self, **options: Any) -> None:
        self.run_on(find_store(options["store"], project=options["project"]), options)

    def run_on(self, store: VectorStore, options: dict[str, Any]) -> None:
        raise NotImplementedError
