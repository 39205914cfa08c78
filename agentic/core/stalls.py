"""Frees the locks that a frozen or vanished process of this install holds on PostgreSQL.

PostgreSQL's own time limits miss a client that stops in the middle of a statement, such as a COPY.
"""

import logging
import time
from typing import Any

from agentic.core import db

logger = logging.getLogger(__name__)

STEP_SECONDS = 2.0
SILENT_SECONDS = 15.0

# Our other sessions that hold a lock while they wait for their client, and how far each has come.
_WAITING = """
SELECT pid, state_change, (SELECT bytes_processed FROM pg_stat_progress_copy c WHERE c.pid = a.pid)
FROM pg_stat_activity a
WHERE datname = current_database() AND usename = current_user
  AND application_name = current_setting('application_name') AND wait_event_type = 'Client'
  AND (backend_xid IS NOT NULL OR EXISTS (
    SELECT 1 FROM pg_locks l WHERE l.pid = a.pid AND locktype = 'advisory' AND granted))
"""


class Watch:
    def __init__(self) -> None:
        self._since: dict[tuple[Any, ...], float] = {}

    def step(self) -> None:
        """Ends the sessions that every call has found at the same point for SILENT_SECONDS."""
        if not db.on_postgresql():
            return
        now = time.monotonic()
        self._since = {session: self._since.get(session, now) for session in db.select(_WAITING)}
        for (pid, *_), since in self._since.items():
            if now - since >= SILENT_SECONDS:
                logger.warning("Database session %s holds locks in silence, and is ended", pid)
                db.select("SELECT pg_terminate_backend(%s)", [pid])
