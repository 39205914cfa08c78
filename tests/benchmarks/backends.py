"""Each vector backend's recall and cost, on real vectors: python -m tests.benchmarks.backends

PostgreSQL is TEST_DATABASE_URL's and Milvus is TEST_MILVUS_URI. What is timed is the vector half of
a hybrid search, in process: the best 50, and the vectors of 50 keyword candidates.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from agentic.cli import THREAD_VARIABLES
from tests.benchmarks import corpus
from tests.support.process import Install, fresh_database

MODEL = "Xenova/all-MiniLM-L6-v2"
FILTERS = {"all": None, "50%": "half", "0.1%": "rare"}
BATCH = 5000
FILE_CHUNKS = 10


def real_vectors(path):
    """The shared sets' sentences and questions, embedded once."""
    if not path.exists():
        from vector_stores.embedding import Identity, embedder_for

        model = embedder_for(Identity("", f"local:{MODEL}"))
        question = corpus.Queries(0).stream("backends")
        queries = model.embed_queries([question() for _ in range(200)])
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, documents=model.embed_documents(corpus.sentences()), queries=queries)
    with np.load(path) as saved:
        return saved["documents"], saved["queries"]


def stretched(real, start, count):
    """Rows of `real`; past its end, blends of three rows, as a chunk blends its sentences."""
    from vector_stores.embedding.base import unit

    random = np.random.default_rng(start)
    first, other = random.integers(len(real), size=(2, count))
    near = (first + random.integers(1, 12, count)) % len(real)
    rows = unit(real[first] + 0.7 * real[near] + 0.5 * real[other])
    known = real[start : start + count]
    rows[: len(known)] = known
    return rows


def fill(sample, real, start, end):
    for at in range(start, end, BATCH):
        rows = stretched(real, at, min(BATCH, end - at))
        rows = np.random.default_rng(at).permutation(rows)
        rare, half, rest = np.split(rows, [len(rows) // 1000, len(rows) // 2])
        for tag, part in {"rare": rare, "half": half, "": rest}.items():
            if len(part):
                sample.add(np.array_split(part, -(-len(part) // FILE_CHUNKS)), tag)
    sample.settle()


def milliseconds(sample, queries, tag):
    times, others = [], sample.search(-queries[0], tag, 50).ids
    for query in queries:
        began = time.perf_counter()
        view = sample.view(tag)
        reader = view.vectors()
        near = reader.top(query, view.selection, 50)
        reader.vectors(np.union1d(near.ids, others))
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def measure(options):
    import django

    django.setup()
    from agentic.core import startup
    from vector_stores.search.backends.contract.sample import Sample

    startup.migrate()
    real, queries = real_vectors(options.vectors)
    queries = queries[np.linspace(0, len(queries) - 1, options.queries, dtype=int)]
    sample, filled = Sample(), 0
    for size in sorted(options.chunks):
        began = time.perf_counter()
        fill(sample, real, filled, size)
        rate, filled = (size - filled) / (time.perf_counter() - began), size
        cells = [
            f"{sample.recall(queries, tag):.3f}, {milliseconds(sample, queries, tag):.1f} ms"
            for tag in FILTERS.values()
        ]
        row = [options.inside, f"{size:,}", f"{min(len(real) / size, 1):.0%}", f"{rate:,.0f}"]
        print("|", " | ".join(row + cells), "|", flush=True)
    sample.index().drop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backends", nargs="+", default=["embedded", "pgvector", "sqlite-vec", "milvus"])
    add("--chunks", nargs="+", type=int, default=[10_000, 100_000], help="each 1,000 or more")
    add("--queries", type=int, default=100)
    cache = Path("~/.cache/agentic-benchmarks/minilm.npz").expanduser()
    add("--vectors", type=Path, default=cache, help="of `documents` and `queries`; made if missing")
    add("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return measure(options)
    heads = ["Backend", "Chunks", "Unblended", "Stored/s", *(f"Recall@10, {f}" for f in FILTERS)]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
    for name in options.backends:
        needed = {"pgvector": "TEST_DATABASE_URL", "milvus": "TEST_MILVUS_URI"}.get(name)
        if needed and not os.environ.get(needed):
            print(f"{name} needs {needed}", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as home, fresh_database() as url:
            env = Install(home).environment(
                database_url=url if needed else None,
                file_search_vector_backend=name,
                file_search_milvus_uri=os.environ.get("TEST_MILVUS_URI"),
            )
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside", name]
            env["DJANGO_SETTINGS_MODULE"] = "agentic.settings"
            env |= dict.fromkeys(THREAD_VARIABLES, "1")  # as in the server
            subprocess.run(command, env=env, check=True)
    return None


if __name__ == "__main__":
    main()
