"""Counts and times API requests, in memory that the web workers share.

Each worker writes to a table of its own, and any of them can add the tables up. Prometheus's own
multi-process mode keeps them in files, and a full disk would then crash the workers.
"""

import bisect
import ctypes
import mmap
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from django.http import HttpRequest, HttpResponseBase

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
MAX_SERIES = 512  # pairs of an operation and a status

Handler = Callable[[HttpRequest], HttpResponseBase]


class Series(ctypes.Structure):
    _fields_ = [
        ("operation", ctypes.c_char * 64),
        ("status", ctypes.c_int),  # 0 while the row is free
        ("seconds", ctypes.c_double),
        ("buckets", ctypes.c_uint64 * (len(BOUNDS) + 1)),
    ]


_lock = threading.Lock()
_tables: list[Any] = []
_own: Any = None
_rows: dict[tuple[str, int], Series] = {}


def share(*, workers: int) -> None:
    """Call before forking."""
    table = Series * MAX_SERIES
    _tables[:] = [table.from_buffer(mmap.mmap(-1, ctypes.sizeof(table))) for _ in range(workers)]
    write_as(0)


def write_as(worker: int) -> None:
    """A worker that was started again goes on from its predecessor's counts."""
    global _own
    _own = _tables[worker]
    _rows.clear()
    _rows.update({(row.operation.decode(), row.status): row for row in _own if row.status})


def record(operation: str, status: int, seconds: float) -> None:
    with _lock:
        if (row := _rows.get((operation, status))) is None:
            if len(_rows) == MAX_SERIES:
                return
            row = _rows[operation, status] = _own[len(_rows)]
            row.operation, row.status = operation.encode(), status
        row.seconds += seconds
        row.buckets[bisect.bisect_left(BOUNDS, seconds)] += 1


def all_series() -> Iterator[Series]:
    return (row for table in _tables for row in table if row.status)


def counting(handler: Handler) -> Handler:
    def counted(request: HttpRequest) -> HttpResponseBase:
        start = time.perf_counter()
        response = handler(request)
        record(_operation(request), response.status_code, time.perf_counter() - start)
        return response

    return counted


def _operation(request: HttpRequest) -> str:
    """`File.create`. Never taken from the path, which callers choose."""
    view: Any = request.resolver_match and request.resolver_match.func
    if not hasattr(view, "actions"):
        return getattr(view, "__name__", "unknown_route")
    action = view.actions.get((request.method or "").lower(), "unknown_method")
    return f"{view.cls.__name__.removesuffix('ViewSet')}.{action}"


share(workers=1)
