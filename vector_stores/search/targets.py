"""The stores that a search names, as the database has them now."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from agentic.core import db
from agentic.core.access import Caller
from vector_stores.embedding import Identity
from vector_stores.log import Position
from vector_stores.models import expiry


@dataclass(frozen=True, slots=True)
class Target:
    store_id: str
    project_id: int
    last_active_at: datetime
    expires_at: datetime | None
    generation_id: str
    head: Position
    dimensions: int | None
    identity: Identity | None

    def open_to(self, caller: Caller) -> bool:
        return self.project_id == caller.project_id and caller.may_open(self.store_id)


def load(store_ids: Sequence[str]) -> dict[str, Target]:
    """Those that exist, in whichever project."""
    rows = db.select(
        "SELECT s.id, s.project_id, s.last_active_at, s.expires_after_days, g.id, g.version, "
        "g.token, g.dimensions, g.embedding_endpoint, g.embedding_model, g.query_prefix, "
        "g.document_prefix FROM vector_stores_vectorstore s "
        "JOIN vector_stores_generation g ON g.id = s.generation_id "
        f"WHERE s.id IN ({db.placeholders(store_ids)})",
        store_ids,
    )
    targets = {}
    for pk, project_id, active_at, days, generation_id, version, token, width, *identity in rows:
        targets[pk] = Target(
            store_id=pk,
            project_id=project_id,
            last_active_at=db.as_time(active_at),
            expires_at=expiry(db.as_time(active_at), days),
            generation_id=generation_id,
            head=Position(version, token),
            dimensions=width,
            identity=Identity(*identity) if identity[1] else None,
        )
    return targets
