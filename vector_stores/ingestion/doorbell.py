"""Wakes this machine's worker at once. Workers elsewhere find the job at their next look."""

import contextlib
import os
import select
from pathlib import Path

from agentic.config import home
from agentic.home import private_dir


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


class Listener:
    def __init__(self) -> None:
        private_dir()
        with contextlib.suppress(FileExistsError):
            os.mkfifo(_path(), 0o600)
        self._pipe = os.open(_path(), os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> None:
        if select.select([self._pipe], [], [], seconds)[0]:
            with contextlib.suppress(BlockingIOError):  # another worker read it first
                os.read(self._pipe, 65536)

    def close(self) -> None:
        os.close(self._pipe)
