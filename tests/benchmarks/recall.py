"""How much of what exact search finds a server's vector search finds too."""

import statistics

from tests.benchmarks import calls
from tests.benchmarks.results import Figure
from tests.benchmarks.timing import drive

OPENING = 400  # characters: several sentences, which no other file has in the same order


def found(nearest, hits):
    """For each of the nearest texts that counts, whether it is among the hits.

    A server may rank a chunk lower because it repeats half of a better one, which is no fault of
    its index; and it may embed a chunk together with its heading.
    """
    return [
        any(hit.strip() in text for hit in hits)
        for rank, text in enumerate(nearest)
        if not any(text[:OPENING] in near or near[:OPENING] in text for near in nearest[:rank])
    ]


def measure(bench, store, size):
    query = bench.queries.stream("recall")
    queries = [query() for _ in range(bench.sizes.recall_queries)]
    with bench.models.connect() as models:
        nearest = dict(zip(queries, models.post("/exact", queries=queries), strict=True))

    def work(api, query):
        hits = calls.search(api, store, query, "vector")
        return found(nearest[query], [hit["content"][0]["text"] for hit in hits])

    sample = drive(bench.server, work, queries, seconds=bench.sizes.small_cap)
    share = statistics.fmean(outcome for outcomes in sample.results for outcome in outcomes)
    return Figure(
        f"Vector recall@10 at {size}, not counting overlaps of nearer chunks", share, at_least=0.98
    )
