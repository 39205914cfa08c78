"""Stores too large to upload. They are published from inside, and found again in a kept home."""

from dataclasses import dataclass

from tests.benchmarks import calls

CHUNKS_PER_FILE = 10


@dataclass(frozen=True)
class Stocked:
    id: str
    files: int

    def __str__(self):
        return f"{self.files * CHUNKS_PER_FILE:,} chunks"


def _stores(bench, count, files):
    if (count, files) not in bench.stocked:
        ids = bench.stocked[count, files] = bench.server.inside("stock", count, files)
        with bench.server.connect() as api:
            calls.search(api, ids[0], "This search waits until the indexes are built.")
        bench.settle()
    return bench.stocked[count, files]


def _store(bench, files):
    return Stocked(_stores(bench, 1, files)[0], files)


def base(bench):
    return _store(bench, bench.sizes.base_files)


def largest(bench):
    return _store(bench, bench.sizes.million_files)


def small_stores(bench):
    """IDs of stores of two files each."""
    return _stores(bench, bench.sizes.small_stores, 2)
