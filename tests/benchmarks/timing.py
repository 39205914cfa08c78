"""Running a piece of work many times, with one client or several."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np

CLIENTS = 8


@dataclass
class Sample:
    results: list
    latencies: list  # seconds
    seconds: float

    @property
    def rate(self):
        return len(self.results) / self.seconds

    @property
    def median(self):
        return self.percentile(50)

    def percentile(self, rank):
        """In milliseconds."""
        return float(np.percentile(self.latencies, rank)) * 1000


def drive(server, work, items, *, clients=1, seconds=math.inf):
    """Calls `work(connection, item)` until the items or the seconds run out. An error ends it."""
    items, done, began = iter(items), [], time.perf_counter()
    deadline = began + seconds

    def client(_):
        nonlocal deadline
        try:
            with server.connect() as api:
                for item in items:
                    start = time.perf_counter()
                    result = work(api, item)
                    done.append((result, (end := time.perf_counter()) - start))
                    if end > deadline:
                        break
        except BaseException:
            deadline = 0
            raise

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    results, latencies = map(list, zip(*done, strict=True))
    return Sample(results, latencies, time.perf_counter() - began)


def sustain(server, work, seconds, clients=1):
    """Calls `work(connection)` for this long, after a warm-up."""

    def repeatedly(clients, seconds):
        return drive(server, lambda api, _: work(api), repeat(0), clients=clients, seconds=seconds)

    repeatedly(CLIENTS, seconds / 4)  # several connections, to reach each process of the server
    return repeatedly(clients, seconds)


def timed(work, *arguments):
    """Seconds taken, and the result."""
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result
