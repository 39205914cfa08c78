"""The parser process: reads one file at a time for `pool`."""

import contextlib
import fcntl
import logging
import os
import resource
import signal
import sys
import warnings
from multiprocessing.connection import Connection

from vector_stores.extraction import formats
from vector_stores.extraction.document import Document, ExtractionError


def main(descriptor: int, memory_bytes: int) -> None:
    _die_with_parent()
    # Ctrl-C and service managers signal every process, which must not look like a bad file.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _cap(resource.RLIMIT_DATA, memory_bytes)
    _cap(resource.RLIMIT_CORE, 0)
    # Parsers remark on every flaw that they get past, and quote the document in doing so.
    logging.disable()
    warnings.simplefilter("ignore")
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        connection.send(None)
        while True:
            connection.send(_read_next(connection))


def _read_next(connection: Connection) -> Document | Exception:
    source = connection.recv()
    try:
        return formats.read(source, on_progress=lambda: connection.send(None))
    except ExtractionError as error:
        return error
    except (ImportError, OSError) as error:  # the server's fault, not the file's
        return RuntimeError(f"The document parser failed: {error}")


def _die_with_parent() -> None:
    """Have the kernel send SIGIO, which is fatal, when the parent's end of our input closes.

    A watching thread would never run while a parser spins in native code.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def _cap(kind: int, limit: int) -> None:
    with contextlib.suppress(ValueError):  # already lower, or not a limit that this system has
        resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
