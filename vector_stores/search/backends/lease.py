"""A lock between machines. Unlike PostgreSQL's own, it is lost by a holder that is frozen."""

import secrets
import time
from datetime import timedelta
from typing import Any, Self

from django.utils import timezone

from agentic.core import db
from agentic.core.errors import ApiError
from vector_stores.models import IndexLease

TERM = timedelta(seconds=20)


class Lease:
    def __init__(self, name: str) -> None:
        self._name = name
        self._holder = secrets.token_hex(8)
        self._ours = IndexLease.objects.filter(name=name, holder=self._holder)
        self._expires_at = timezone.now()

    def take(self) -> bool:
        now = timezone.now()
        self._expires_at = now + TERM
        with db.writing():
            return bool(
                db.select(
                    "INSERT INTO vector_stores_indexlease AS lease (name, holder, expires_at) "
                    "VALUES (%s, %s, %s) ON CONFLICT (name) DO UPDATE "
                    "SET holder = excluded.holder, expires_at = excluded.expires_at "
                    "WHERE lease.expires_at < %s RETURNING 1",
                    [self._name, self._holder, db.time_param(now + TERM), db.time_param(now)],
                )
            )

    def renew(self) -> None:
        """Call before each write. Raises if another has taken over."""
        now = timezone.now()
        if self._expires_at - now > TERM * 0.8:
            return
        with db.writing():
            if not self._ours.update(expires_at=now + TERM):
                raise ApiError("Another process has taken over the vector index.", status=503)
        self._expires_at = now + TERM

    def release(self) -> None:
        with db.writing():
            self._ours.delete()

    def __enter__(self) -> Self:
        pause = 0.005
        while not self.take():
            db.release_connection()
            time.sleep(pause)
            pause = min(pause * 1.5, 0.5)
        return self

    def __exit__(self, *_: Any) -> None:
        self.release()
