"""Requests and replies of the Files and Uploads API."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints

from agentic.core import db
from agentic.core.bodies import NO_NUL
from agentic.core.paging import PageQuery
from agentic.core.schemas import Form, Schema, timestamp
from files.models import File, Upload, UploadPart

MAX_PARTS = 10_000


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError(NO_NUL)
    return text


Purpose = Literal["assistants", "user_data", "batch", "fine-tune", "vision", "evals"]
Filename = Annotated[
    str, StringConstraints(min_length=1, max_length=1024), AfterValidator(_storable)
]


class ExpiresAfter(Schema):
    anchor: Literal["created_at"]
    seconds: int = Field(ge=3600, le=2_592_000)


class ExpiresAfterForm(ExpiresAfter):
    model_config = ConfigDict(strict=False)


class FileFields(Schema):
    filename: Filename
    purpose: Purpose


class CreateFile(Form):
    model_config = ConfigDict(extra="forbid")

    purpose: Purpose
    expires_after: ExpiresAfterForm | None = None


class ListFiles(PageQuery):
    limit: int = Field(default=10_000, ge=1, le=10_000)
    purpose: str | None = None


class CreateUpload(FileFields):
    bytes: int = Field(ge=0)
    mime_type: str = Field(max_length=256)
    expires_after: ExpiresAfter | None = None


class CompleteUpload(Schema):
    part_ids: list[str] = Field(max_length=MAX_PARTS)
    md5: str | None = None


FILE_COLUMNS = ("id", "size", "filename", "purpose", "created_at", "expires_at")


def file_row_object(
    file_id: str,
    size: int,
    filename: str,
    purpose: str,
    created_at: datetime,
    expires_at: datetime | None,
) -> dict[str, Any]:
    """From the values of FILE_COLUMNS."""
    data = {
        "id": file_id,
        "object": "file",
        "bytes": size,
        "created_at": timestamp(db.as_time(created_at)),
        "filename": filename,
        "purpose": purpose,
        "status": "processed",
    }
    if expires_at:
        data["expires_at"] = timestamp(db.as_time(expires_at))
    return data


def file_object(file: File) -> dict[str, Any]:
    return file_row_object(*(getattr(file, column) for column in FILE_COLUMNS))


def upload_object(upload: Upload, file: File | None = None) -> dict[str, Any]:
    return {
        "id": upload.pk,
        "object": "upload",
        "bytes": upload.size,
        "created_at": timestamp(upload.created_at),
        "expires_at": timestamp(upload.expires_at),
        "filename": upload.filename,
        "purpose": upload.purpose,
        "status": upload.status,
        "file": file_object(file) if file else None,
    }


def part_object(part: UploadPart) -> dict[str, Any]:
    return {
        "id": part.pk,
        "object": "upload.part",
        "created_at": timestamp(part.created_at),
        "upload_id": part.upload_id,
    }
