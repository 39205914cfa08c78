from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.utils import timezone
from rest_framework.request import Request

from agentic.config import config
from agentic.core import db, paging
from agentic.core.errors import ApiError, not_found
from agentic.core.views import ApiViewSet, reply
from files import schemas, services, uploads
from files.downloads import download
from files.models import FILE_PREFIX, File, FileQuerySet, Upload
from files.multipart import FileForm
from files.storage import Spool

_RETRIEVE = (
    f"SELECT {', '.join(schemas.FILE_COLUMNS)} FROM files_file WHERE id = %s AND project_id = %s"
)


class FileViewSet(ApiViewSet):
    def create(self, request: Request) -> HttpResponse:
        db.release_connection()
        with Spool() as spool:
            form = FileForm("file", spool, config().files.max_bytes, services.too_large("file"))
            form.read(request._request)
            fields = schemas.CreateFile.parse(form.fields)
            file = services.create_file(
                project_id=self.caller.project_id,
                filename=form.filename or "",
                purpose=fields.purpose,
                content=spool,
                expires_after_seconds=_seconds(fields.expires_after),
            )
        return reply(schemas.file_object(file))

    def list(self, request: Request) -> HttpResponse:
        query = schemas.ListFiles.parse(self.query())
        files = self._files().filter(purpose=query.purpose) if query.purpose else self._files()
        rows = files.values_list(*schemas.FILE_COLUMNS)
        return reply(paging.page(rows, query, paging.by_id(FILE_PREFIX), _file_objects))

    def retrieve(self, request: Request, file_id: str) -> HttpResponse:
        for row in db.select(_RETRIEVE, [file_id, self.caller.project_id]):
            expires_at = row[-1]
            if expires_at is None or db.as_time(expires_at) > timezone.now():
                return reply(schemas.file_row_object(*row))
        raise not_found("file", file_id)

    def content(self, request: Request, file_id: str) -> HttpResponseBase:
        file = self._files().filter(pk=file_id).first()
        if file is None:
            raise not_found("file", file_id)
        return download(file)

    def destroy(self, request: Request, file_id: str) -> HttpResponse:
        if not services.delete_files(self._files().filter(pk=file_id)):
            raise not_found("file", file_id)
        return reply({"id": file_id, "object": "file", "deleted": True})

    def _files(self) -> FileQuerySet:
        return File.objects.filter(project_id=self.caller.project_id).unexpired()


class UploadViewSet(ApiViewSet):
    def create(self, request: Request) -> HttpResponse:
        body = schemas.CreateUpload.parse(self.body())
        upload = uploads.create_upload(
            project_id=self.caller.project_id,
            filename=body.filename,
            purpose=body.purpose,
            size=body.bytes,
            expires_after_seconds=_seconds(body.expires_after),
        )
        return reply(schemas.upload_object(upload))

    def add_part(self, request: Request, upload_id: str) -> HttpResponse:
        upload = self._pending(upload_id)
        db.release_connection()
        limit = min(uploads.MAX_PART_BYTES, config().files.max_bytes)
        message = f"The part is larger than {limit:,} bytes."
        too_large = ApiError(message, status=413, param="data", code="file_too_large")
        with Spool() as spool:
            FileForm("data", spool, limit, too_large).read(request._request)
            return reply(schemas.part_object(uploads.add_part(upload=upload, spool=spool)))

    def complete(self, request: Request, upload_id: str) -> HttpResponse:
        upload = self._pending(upload_id)
        body = schemas.CompleteUpload.parse(self.body())
        file = uploads.complete_upload(upload=upload, part_ids=body.part_ids, md5=body.md5)
        return reply(schemas.upload_object(upload, file))

    def cancel(self, request: Request, upload_id: str) -> HttpResponse:
        upload = self._pending(upload_id)
        uploads.cancel_upload(upload=upload)
        return reply(schemas.upload_object(upload))

    def _pending(self, upload_id: str) -> Upload:
        return uploads.pending_upload(project_id=self.caller.project_id, upload_id=upload_id)


def _seconds(expires_after: schemas.ExpiresAfter | None) -> int | None:
    return expires_after.seconds if expires_after else None


def _file_objects(rows: list[tuple[Any, ...]]) -> list[dict[str, Any]]:
    return [schemas.file_row_object(*row) for row in rows]
