"""What the API, the admin and the commands do to files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agentic.config import config
from agentic.core import db
from agentic.core.errors import ApiError
from files import ledger
from files.models import File
from files.schemas import FileFields
from files.storage import Spool

BATCH_FILE_SECONDS = 30 * 24 * 3600

# Apps that refer to files add a function here. Each gets the IDs about to be deleted, inside the
# deleting transaction and with their rows locked, and removes what it holds of them.
before_delete: list[Callable[[Sequence[str]], None]] = []


def too_large(param: str) -> ApiError:
    message = f"The file is larger than {config().files.max_bytes:,} bytes (files.max_bytes)."
    return ApiError(message, status=413, param=param, code="file_too_large")


def create_file(
    *,
    project_id: int,
    filename: str,
    purpose: str,
    content: Iterable[bytes] | Spool,
    expires_after_seconds: int | None = None,
) -> File:
    """Returns once the bytes are durable and the row is committed; otherwise nothing is left."""
    FileFields.parse({"filename": filename, "purpose": purpose})
    with spooled(content) as spool:
        file = new_file(project_id, filename, purpose, expires_after_seconds)
        with ledger.storing(file, spool):
            return file


@contextmanager
def creating_files(pairs: Sequence[tuple[File, Spool]]) -> Iterator[None]:
    """Saves up to `ledger.BATCH` new files, all or none. The block runs in their transaction."""
    with ledger.storing_all(pairs):
        File.objects.bulk_create(file for file, _ in pairs)
        yield


def new_file(project_id: int, filename: str, purpose: str, seconds: int | None) -> File:
    """A row that is not saved yet."""
    file = File(project_id=project_id, filename=filename, purpose=purpose)
    if seconds := seconds or (BATCH_FILE_SECONDS if purpose == "batch" else None):
        file.expires_at = file.created_at + timedelta(seconds=seconds)
    return file


@contextmanager
def spooled(content: Iterable[bytes] | Spool) -> Iterator[Spool]:
    if isinstance(content, Spool):
        yield content
        return
    with Spool() as spool:
        for block in content:
            if spool.size + len(block) > config().files.max_bytes:
                raise too_large("file")
            spool.write(block)
        yield spool


def delete_files(files: QuerySet[File]) -> int:
    """Returns how many were deleted; one that is already gone is no error."""
    wanted = sorted(set(files.values_list("pk", flat=True)))
    count = 0
    for batch in db.batches(wanted, ledger.BATCH):
        with db.writing():
            rows = File.objects.filter(pk__in=batch)
            # A stronger lock would stop the foreign key checks of a writer that `forget` waits for.
            locked = rows.select_for_update(no_key=True).order_by("pk")
            if ids := list(locked.values_list("pk", flat=True)):
                for forget in before_delete:
                    forget(ids)
                rows.delete()
                ledger.release(ids)
        count += len(ids)
    return count


def delete_expired_files() -> int:
    return delete_files(File.objects.filter(expires_at__lte=timezone.now()))
