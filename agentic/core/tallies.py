"""Counts of events by the minute. Counting touches memory alone; a timer writes the sums."""

import logging
import threading
import time

from django.db import connection
from django.db.models import F, Min, Sum

from agentic.core import db
from agentic.core.models import Tally

logger = logging.getLogger(__name__)

SEARCHES = "searches"
INGESTED = "ingested"

FLUSH_SECONDS = 2.0
KEPT_MINUTES = 8 * 24 * 60
RATE_MINUTES = 2

_lock = threading.Lock()
_pending: dict[tuple[str, int], tuple[int, float]] = {}  # the count, and when it began


def _minute(moment: float) -> int:
    return int(moment // 60)


def add(name: str, count: int = 1) -> None:
    now = time.time()
    key = (name, _minute(now))
    with _lock:
        if not _pending:
            timer = threading.Timer(FLUSH_SECONDS, _flush_in_background)
            timer.daemon = True
            timer.start()
        before, first_at = _pending.get(key, (0, now))
        _pending[key] = (before + count, first_at)


def flush() -> None:
    with _lock:
        rows = sorted((*key, *value) for key, value in _pending.items())
        _pending.clear()
    if rows:
        with db.writing():
            db.execute_many(
                "INSERT INTO core_tally (name, minute, count, first_at) VALUES (%s, %s, %s, %s) "
                "ON CONFLICT (name, minute) "
                "DO UPDATE SET count = core_tally.count + excluded.count",
                rows,
            )


def _flush_in_background() -> None:
    try:
        flush()
    except Exception as error:
        logger.warning("The counts for the console's chart were not saved: %s", error)
    finally:
        connection.close()


def series(name: str, *, step: int, length: int) -> list[tuple[int, int]]:
    """The last `length` spans of `step` minutes: each one's start in seconds, and its count."""
    first = _minute(time.time()) // step - length + 1
    rows = Tally.objects.filter(name=name, minute__gte=first * step)
    counts = dict(rows.annotate(span=F("minute") / step).values_list("span").annotate(Sum("count")))
    return [(span * step * 60, counts.get(span, 0)) for span in range(first, first + length)]


def rate(name: str) -> float:
    """Events a second, of late."""
    now = time.time()
    recent = Tally.objects.filter(name=name, minute__gte=_minute(now) - RATE_MINUTES)
    found = recent.aggregate(total=Sum("count"), since=Min("first_at"))
    return found["total"] / max(now - found["since"], FLUSH_SECONDS) if found["total"] else 0.0


def forget_old() -> None:
    with db.writing():
        Tally.objects.filter(minute__lt=_minute(time.time()) - KEPT_MINUTES).delete()
