"""The one search function, behind the search route, the file_search tool and the console."""

from collections.abc import Sequence
from functools import partial

from agentic.core import tallies
from agentic.core.access import Caller
from agentic.core.errors import not_found
from agentic.core.schemas import invalid, param_path
from vector_stores import activity
from vector_stores.attachments import refuse_expired
from vector_stores.search import fanout, finishing, local, rewriting, targets
from vector_stores.search.options import MAX_QUERY_CHARS, SearchOptions
from vector_stores.search.plan import Plan, make_plan
from vector_stores.search.results import Results


def check(
    *, caller: Caller, store_ids: Sequence[str], options: SearchOptions, at: str = ""
) -> None:
    """Raise the ApiError that `search` would for these stores and options, without searching.

    `at` is the path of the options in the request, such as `tools[0]`.
    """
    _resolve(caller, store_ids, make_plan(options, at), at)


def search(
    *,
    caller: Caller,
    store_ids: Sequence[str],
    queries: Sequence[str],
    options: SearchOptions,
    at: str = "",
) -> Results:
    """The best hits over all stores and queries, for up to 64 store-query pairs."""
    _check_queries(queries)
    tallies.add(tallies.SEARCHES)
    plan = make_plan(options, at)
    stores = _resolve(caller, store_ids, plan, at)
    searched = rewriting.expand(queries) if options.rewrite_query else list(queries)
    # At the cap, every store gets the first query before any gets the second.
    pairs = [(store, query) for query in dict.fromkeys(searched) for store in stores]
    asked: dict[targets.Target, list[str]] = {}
    for store, query in pairs[: fanout.MAX_PAIRS]:
        asked.setdefault(store, []).append(query)
    vectors = local.QueryVectors([query for _, query in pairs[: fanout.MAX_PAIRS]])
    tasks = [
        partial(local.search_store, store, some, vectors, plan) for store, some in asked.items()
    ]
    hits = finishing.finish(fanout.run(tasks, plan.limit), queries, plan, options)
    for store in asked:
        activity.touch(store.store_id, store.last_active_at)
    return Results(hits, searched, complete=len(pairs) <= fanout.MAX_PAIRS)


def _check_queries(queries: Sequence[str]) -> None:
    if not queries or not all(query.strip() for query in queries):
        raise invalid("query", "a query cannot be empty")
    if any(len(query) > MAX_QUERY_CHARS for query in queries):
        raise invalid("query", f"a query has at most {MAX_QUERY_CHARS:,} characters")


def _resolve(caller: Caller, store_ids: Sequence[str], plan: Plan, at: str) -> list[targets.Target]:
    found = targets.load(store_ids) if store_ids else {}
    for index, store_id in enumerate(store_ids):
        target = found.get(store_id)
        if target is None or not target.open_to(caller):
            param = param_path(["vector_store_ids", index], at) if at else None
            raise not_found("vector store", store_id, param=param)
        refuse_expired(store_id, target.expires_at)
        plan.alpha_for(target)
    return [found[store_id] for store_id in dict.fromkeys(store_ids)]
