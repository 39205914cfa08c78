"""Periodic clean-ups. Apps register theirs in `AppConfig.ready`; every worker runs them."""

import logging
import time
from dataclasses import dataclass

from django.db import close_old_connections
from django.utils.module_loading import import_string

logger = logging.getLogger(__name__)


@dataclass
class Chore:
    function: str  # a dotted path, so that registering imports nothing
    seconds: float
    due: float = 0.0


_chores: list[Chore] = []


def register(function: str, *, seconds: float) -> None:
    """The function takes no arguments, and may run on several machines at once."""
    _chores.append(Chore(function, seconds))


def run_due() -> None:
    for chore in _chores:
        if time.monotonic() < chore.due:
            continue
        try:
            import_string(chore.function)()
        except Exception:
            logger.exception("%s failed and will be tried again", chore.function)
        finally:
            close_old_connections()
        chore.due = time.monotonic() + chore.seconds
