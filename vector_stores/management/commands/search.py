import shutil
import textwrap
from typing import Any

import orjson
from django.core.management.base import CommandError, CommandParser

from vector_stores import serializers
from vector_stores.management import searching
from vector_stores.management.searching import one_line
from vector_stores.models import VectorStore
from vector_stores.search.analysis import matching_spans
from vector_stores.search.results import Hit

EXCERPT_CHARS = 320


class Command(searching.SearchingCommand):
    help = "Search a store, and show the hits."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("query", metavar="QUERY", nargs="+")
        parser.add_argument("--mode", choices=searching.MODES, help="default: as the API")
        parser.add_argument("-n", "--limit", type=int, default=10, help="default: %(default)s")
        parser.add_argument("--filter", metavar="JSON", help="an attribute filter, as in the API")
        parser.add_argument("--neighbors", type=int, default=0, help="chunks to add on each side")
        parser.add_argument("--full", action="store_true", help="show each hit's whole text")

    def run_on(self, store: VectorStore, options: dict[str, Any]) -> None:
        try:
            filters = options["filter"] and orjson.loads(options["filter"])
        except orjson.JSONDecodeError as error:
            raise CommandError(f"--filter is not JSON: {error}") from None
        query = " ".join(options["query"]).encode(errors="replace").decode()
        chosen = searching.search_options(
            options["mode"] or searching.modes_of(store)[-1],
            options,
            max_num_results=options["limit"],
            filters=filters,
            neighbors=options["neighbors"],
        )
        results = searching.search_in(store, query, chosen)
        if options["json"]:
            self.stdout.write(orjson.dumps(serializers.search_page(results)).decode())
            return
        for rewritten in results.queries[1:]:
            self.stdout.write(f"Also searched: {one_line(rewritten)}")
        for place, hit in enumerate(results.hits, 1):
            whole = options["full"] or options["neighbors"]
            self._show(place, hit, one_line(hit.text) if whole else _excerpt(hit.text, query))
        if not results.hits:
            self.stdout.write("No hits.")

    def _show(self, place: int, hit: Hit, text: str) -> None:
        pages = "-".join(map(str, dict.fromkeys(filter(None, (hit.page_start, hit.page_end)))))
        source = ", ".join(filter(None, (hit.filename, pages and f"page {pages}", hit.heading)))
        self.stdout.write(self.style.MIGRATE_LABEL(f"{place}. {hit.score:.3f}  {one_line(source)}"))
        width = min(shutil.get_terminal_size().columns, 100)
        for paragraph in filter(None, (one_line(hit.context), text)):
            self.stdout.write(textwrap.indent(textwrap.fill(paragraph, max(width - 3, 20)), "   "))
        self.stdout.write("")


def _excerpt(text: str, query: str) -> str:
    """The stretch with the most different words of the query."""
    text = one_line(text)
    if len(text) <= EXCERPT_CHARS:
        return text
    spans = matching_spans(text, query)

    def variety(start: int) -> int:
        return len({text[a:b].lower() for a, b in spans if 0 <= a - start < EXCERPT_CHARS - 80})

    first = max((start for start, _ in spans), key=variety, default=0)
    start = text.find(" ", first - 60, first) + 1 or first if first > 60 else 0
    end = start + EXCERPT_CHARS
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
