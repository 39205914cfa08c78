"""A generation's log of changes, which every index and cache replays to catch up."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from agentic.core import db
from vector_stores.models import Change, Generation, Publication, VectorStore

Kind = Change.Kind


class Position(NamedTuple):
    version: int
    token: str


class Entry(NamedTuple):
    position: Position
    kind: str
    publication_ids: list[int]


def lock_stores(store_ids: Iterable[str]) -> dict[str, VectorStore]:
    """Whatever changes a store's files or log takes this lock first, inside `db.writing()`.

    Files are locked before stores, and each in the order of their IDs, so that nothing deadlocks.
    """
    stores = VectorStore.objects.select_for_update(no_key=True).order_by("pk")
    return {
        store.pk: store
        for batch in db.batches(sorted(set(store_ids)))
        for store in stores.filter(pk__in=batch)
    }


def head(generation_id: str) -> Position | None:
    """None if the generation is gone."""
    rows = db.select(
        "SELECT version, token FROM vector_stores_generation WHERE id = %s", [generation_id]
    )
    return Position(*rows[0]) if rows else None


def append(generation_id: str, kind: Kind, publication_ids: Sequence[int]) -> None:
    """The caller holds the store's lock."""
    latest = head(generation_id)
    assert latest is not None
    values = {"version": latest.version + 1, "token": secrets.token_hex(8)}
    Change.objects.create(
        generation_id=generation_id, kind=kind, publication_ids=list(publication_ids), **values
    )
    if kind in (Kind.UPDATED, Kind.REMOVED):
        values["retracted_version"] = values["version"]
    Generation.objects.filter(pk=generation_id).update(**values)


def announce(publications: QuerySet[Publication], kind: Kind) -> list[int]:
    """Log these publications, each in its own generation."""
    rows = list(publications.values_list("pk", "generation_id", "generation__store_id"))
    by_generation: dict[str, list[int]] = {}
    for pk, generation_id, store_id in rows:
        if store_id:  # a retired generation has no readers, and may be purged at any moment
            by_generation.setdefault(generation_id, []).append(pk)
    for generation_id, ids in by_generation.items():
        append(generation_id, kind, ids)
    return [row[0] for row in rows]


def withdraw(publications: QuerySet[Publication]) -> None:
    """Take publications out of search at once; their rows are purged later."""
    for ids in db.batches(announce(publications, Kind.REMOVED)):
        Publication.objects.filter(pk__in=ids).update(attachment=None, live=False)


def holds(generation_id: str, position: Position) -> bool:
    """Whether this database's history passed through `position`."""
    return bool(
        db.select(
            "SELECT 1 FROM vector_stores_change "
            "WHERE generation_id = %s AND version = %s AND token = %s",
            [generation_id, *position],
        )
    )


def since(generation_id: str, position: Position) -> list[Entry] | None:
    """What followed `position`. None if the log was pruned past it, or never held it."""
    rows = db.select(
        "SELECT version, token, kind, publication_ids FROM vector_stores_change "
        "WHERE generation_id = %s AND version >= %s ORDER BY version",
        [generation_id, position.version],
    )
    if not rows or rows[0][:2] != position:
        return None
    return [Entry(Position(*row[:2]), row[2], db.as_json(row[3])) for row in rows[1:]]
