"""Compares the database with the file storage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from django.core.files.storage import Storage
from django.db.models import Q
from django.utils import timezone

from agentic.core import presence
from files import ledger, storage
from files.models import File, LedgerEntry, Stored

LOST = "Restore it from a backup of the storage, or delete it and upload it again."
LEFT = "Left by an interrupted upload or deletion."
FOREIGN = (
    "This database has no record of it, so it is never deleted. If the database is the right one "
    "and no other install shares the storage, remove it by hand."
)


@dataclass(frozen=True)
class Finding:
    kind: Literal["missing", "damaged", "orphaned"]
    name: str  # in the storage: the ID of a file or of an upload's part
    detail: str
    repaired: bool = False


def verify_bytes(
    *, repair: bool = False, progress: Callable[[int], object] = lambda size: None
) -> list[Finding]:
    """Reads every byte, and is safe beside a running server. An outage raises StorageError.

    `progress` gets the size of each object that has been read. `repair` deletes what this database
    wrote and no longer needs. It never deletes a row: the storage may only be the wrong one.
    """
    findings = []
    with storage.outages():
        unowned = set(_names(storage.current()))
    for row in stored_rows():
        unowned.discard(row.pk)
        if finding := _loss(row):
            findings.append(finding)
        progress(row.size)
    orphans = [finding for name in sorted(unowned) if (finding := _orphan(name, repair))]
    if repair:
        ledger.sweep()
    elif left := [finding.name for finding in orphans if finding.detail == LEFT]:
        presence.await_tidying(LedgerEntry.objects.filter(pk__in=left[: ledger.BATCH]).exists)
        orphans = [again for finding in orphans if (again := _orphan(finding.name, repair))]
    return findings + orphans


def stored_rows() -> Iterator[Stored]:
    """In batches, so that no query stays open while the bytes are read."""
    for model in ledger.OWNERS:
        after = ""
        while rows := list(model.objects.filter(pk__gt=after).order_by("pk")[: ledger.BATCH]):
            yield from rows
            after = rows[-1].pk


def _loss(row: Stored) -> Finding | None:
    try:
        storage.open_verified(row).close()
    except (storage.MissingBytes, storage.DamagedBytes) as error:
        if row.still_exists():
            what = repr(row.filename) if isinstance(row, File) else "A part of an upload"
            if isinstance(error, storage.MissingBytes):
                return Finding("missing", row.pk, f"{what} is not in the storage. {LOST}")
            return Finding("damaged", row.pk, f"{what} differs from what was uploaded. {LOST}")
    return None


def _names(holder: Storage) -> list[str]:
    try:
        names = holder.listdir("")[1]
    except FileNotFoundError:
        return []
    return [name for name in names if not name.startswith(".")]  # the system's own


def _orphan(name: str, repair: bool) -> Finding | None:
    entries = LedgerEntry.objects.filter(pk=name)
    due = entries.filter(Q(reserved_until=None) | Q(reserved_until__lt=timezone.now())).exists()
    # One query, since a name moves between these tables while the server runs.
    owners = (model.objects.filter(pk=name).values("pk") for model in ledger.OWNERS)
    if not due and entries.values("pk").union(*owners).exists():
        return None
    with storage.outages():
        if not storage.current().exists(name):
            return None
    if due:
        return Finding("orphaned", name, LEFT, repair)
    return Finding("orphaned", name, FOREIGN)
