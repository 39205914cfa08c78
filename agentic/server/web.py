"""A web worker: granian's threaded WSGI worker, in a process that the supervisor forked.

Granian's own launcher starts each worker as a new interpreter, beside two processes of its own,
so they share no memory and each pays for every import.
"""

import errno
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from granian import _granian
from granian.http import HTTP1Settings
from granian.utils.proxies import wrap_wsgi_with_proxy_headers
from granian.wsgi.impl import ThreadingWSGIApp

from agentic import wsgi
from agentic.config import config
from agentic.core import request_counts

BACKLOG = 2048
BIND_SECONDS = 1.0
# Threads start on demand. Those beyond the application's limit are there to refuse requests.
THREADS = wsgi.MAX_IN_FLIGHT + 32
THREAD_IDLE_SECONDS = 30
# Granian's own refusal has no Retry-After, so it is only a last resort.
BACKPRESSURE = (4096, 10_000, 503)
NO_TLS: Any = (False, None, None, None, "tls1.3", None, None, [], False)

native: Any = _granian  # its type stubs describe an older version


def listen(host: str, port: int, workers: int) -> list[socket.socket]:
    """One listener for each worker. The supervisor keeps them, so a crash refuses no client."""
    family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    alone = _bind(address, family)
    if workers == 1 or sys.platform != "linux":
        return [alone] * workers
    # On a shared socket, one worker accepts nearly everything; Linux spreads clients over these.
    # They would as gladly share the port with another server, which the first bind ruled out.
    address = alone.getsockname()
    alone.close()
    return [
        socket.create_server(address, family=family, backlog=BACKLOG, reuse_port=True)
        for _ in range(workers)
    ]


def _bind(address: tuple[object, ...], family: socket.AddressFamily) -> socket.socket:
    deadline = time.monotonic() + BIND_SECONDS  # the workers of a killed server may be ending
    while True:
        try:
            return socket.create_server(address, family=family, backlog=BACKLOG)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def run(number: int, listeners: Sequence[socket.socket]) -> None:
    """Serves until SIGTERM, and then until the requests in flight have finished."""
    # Connections inherit this. Without it, a stream's small writes wait 40 ms for a delayed ACK.
    listeners[number].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    descriptor = listeners[number].dup().detach()
    for listener in listeners:
        listener.close()
    request_counts.write_as(number)
    application = wsgi.application
    if proxies := config().server.trusted_proxies:
        application = wrap_wsgi_with_proxy_headers(application, list(map(str, proxies)))
    stop, stopped = native.WorkerSignal(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    stop.add_cb(stopped.set)
    worker = native.WSGIWorker(
        number + 1,
        (None, native.SocketHolder(descriptor, False, BACKLOG)),
        None,  # channel for metrics
        1,  # threads for the network
        THREADS,  # threads for its blocking calls
        THREADS,  # threads for Python
        THREAD_IDLE_SECONDS,
        BACKPRESSURE,
        "1",  # HTTP version
        HTTP1Settings(),
        None,  # HTTP/2 settings
        None,  # static files
        *NO_TLS,
        (None, None),  # metrics
    )
    worker.serve_mtr(ThreadingWSGIApp(application).build(False), None, stop)
    while not stopped.wait(1):  # a signal that another thread took is handled only on waking
        pass
