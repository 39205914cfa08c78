"""From a prepared database to running workers."""

import contextlib
import functools
import gc
import os
import resource
import socket
from collections.abc import Sequence

from django.core.cache import close_caches
from django.core.signals import request_finished, request_started
from django.db import connection, connections, reset_queries
from django.urls import get_resolver
from django.utils.module_loading import import_string

from agentic.core import db, request_counts
from agentic.server import web
from agentic.server.supervisor import Child, supervise

MAX_DEFAULT_WORKERS = 4
OPEN_FILES = 65_536


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_DEFAULT_WORKERS)


def launch(listeners: Sequence[socket.socket], *, ingest: bool) -> None:
    def close_listeners() -> None:
        for listener in listeners:
            listener.close()

    def run_ingestion() -> None:
        close_listeners()
        import_string("vector_stores.ingestion.worker.run")(ingest=ingest, serving=True)

    children = [
        Child(f"web worker {number + 1}", functools.partial(web.run, number, listeners))
        for number in range(len(listeners))
    ]
    children.append(Child("ingestion worker", run_ingestion, stops_last=True))
    request_counts.share(workers=len(listeners))
    _allow_open_files()
    _prepare_to_fork()
    supervise(children, on_stop=close_listeners)


def _allow_open_files() -> None:
    """Each stream holds two sockets and a database connection; the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _prepare_to_fork() -> None:
    get_resolver().url_patterns  # noqa: B018 (imports the views once for all workers)
    # Every request would pay for these, though there is no query log and no cache.
    request_started.disconnect(reset_queries)
    request_finished.disconnect(close_caches)
    connections.close_all()
    if db.on_postgresql():
        connection.close_pool()  # type: ignore[attr-defined]
    # A collection writes to every object that it visits, which would copy the shared pages.
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)  # by default, nearly every request starts a collection
