"""Fan-out to a remote server: `python -m tests.benchmarks.remote`.

Times one call of 64 searches that take 50 ms each, traces its memory against a call of 8, and
measures the merge with a real OGX that holds half of xquad-en.
"""

import gzip
import json
import multiprocessing
import os
import statistics
import tempfile
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.remote import hit
from tests.support.servers import free_port

DELAY = 0.05


class Slow(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    body = json.dumps({"data": [hit(f"STORE {n} " + "word " * 700, 1 / n) for n in range(1, 21)]})

    def do_POST(self):
        due = time.perf_counter() + DELAY
        self.rfile.read(int(self.headers["Content-Length"]))
        body = self.body.replace("STORE", self.path).encode()
        time.sleep(max(due - time.perf_counter(), 0))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(port):
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", port), Slow).serve_forever()


def searcher(url):
    from agentic.config import Remote, config
    from agentic.core.access import Caller
    from agentic.core.keys import project_named
    from vector_stores.search.options import SearchOptions
    from vector_stores.search.service import search

    config().remote = Remote(base_url=url, allow_private_url=True, supports_hybrid=True)
    caller = Caller(project_named("default").pk)

    def call(store_ids, query="refunds", **options):
        options = SearchOptions(**{"max_num_results": 20} | options)
        found = search(
            caller=caller, store_ids=store_ids, queries=[query], options=options, remote=True
        )
        assert found.complete
        return found.hits

    return call


def fan_out(port):
    call = searcher(f"http://127.0.0.1:{port}/v1")
    stores = [f"vs_{n}" for n in range(64)]
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        assert len(call(stores)) == 20
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[1:])
    print(f"64 searches of 50 ms: {median * 1000:.0f} ms, {median / (8 * DELAY):.2f}x the ideal")
    for count in (8, 16, 64):
        tracemalloc.start()
        call(stores[:count])
        print(f"Peak memory of {count} searches: {tracemalloc.get_traced_memory()[1] >> 10} KiB")
        tracemalloc.stop()


def merge_quality():
    """How often the right paragraph is in the top 5, by which side holds it."""
    from agentic.config import FileSearch, config
    from agentic.core.keys import project_named
    from files.services import create_file
    from tests.benchmarks.instant import EMBEDDER
    from tests.benchmarks.servers import instant_models
    from tests.benchmarks.vectors import DIMENSIONS
    from tests.support.contract import SHARED
    from tests.support.ogx import ogx
    from vector_stores import attachments, services
    from vector_stores.ingestion.worker import Worker
    from vector_stores.search import merging

    folder = SHARED / "data" / "sets" / "xquad-en"
    with gzip.open(folder / "corpus.jsonl.gz") as lines:
        texts = {f"{row['_id']}.txt": row["text"].encode() for row in map(json.loads, lines)}
    answers = dict(line.split("\t")[:2] for line in (folder / "qrels.tsv").read_text().splitlines())
    rows = map(json.loads, (folder / "queries.jsonl").read_text().splitlines()[::4])
    questions = [(row["text"], f"{answers[row['_id']]}.txt") for row in rows]
    near, far = list(texts)[::2], list(texts)[1::2]

    def by_raw_score(ours, theirs, queries, limit, threshold):
        return sorted(ours + theirs, key=lambda hit: -hit.score)[:limit]

    with instant_models() as models, ogx("sqlite-vec", models.url, EMBEDDER, DIMENSIONS) as client:
        config().file_search = FileSearch(embedding_base_url=models.url, embedding_model=EMBEDDER)
        owner = {"project_id": project_named("default").pk}
        files = [
            create_file(**owner, filename=n, purpose="assistants", content=[texts[n]]) for n in near
        ]
        local = services.create_store(**owner, files=[attachments.Request(f.pk) for f in files])
        while Worker().step():
            pass
        ids = [client.files.create(file=(n, texts[n]), purpose="assistants").id for n in far]
        remote = client.vector_stores.create()
        client.vector_stores.file_batches.create_and_poll(remote.id, file_ids=ids)
        call = searcher(str(client.base_url))
        ways = {"ours": merging.merge, "raw score": by_raw_score}
        for mode in (None, "hybrid"):
            for name, merging.merge in ways.items():
                found = {"local": [], "remote": []}
                for question, answer in questions:
                    hits = call(
                        [local.pk, remote.id], question, max_num_results=5, search_mode=mode
                    )
                    side = "local" if answer in near else "remote"
                    found[side].append(answer in [hit.filename for hit in hits])
                shares = {side: round(statistics.mean(hits), 3) for side, hits in found.items()}
                print(f"Mode {mode or 'default'}, merged by {name}: {shares}")


def main():
    import django
    from django.core.management import call_command

    port = free_port()
    server = multiprocessing.Process(target=serve, args=[port], daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AGENTIC_API_HOME=home, DJANGO_SETTINGS_MODULE="agentic.settings")
        django.setup()
        call_command("migrate", verbosity=0)
        fan_out(port)
        merge_quality()


if __name__ == "__main__":
    main()
