"""The one search function, behind the search route, the file_search tool and the console."""

from collections.abc import Sequence
from functools import partial

from agentic.core import tallies
from agentic.core.access import Caller
from agentic.core.errors import not_found
from agentic.core.schemas import invalid, param_path
from vector_stores import activity
from vector_stores.attachments import refuse_expired
from vector_stores.search import fanout, finishing, local, merging, rewriting, targets
from vector_stores.search.options import MAX_QUERY_CHARS, SearchOptions
from vector_stores.search.plan import Plan, make_plan
from vector_stores.search.remote import RemoteCall
from vector_stores.search.results import Results

Store = targets.Target | str  # one of ours, or the ID of a remote one


def check(
    *,
    caller: Caller,
    store_ids: Sequence[str],
    options: SearchOptions,
    at: str = "",
    remote: bool = False,
) -> list[str]:
    """Raise the ApiError that `search` would, without searching. Returns the local stores' IDs."""
    plan = make_plan(options, at)
    callout = RemoteCall(caller, options, plan, at) if remote else None
    stores = _resolve(caller, store_ids, plan, at, callout)
    return [store.store_id for store in stores if isinstance(store, targets.Target)]


def search(
    *,
    caller: Caller,
    store_ids: Sequence[str],
    queries: Sequence[str],
    options: SearchOptions,
    at: str = "",
    remote: bool = False,
) -> Results:
    """The best hits over all stores and queries, for up to 64 store-query pairs.

    `at` is the path of the options in the request, such as `tools[0]`. With `remote`, IDs that
    are not ours go to the remote server. The search route leaves it off, so that two servers that
    name each other cannot pass a search back and forth.
    """
    _check_queries(queries)
    tallies.add(tallies.SEARCHES)
    plan = make_plan(options, at)
    callout = RemoteCall(caller, options, plan, at) if remote else None
    stores = _resolve(caller, store_ids, plan, at, callout)
    searched = rewriting.expand(queries) if options.rewrite_query else list(queries)
    # At the cap, every store gets the first query before any gets the second.
    pairs = [(store, query) for query in dict.fromkeys(searched) for store in stores]
    ours, theirs = fanout.run(_tasks(pairs[: fanout.MAX_PAIRS], plan, callout), plan.limit)
    hits = merging.merge(ours, theirs, searched, plan.limit, plan.threshold)
    hits = finishing.finish(hits, queries, plan, options)
    for store in stores:
        if isinstance(store, targets.Target) and not caller.onlooker:
            activity.touch(store.store_id, store.last_active_at)
    complete = len(pairs) <= fanout.MAX_PAIRS and not (callout and callout.lost)
    return Results(hits, searched, complete)


def _tasks(
    pairs: list[tuple[Store, str]], plan: Plan, callout: RemoteCall | None
) -> list[fanout.Task]:
    """One for each remote pair, and then one for each local store with all of its queries."""
    tasks: list[fanout.Task] = []
    asked: dict[targets.Target, list[str]] = {}
    for store, query in pairs:
        if isinstance(store, targets.Target):
            asked.setdefault(store, []).append(query)
        elif callout:
            tasks.append(partial(callout.search, store, query))
    if callout:
        callout.start()
    vectors = local.QueryVectors([query for queries in asked.values() for query in queries])
    return tasks + [partial(local.search_store, *work, vectors, plan) for work in asked.items()]


def _check_queries(queries: Sequence[str]) -> None:
    if not queries or not all(query.strip() for query in queries):
        raise invalid("query", "a query cannot be empty")
    if any(len(query) > MAX_QUERY_CHARS for query in queries):
        raise invalid("query", f"a query has at most {MAX_QUERY_CHARS:,} characters")


def _resolve(
    caller: Caller, store_ids: Sequence[str], plan: Plan, at: str, callout: RemoteCall | None
) -> list[Store]:
    found = targets.load(store_ids) if store_ids else {}
    stores: dict[str, Store] = {}
    for index, store_id in enumerate(store_ids):
        target = found.get(store_id)
        param = param_path(["vector_store_ids", index], at) if at else None
        if target is None and callout and callout.takes(store_id, param or "vector_store_ids"):
            stores[store_id] = store_id
            continue
        # Another project's ID ends here, so it is never sent out.
        if target is None or not target.open_to(caller):
            raise not_found("vector store", store_id, param=param)
        refuse_expired(store_id, target.expires_at)
        plan.alpha_for(target)
        stores[store_id] = target
    return list(stores.values())
