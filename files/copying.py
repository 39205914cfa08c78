"""Copies an install's bytes to another storage."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

from django.core.files.storage import Storage

from files import ledger, storage
from files.models import Stored
from files.storage import DamagedBytes, MissingBytes
from files.verification import stored_rows

THREADS = 4


@dataclass
class Report:
    copied: int = 0
    already_there: int = 0
    failed: dict[str, str] = field(default_factory=dict)


def copy_all(
    *, source: Storage, target: Storage, progress: Callable[[int], object] = lambda size: None
) -> Report:
    """Reads each copy back. It never changes the source, and can be run again after any failure."""
    report, rows = Report(), stored_rows()
    with ThreadPoolExecutor(THREADS) as pool:
        while batch := list(islice(rows, ledger.BATCH)):
            outcomes = pool.map(lambda row: _copy(row, source, target), batch)
            for row, outcome in zip(batch, outcomes, strict=True):
                if outcome is True:
                    report.copied += 1
                elif outcome is False:
                    report.already_there += 1
                elif row.still_exists():
                    report.failed[row.pk] = outcome
                progress(row.size)
    return report


def _copy(row: Stored, source: Storage, target: Storage) -> bool | str:
    """Whether it had to be copied, or why it cannot be."""
    if _holds(target, row):
        return False
    try:
        stream = storage.open_verified(row, source)
    except MissingBytes:
        return "missing from the source"
    except DamagedBytes:
        return "damaged in the source"
    with stream, storage.outages():
        target.delete(row.pk)  # what an interrupted run left of it
        storage.save(row.pk, stream, row.size, target)
    return _holds(target, row) or "the copy reads back differently"


def _holds(target: Storage, row: Stored) -> bool:
    try:
        storage.open_verified(row, target).close()
    except (MissingBytes, DamagedBytes):
        return False
    return True
