"""Scenarios for what operators use: the admin's pages and the commands."""

import re
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks import calls, corpus, stock
from tests.benchmarks.bench import documents
from tests.benchmarks.results import Figure
from tests.benchmarks.timing import timed
from tests.benchmarks.wire import Connection, expect


def _page_kind(path):
    """The path without its IDs and values, so that each kind of page is opened once."""
    path, _, query = path.partition("?")
    path = re.sub(r"/(\d+|[^/]*[0-9a-f]{32})(?=/)", "/ID", path)
    return path + ("?" + "&".join(re.findall(r"([\w.]+)=", query)) if query else "")


def admin(bench):
    """Every list and detail page of the admin, and each kind of page that they link to."""
    store, server = stock.largest(bench), bench.server
    access = server.inside("admin", store.id)
    queue, seen = access["pages"], set()
    with Connection(server.url.removesuffix("/v1")) as browser:
        browser.headers += f"Cookie: {access['cookie']}\r\n"
        for path in queue:  # grows as links are found
            if (kind := _page_kind(path)) in seen:
                continue
            seen.add(kind)
            loads = [timed(b"".join, browser.stream("GET", path)) for _ in range(4)]
            page = loads[-1][1].decode()
            expect("</html>" in page and 'id="login-form"' not in page, f"{path} is not a page")
            median = statistics.median(seconds for seconds, _ in loads[1:]) * 1000
            work = f"Admin page {kind}, with {store.files:,} files"
            yield Figure(work, median, "ms", at_most=300)
            links = re.findall(r'<a [^>]*href="(/admin/[^"#]*)"', page.replace("&amp;", "&"))
            skipped = r"/(auth|add|download|history|password_change|logout)/|_changelist_filters"
            queue += [link for link in links if not re.search(skipped, link)]


def usage(bench):
    """`agentic --help`."""
    runs = [timed(bench.server.command, "--help") for _ in range(5)]
    expect("serve" in runs[0][1], "the help does not name `serve`")
    yield Figure("agentic --help", statistics.median(run[0] for run in runs), "s", at_most=0.5)


def _completed(server, store):
    with server.connect() as api:
        return api.get(f"/vector_stores/{store}")["file_counts"]["completed"]


def sync(bench):
    """`agentic sync` of a new folder, and again with nothing changed."""
    count = bench.sizes.sync_files
    with bench.launch() as server, tempfile.TemporaryDirectory() as folder:
        for number, (name, content) in enumerate(corpus.notes("sync", count)):
            path = Path(folder, str(number % 100), name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        for state, limit in [("new", None), ("unchanged", 3)]:
            seconds, output = timed(server.command, "sync", folder, "--store", "synced")
            expect(_completed(server, output.split()[-1]) == count, "files are missing")
            yield Figure(f"agentic sync of {count:,} {state} files", seconds, "s", at_most=limit)


def _command_times(bench, count):
    with bench.launch() as server, tempfile.TemporaryDirectory() as folder:
        store, archive = calls.new_store(server, "commands"), Path(folder, "store.zip")
        calls.ingest(server, store, documents("large", count, bench.sizes.chunks_per_file))
        runs = {
            "reingest": [store, "--chunk-size", 700, "--chunk-overlap", 300],
            "export": [store, archive],
            "verify": [],
            "import": [archive],
        }
        done = {name: timed(server.command, name, *words) for name, words in runs.items()}
        for result in (store, done["import"][1].split()[-1]):
            expect(_completed(server, result) == count, "files are missing")
    return {name: seconds for name, (seconds, _) in done.items()}


def commands(bench):
    """reingest, export, verify and import, against a tenth of the size."""
    count = bench.sizes.command_files
    tenth, whole = _command_times(bench, max(1, count // 10)), _command_times(bench, count)
    for name, seconds in whole.items():
        work = f"agentic {name}, {count * bench.sizes.chunks_per_file:,} chunks"
        yield Figure(work, seconds, "s", "against a tenth", baseline=tenth[name], within=10)
