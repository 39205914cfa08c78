"""How extraction and chunking grow with a file: each case beside a tenth of its size.

    python -m tests.benchmarks.extraction [CASE ...]

Each file is read in a fresh process, warmed up on a tiny file of its kind. CPU time and peak
memory include the parser's process, and need Linux.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.vector_stores.extraction import samples

VOCABULARY = (
    "refund invoice policy customer warranty shipping account payment the of a to and is within "
    "days after approval manager request order balance contract notice period delivery"
)
WORDS = VOCABULARY.split()


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def pdf(pages):
    page_lines = ([prose(12, page * 40 + line) for line in range(40)] for page in range(pages))
    return samples.pdf(*map("\n".join, page_lines))


def rows(count):
    return [["id", "item", "price"], *([n, prose(3, n), n % 997 / 4] for n in range(count))]


CASES = {
    "pdf": ("pages", 2_000, "a.pdf", pdf),
    "sheet": ("rows", 200_000, "a.xlsx", lambda count: samples.xlsx(Orders=rows(count))),
    "csv": (
        "rows",
        200_000,
        "a.csv",
        lambda n: "\n".join(",".join(map(str, r)) for r in rows(n)).encode(),
    ),
    "line": ("bytes", 15_000_000, "a.txt", lambda size: prose(size // 5)[:size].encode()),
    "word": ("bytes", 15_000_000, "a.txt", lambda size: b"a" * size),
}


def usage():
    """CPU seconds and peak MiB of this process and its parsers."""
    from vector_stores.extraction import pool

    seconds, peak = time.process_time(), 0
    parsers = [child._process.pid for child in pool._shared._idle]
    for pid in parsers:
        seconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    for pid in ["self", *parsers]:
        peak += int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return seconds, peak


def measure(warm_up, path):
    from vector_stores.extraction import extract
    from vector_stores.ingestion.chunking import split

    len(extract(warm_up, path.name).tokens)
    start, base = usage()
    document = extract(path, path.name)
    chunks = len(split(document, size=800, overlap=400, structured=True))
    end, peak = usage()
    return [chunks, end - start, peak - base]


def run(name, folder):
    unit, full, filename, make = CASES[name]
    warm_up, path = folder / "warm-up", folder / filename
    warm_up.write_bytes(make(10))
    for size in (full // 10, full):
        path.write_bytes(make(size))
        command = [sys.executable, "-m", __spec__.name, "--measure", warm_up, path]
        chunks, seconds, memory = json.loads(subprocess.check_output(command))
        print(
            f"| {name} | {size:,} {unit} | {chunks:,} | {seconds:.2f} | {memory:.0f} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--measure", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    print("| Case | Size | Chunks | CPU seconds | Added MiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.cases or CASES:
            run(name, Path(folder))


if __name__ == "__main__":
    main()
