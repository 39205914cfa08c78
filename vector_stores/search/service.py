"""The one search function, behind the search route, the file_search tool and the console."""

from collections.abc import Sequence

from agentic.core.access import Caller
from vector_stores.search.options import SearchOptions
from vector_stores.search.results import Results


def check(
    *, caller: Caller, store_ids: Sequence[str], options: SearchOptions, at: str = ""
) -> None:
    """Raise the ApiError that `search` would for these stores and options, without searching.

    `at` is the path of the options in the request, such as `tools[0]`.
    """
    raise NotImplementedError


def search(
    *,
    caller: Caller,
    store_ids: Sequence[str],
    queries: Sequence[str],
    options: SearchOptions,
    at: str = "",
) -> Results:
    """The best hits over all stores and queries, for up to 64 store-query pairs."""
    raise NotImplementedError
