"""Wakes workers at once: this machine's through a pipe, the others through PostgreSQL.

A ring that is lost does no harm, since workers also look for jobs by themselves.
"""

import contextlib
import os
import select
import time
from pathlib import Path
from typing import Any

from django.db import connection, transaction

from agentic.config import home
from agentic.core import db
from agentic.home import private_dir

CHANNEL = "agentic_jobs"
RECONNECT_SECONDS = 5.0


def _path() -> Path:
    return home() / "doorbell"


def ring() -> None:
    # No pipe or no reader means no worker here, and a full pipe has been rung already.
    with contextlib.suppress(OSError):
        pipe = os.open(_path(), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, b".")
        finally:
            os.close(pipe)


def ring_everywhere() -> None:
    """Call in the transaction that queues the jobs: it rings at the commit."""
    transaction.on_commit(ring)
    if db.on_postgresql():
        db.select("SELECT pg_notify(%s, '')", [CHANNEL])


class Listener:
    def __init__(self) -> None:
        private_dir()
        with contextlib.suppress(FileExistsError):
            os.mkfifo(_path(), 0o600)
        self._pipe = os.open(_path(), os.O_RDWR | os.O_NONBLOCK)
        self._database: Any = None  # outside the pool
        self._connect_at = 0.0

    def wait(self, seconds: float) -> None:
        sources = [self._pipe, *self._subscribed()]
        ready = select.select(sources, [], [], seconds)[0]
        if self._pipe in ready:
            with contextlib.suppress(BlockingIOError):  # another worker read it first
                os.read(self._pipe, 65536)
        if self._database in ready:
            try:
                list(self._database.notifies(timeout=0))
            except connection.Database.Error:  # type: ignore[attr-defined]
                self._hang_up()

    def close(self) -> None:
        os.close(self._pipe)
        self._hang_up()

    def _subscribed(self) -> list[Any]:
        if not self._database and db.on_postgresql() and time.monotonic() >= self._connect_at:
            import psycopg

            self._connect_at = time.monotonic() + RECONNECT_SECONDS
            try:
                parameters = connection.get_connection_params()
                self._database = psycopg.connect(**parameters, autocommit=True)
                self._database.execute(f"LISTEN {CHANNEL}")
            except psycopg.Error:
                self._hang_up()
        return [self._database] if self._database else []

    def _hang_up(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
