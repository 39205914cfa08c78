"""Which ingestion workers are running, on whatever machine."""

import secrets
import socket
import time
from collections.abc import Callable
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agentic.config import config
from agentic.core import db
from agentic.core.models import Presence

BEAT_SECONDS = 10.0
TIDYING_SECONDS = 20.0
SILENCE = timedelta(seconds=3 * BEAT_SECONDS)


class Beacon:
    def __init__(self) -> None:
        self._id = secrets.token_hex(8)

    def beat(self) -> None:
        now = timezone.now()
        with db.writing():
            if not Presence.objects.filter(pk=self._id).update(seen_at=now):
                Presence.objects.filter(seen_at__lt=now - SILENCE).delete()
                settings = config().file_search
                endpoints = settings.embedding_base_url, settings.previous_embedding_base_url
                Presence.objects.create(
                    pk=self._id,
                    host=socket.gethostname(),
                    seen_at=now,
                    embedding_model=settings.embedding_model or "",
                    embedding_endpoints=list(filter(None, endpoints)),
                )

    def leave(self) -> None:
        with db.writing():
            Presence.objects.filter(pk=self._id).delete()


def await_tidying(untidy: Callable[[], object]) -> None:
    """Gives running workers, if there are any, the time to clean something up by themselves."""
    deadline = time.monotonic() + TIDYING_SECONDS
    while untidy() and workers().exists() and time.monotonic() < deadline:
        time.sleep(0.5)


def workers() -> QuerySet[Presence]:
    return Presence.objects.filter(seen_at__gte=timezone.now() - SILENCE)
