"""Records that stores were searched, with one write a second however many there are."""

import logging
import threading
import time
from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

from agentic.core import db
from vector_stores.models import VectorStore

logger = logging.getLogger(__name__)

PRECISION = timedelta(seconds=1)
# How long the first search after a quiet spell waits, so that its caller reads its own activity.
FIRST_WRITE_SECONDS = 0.05

_lock = threading.Lock()
_searched: set[str] = set()
_writing = False


def touch(store_id: str, last_active_at: datetime) -> None:
    global _writing
    if timezone.now() - last_active_at < PRECISION:
        return
    with _lock:
        _searched.add(store_id)
        if _writing:
            return
        _writing = True
    written = threading.Event()
    threading.Thread(target=_write_until_quiet, args=[written], daemon=True).start()
    written.wait(FIRST_WRITE_SECONDS)


def _write_until_quiet(written: threading.Event) -> None:
    global _writing
    quiet = 0
    while True:
        with _lock:
            store_ids = sorted(_searched)
            _searched.clear()
            quiet = 0 if store_ids else quiet + 1
            if quiet > 1:
                _writing = False
                return
        try:
            for batch in db.batches(store_ids):
                with db.writing():
                    # A store that is locked is being changed, which is activity too.
                    free = VectorStore.objects.select_for_update(no_key=True, skip_locked=True)
                    ids = free.filter(pk__in=batch).values("pk")
                    VectorStore.objects.filter(pk__in=ids).update(last_active_at=timezone.now())
        except Exception as error:
            logger.warning("The time of the last search was not saved: %s", error)
        finally:
            written.set()
            connection.close()
        time.sleep(PRECISION.total_seconds())
