"""Servers on loopback, in threads of the test process."""

import logging
import socket
import threading
from contextlib import contextmanager

from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(wsgi_app):
    """Yields the server's URL, without a trailing slash."""
    server = make_server("127.0.0.1", 0, wsgi_app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()
