"""Files that arrive in parts."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import timedelta

from django.db.models import F, QuerySet
from django.utils import timezone

from agentic.config import MIB, config
from agentic.core import db
from agentic.core.errors import ApiError, not_found
from agentic.core.schemas import invalid
from files import ledger, services, storage
from files.models import File, Upload, UploadPart
from files.schemas import MAX_PARTS
from files.storage import Spool, StorageError

LIFETIME = timedelta(hours=1)
REMEMBERED = timedelta(days=1)
MAX_PART_BYTES = 64 * MIB


def create_upload(
    *, project_id: int, filename: str, purpose: str, size: int, expires_after_seconds: int | None
) -> Upload:
    if size > config().files.max_bytes:
        raise invalid("bytes", services.too_large("bytes").message.replace("The", "the", 1))
    now = timezone.now()
    with db.writing():
        return Upload.objects.create(
            project_id=project_id,
            filename=filename,
            purpose=purpose,
            size=size,
            file_expires_after_seconds=expires_after_seconds,
            created_at=now,
            expires_at=now + LIFETIME,
        )


def pending_upload(*, project_id: int, upload_id: str) -> Upload:
    upload = Upload.objects.filter(project_id=project_id, pk=upload_id).first()
    if upload is None:
        raise not_found("upload", upload_id)
    if upload.status == Upload.Status.PENDING and upload.expires_at <= timezone.now():
        upload.status = Upload.Status.EXPIRED
    if upload.status != Upload.Status.PENDING:
        raise ApiError(f"This upload is already {upload.status}.", code="upload_not_pending")
    return upload


def add_part(*, upload: Upload, spool: Spool) -> UploadPart:
    part = UploadPart(upload=upload)
    # There is room for parts that a client sent again because it missed the answer.
    room = 2 * upload.size + 2 * MAX_PART_BYTES
    with ledger.storing(part, spool):
        counted = (
            _if_pending(upload)
            .filter(part_count__lt=MAX_PARTS, received_bytes__lte=room - spool.size)
            .update(part_count=F("part_count") + 1, received_bytes=F("received_bytes") + spool.size)
        )
        if not counted:
            _require_pending(upload)
            raise invalid("data", f"this upload takes {MAX_PARTS:,} parts of {room:,} bytes in all")
    return part


def complete_upload(*, upload: Upload, part_ids: Sequence[str], md5: str | None) -> File:
    parts = _chosen_parts(upload, part_ids)
    db.release_connection()
    with services.spooled(_joined(upload, parts, md5)) as spool:
        file = services.new_file(
            upload.project_id, upload.filename, upload.purpose, upload.file_expires_after_seconds
        )
        with ledger.storing(file, spool):
            _finish(upload, Upload.Status.COMPLETED)
    return file


def cancel_upload(*, upload: Upload) -> None:
    with db.writing():
        _finish(upload, Upload.Status.CANCELLED)


def expire_uploads() -> None:
    now = timezone.now()
    overdue = Upload.objects.filter(status=Upload.Status.PENDING, expires_at__lte=now)
    for upload in list(overdue):
        with db.writing():
            if overdue.filter(pk=upload.pk).update(status=Upload.Status.EXPIRED):
                _drop_parts(upload)
    old = Upload.objects.filter(expires_at__lte=now - REMEMBERED)
    if old.exists():
        with db.writing():
            old.delete()


def _chosen_parts(upload: Upload, part_ids: Sequence[str]) -> list[UploadPart]:
    known = {part.pk: part for part in upload.parts.all()}
    for place, part_id in enumerate(part_ids):
        if part_id not in known:
            _require_pending(upload)
            raise not_found("part of this upload", part_id, param=f"part_ids[{place}]")
    if len(set(part_ids)) < len(part_ids):
        raise invalid("part_ids", "a part is listed twice")
    parts = [known[part_id] for part_id in part_ids]
    if (size := sum(part.size for part in parts)) != upload.size:
        raise invalid("part_ids", f"the parts hold {size:,} bytes, not the {upload.size:,} stated")
    return parts


def _joined(upload: Upload, parts: Sequence[UploadPart], md5: str | None) -> Iterator[bytes]:
    digest = hashlib.md5(usedforsecurity=False)
    for part in parts:
        try:
            stream = storage.open_verified(part)
        except StorageError:
            _require_pending(upload)  # whoever ended it meanwhile took its parts
            raise
        with stream, storage.outages():
            for block in storage.blocks(stream):
                if md5:
                    digest.update(block)
                yield block
    if md5 and md5.lower() != digest.hexdigest():
        raise invalid("md5", f"the parts, in this order, have the MD5 {digest.hexdigest()}")


def _if_pending(upload: Upload) -> QuerySet[Upload]:
    return Upload.objects.filter(
        pk=upload.pk, status=Upload.Status.PENDING, expires_at__gt=timezone.now()
    )


def _require_pending(upload: Upload) -> None:
    pending_upload(project_id=upload.project_id, upload_id=upload.pk)


def _finish(upload: Upload, status: Upload.Status) -> None:
    if not _if_pending(upload).update(status=status):
        _require_pending(upload)
    upload.status = status
    _drop_parts(upload)


def _drop_parts(upload: Upload) -> None:
    ledger.release(list(upload.parts.values_list("pk", flat=True)))
    upload.parts.all().delete()
