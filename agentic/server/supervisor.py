"""Keeps forked children running. The supervisor has no threads, so it can fork at any time."""

import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

logger = logging.getLogger(__name__)

GRACE_SECONDS = 30.0
RESTART_SECONDS = 1.0  # between starts of a child that keeps dying
TICK_SECONDS = 0.05
PR_SET_PDEATHSIG = 1
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


@dataclass
class Child:
    name: str
    run: Callable[[], None]
    # Asked to stop only when the others have: requests in flight may be waiting for it.
    stops_last: bool = False
    pid: int | None = None
    started: float = float("-inf")


def supervise(children: Sequence[Child], *, on_stop: Callable[[], None]) -> None:
    """Returns once a signal has asked for it and every child has ended."""
    watched = {signal.SIGCHLD, *STOP_SIGNALS}
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        watched.remove(signal.SIGHUP)
    for number in watched:
        signal.signal(number, lambda *_: None)  # an ignored signal would not be held for sigwait
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    while True:
        for child in children:
            if child.pid is None:
                _start(child)
        if signal.sigwait(watched) != signal.SIGCHLD:
            break
        for child, status in _reap(children):
            logger.error("The %s ended (status %s) and is started again", child.name, status)
    logger.info("Stopping once the requests in flight have finished")
    on_stop()
    _stop(children, last=False)
    _stop(children, last=True)


def _start(child: Child) -> None:
    time.sleep(max(0.0, child.started + RESTART_SECONDS - time.monotonic()))
    sys.stdout.flush()
    parent = os.getpid()
    child.started, child.pid = time.monotonic(), os.fork()
    if child.pid == 0:
        _become(child, parent)


def _become(child: Child, parent: int) -> NoReturn:
    status = 1
    try:
        _die_with(parent)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # A terminal sends these to the whole group, but children must stop in the right order.
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGINT, signal.SIGHUP})
        child.run()
        status = 0
    except BaseException:
        logger.exception("The %s failed", child.name)
    finally:
        os._exit(status)


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(TICK_SECONDS)
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "linux" or os.getppid() != parent:
        threading.Thread(target=watch, daemon=True).start()


def _reap(children: Sequence[Child]) -> list[tuple[Child, int]]:
    ended: list[tuple[Child, int]] = []
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)  # as PID 1, also what orphans it adopted
        except ChildProcessError:
            pid = 0
        if not pid:
            return ended
        for child in children:
            if child.pid == pid:
                child.pid = None
                ended.append((child, os.waitstatus_to_exitcode(status)))


def _stop(everyone: Sequence[Child], *, last: bool) -> None:
    children = [child for child in everyone if child.stops_last == last]
    deadline = time.monotonic() + GRACE_SECONDS
    _send(children, signal.SIGTERM)
    while any(child.pid for child in children):
        # A second Ctrl-C means now. It stays pending, so it holds for the later children too.
        if time.monotonic() > deadline or signal.SIGINT in signal.sigpending():
            _send(children, signal.SIGKILL)
        time.sleep(TICK_SECONDS)
        _reap(everyone)


def _send(children: Sequence[Child], number: signal.Signals) -> None:
    for child in children:
        if child.pid:
            os.kill(child.pid, number)
