"""Scenarios that keep our server busy: ingestion, slow models, open streams and a large file."""

import functools
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tests.benchmarks import calls, corpus
from tests.benchmarks.bench import Bench, documents
from tests.benchmarks.calls import HITS
from tests.benchmarks.instant_chat import ANSWER
from tests.benchmarks.results import Figure
from tests.benchmarks.timing import drive, timed
from tests.benchmarks.wire import BLOCK, expect

LOCAL_MODEL = "local:Xenova/all-MiniLM-L6-v2"


def on_new_server(scenario):
    """What the scenario uploads stays out of a kept home."""

    @functools.wraps(scenario)
    def wrapped(bench):
        with bench.launch() as server:
            yield from scenario(Bench(server, bench.models, bench.sizes, seed=bench.queries.seed))

    return wrapped


@on_new_server
def busy(bench):
    """Search while eight clients add large files to the same store, against the idle server."""
    server, sizes, store = bench.server, bench.sizes, bench.loaded(bench.sizes.files).store
    query = bench.queries.stream("busy")
    more = documents("more", sizes.files, sizes.chunks_per_file)
    idle = bench.searches(store, least=HITS).percentile(99)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(calls.ingest, server, store, more)
        during = drive(
            server,
            lambda api, _: calls.search(api, store, query(), least=HITS),
            iter(loading.done, True),
        )
    rate = loading.result().rate * sizes.chunks_per_file
    note = f"against idle; {len(during.results):,} searches while {rate:,.0f} chunks/s went in"
    work = "Search during ingestion into the same store, 99th percentile"
    yield Figure(work, during.percentile(99), "ms", note, baseline=idle, within=5)


def _connections(server):
    with psycopg.connect(server.database_url) as database:
        return database.execute(
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            " AND backend_type = 'client backend'"
        ).fetchone()[0]


@on_new_server
def streams(bench):
    """Search while many slow answers are being streamed, against the idle server."""
    server, count, store = bench.server, bench.sizes.streams, bench.loaded(bench.sizes.files).store
    idle = bench.searches(store, least=HITS).median
    question, flowing = bench.queries.stream("streams"), threading.Semaphore(0)

    def listen(api, _):
        pieces, received = calls.ask(api, server.chat_model, store, question()), b""
        try:
            while b"output_text.delta" not in received:
                received += next(pieces)
        finally:
            flowing.release()
        calls.check_answer(received + b"".join(pieces))
        return time.perf_counter()

    lifetime = 15 + 2 * bench.sizes.seconds
    with ThreadPoolExecutor(1) as pool:
        with bench.models_set(seconds_per_token=lifetime / len(ANSWER.split())):
            listening = pool.submit(drive, server, listen, range(count), clients=count)
            all_open = all(flowing.acquire(timeout=lifetime) for _ in range(count))
            median = bench.searches(store, least=HITS).median
            connections = _connections(server) if server.database_url else None
            measured_at = time.perf_counter()
        first_end = min(listening.result().results)
    expect(all_open and first_end > measured_at, f"{count} streams were not open at once")
    work = f"Search with {count} slow streams open, median"
    yield Figure(work, median, "ms", "against idle", baseline=idle, within=2)
    if connections is not None:
        yield Figure(f"PostgreSQL connections with {count} slow streams open", connections)


@on_new_server
def embedder(bench):
    """Ingestion behind a slow embedder, as a share of the embedder's own rate."""
    server, sizes = bench.server, bench.sizes
    chunks = round(sizes.embedder_rate * sizes.seconds * 3)
    loads = {
        "large": documents("slow", max(1, chunks // sizes.chunks_per_file), sizes.chunks_per_file),
        "small": corpus.notes("slow", min(chunks, 2000)),
    }
    for kind, files in loads.items():
        store, file_ids = bench.warm_store("slow"), calls.upload_all(server, files)
        with bench.models_set(texts_per_second=sizes.embedder_rate):
            before = bench.control()["embedded"]
            _, seconds = calls.ingest_batch(server, store, file_ids)
            rate = (bench.control()["embedded"] - before) / seconds
        work = f"Ingestion of {len(files):,} {kind} files, embedder at {sizes.embedder_rate}/s"
        yield Figure(work, 100 * rate / sizes.embedder_rate, "% of its rate", at_least=90)


def local(bench):
    """Ingestion with an ONNX model in the server, as a share of that model's own rate."""
    settings = {"AGENTIC_FILE_SEARCH_EMBEDDING_MODEL": LOCAL_MODEL}
    files = documents("local", bench.sizes.local_files, 10)
    with bench.launch(settings=settings | bench.launch.keywords["settings"]) as server:
        calls.ingest(server, calls.new_store(server, "warm-up"), corpus.notes("warm-up", 2))
        store = calls.new_store(server, "local")
        _, seconds = calls.ingest_batch(server, store, calls.upload_all(server, files))
        alone = server.inside("embed", store)
    work = f"Ingestion of {alone['chunks']:,} chunks with {LOCAL_MODEL}"
    note = f"the model alone embeds {alone['chunks'] / alone['seconds']:.1f} chunks/s"
    yield Figure(work, 100 * alone["seconds"] / seconds, "% of its rate", note, at_least=90)


def bigfile(bench):
    """The memory that uploading and downloading the largest file adds."""
    mebibytes, block = bench.sizes.big_file_mib, random.randbytes(BLOCK)

    def round_trip(api, blocks):
        file_id = api.upload("big.bin", *[block] * blocks)
        size = sum(map(len, api.stream("GET", f"/files/{file_id}/content")))
        expect(size == blocks * BLOCK, "the download has another size")
        api.delete(f"/files/{file_id}")

    # On a new server, whose allocator has no freed memory to hide a peak in.
    with bench.launch() as server, ThreadPoolExecutor(1) as pool:
        drive(server, round_trip, itertools.repeat(3, 16), clients=4)
        time.sleep(bench.sizes.seconds)
        peak = before = server.process.memory()["Anonymous"]
        transfer = pool.submit(timed, drive, server, round_trip, [mebibytes])
        while not transfer.done():
            peak = max(peak, server.process.memory()["Anonymous"])
            time.sleep(0.01)
    work, note = f"Memory added by a file of {mebibytes} MiB", "up and down in {:.1f} s"
    yield Figure(work, peak - before, "MiB", note.format(transfer.result()[0]), at_most=50)
