"""Ending an outbound call from another thread, even before the reply's headers have come."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

_lock = threading.Lock()
_watcher: ContextVar["Hangup | None"] = ContextVar("watcher", default=None)


class Hangup:
    def __init__(self) -> None:
        self.done = False
        self.line: tuple[_Connection, socket.socket] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Covers the calls that this thread makes within the block."""
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)

    def hang_up(self) -> None:
        with _lock, suppress(OSError):
            self.done = True
            # The connection may be back in the pool, and already serve another call.
            if self.line and self.line[0].watcher is self:
                socket.socket.shutdown(self.line[1], socket.SHUT_RDWR)


class _Connection(HTTPConnection):
    watcher: Hangup | None = None

    def request(self, *args: Any, **kwargs: Any) -> None:
        with _lock:
            previous, self.watcher = self.watcher, _watcher.get()
        if previous and previous.done:
            self.close()  # it may have been cut since the pool checked it; sending opens it anew
        super().request(*args, **kwargs)
        if watcher := self.watcher:
            watcher.line = (self, self.sock)
            if watcher.done:
                watcher.hang_up()


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


POOL_CLASSES = {"http": _Pool, "https": _SecurePool}
