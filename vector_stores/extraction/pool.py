"""Runs parsers in reused child processes, so that a crash or a hang fails one file alone.

multiprocessing is no use here: it forks a threaded parent, or imports its main module again.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Pipe
from pathlib import Path

from vector_stores.extraction import limits
from vector_stores.extraction.document import Document, invalid, over_limit
from vector_stores.extraction.source import Source

_MAX_CHILDREN = min(os.cpu_count() or 1, 8)
_START_SECONDS = 60


class _Child:
    def __init__(self) -> None:
        self.idle_since = 0.0
        self._connection, theirs = Pipe()
        with theirs:
            # Nothing is written to its standard input: the child dies when that pipe closes.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "vector_stores.extraction.child"]
                + [str(theirs.fileno()), str(limits.PARSER_MEMORY_BYTES)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_environment(),
            )
        try:
            self._receive(_START_SECONDS)
        except (EOFError, OSError) as error:
            self.stop()
            raise RuntimeError("A document parser process could not start.") from error

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def read(self, source: Source) -> Document | Exception:
        try:
            self._connection.send(source)
            while (reply := self._receive(limits.PARSER_SECONDS)) is None:
                pass
        except TimeoutError:
            self.stop()
            return over_limit(
                f"{limits.PARSER_SECONDS:g} seconds of reading",
                "Save it again, or split it into smaller files.",
            )
        except (EOFError, OSError):
            self.stop()
            return invalid(
                "The parser crashed on this file: it is damaged, or needs more than "
                f"{limits.PARSER_MEMORY_BYTES // limits.MIB:,} MiB of memory. "
                "Save it again, or split it into smaller files."
            )
        return reply

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()

    def _receive(self, seconds: float) -> Document | Exception | None:
        """A result, or None for a sign of life."""
        if not self._connection.poll(seconds):
            raise TimeoutError
        return self._connection.recv()


def _environment() -> dict[str, str]:
    """What a parser needs of our environment, which also holds secrets."""
    wanted = ("PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_", "DYLD_", "PYTHON")
    kept = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return kept | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"}


class Pool:
    """Starts children on demand, and stops those that have been idle for a while."""

    def __init__(self, size: int = _MAX_CHILDREN) -> None:
        self._slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[_Child] = []  # the longest idle first
        self._reaping = False

    def read(self, source: Source) -> Document:
        with self._slots:
            child = self._take()
            try:
                result = child.read(source)
            except BaseException:
                child.stop()
                raise
            if child.alive:
                self._put_back(child)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().stop()

    def _take(self) -> _Child:
        with self._lock:
            while self._idle:
                child = self._idle.pop()
                if child.alive:
                    return child
                child.stop()
        return _Child()

    def _put_back(self, child: _Child) -> None:
        with self._lock:
            child.idle_since = time.monotonic()
            self._idle.append(child)
            if not self._reaping:
                self._reaping = True
                threading.Thread(target=self._reap, name="parser-reaper", daemon=True).start()

    def _reap(self) -> None:
        while True:
            time.sleep(limits.PARSER_IDLE_SECONDS / 4)
            with self._lock:
                cutoff = time.monotonic() - limits.PARSER_IDLE_SECONDS
                while self._idle and self._idle[0].idle_since < cutoff:
                    self._idle.pop(0).stop()
                if not self._idle:
                    self._reaping = False
                    return


_shared = Pool()
atexit.register(_shared.close)
read = _shared.read
