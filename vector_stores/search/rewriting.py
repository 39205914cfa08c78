"""Has the chat model put a query in the words that documents would use."""

import re
from collections.abc import Sequence

from agentic.config import config
from agentic.core import db
from vector_stores import chat
from vector_stores.lanes import Lanes
from vector_stores.search.options import MAX_QUERIES

MAX_REWRITES = 3
MAX_REWRITE_CHARS = 500
TIMEOUT_SECONDS = 60

_PROMPT = """Write up to three short search queries that would find documents to answer the \
request below. Keep its language, and every name, number and code. Spell out abbreviations, mend \
typing errors and try other words for the same thing. Reply with the queries alone, \
one on each line.

Request: {query}"""
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}[.)])\s+")

_lanes = Lanes(32, "rewrite")


def available() -> bool:
    settings = config().model
    return bool(settings.base_url and settings.default)


def expand(queries: Sequence[str]) -> list[str]:
    """The queries as they were given, and then their rewritten forms."""
    db.release_connection()
    found = list(queries)
    seen = {query.strip().casefold() for query in queries}
    for rewrites in _lanes.map(_rewrite, dict.fromkeys(queries)):
        for rewrite in rewrites:
            if rewrite.casefold() not in seen and len(found) < MAX_QUERIES:
                seen.add(rewrite.casefold())
                found.append(rewrite)
    return found


def _rewrite(query: str) -> list[str]:
    model = config().model.default or ""
    answer = chat.ask(model, _PROMPT.format(query=query), timeout=TIMEOUT_SECONDS)
    lines = (_BULLET.sub("", line.strip()) for line in answer.splitlines())
    bare = (line.strip("\"'`*“”[], ") for line in lines if not line.startswith("```"))
    # A line that ends in a colon introduces the list.
    usable = [line[:MAX_REWRITE_CHARS] for line in bare if line and not line.endswith(":")]
    return usable[:MAX_REWRITES]
