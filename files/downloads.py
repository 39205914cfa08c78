"""A file's bytes as an HTTP response, for the API and the admin."""

import re

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header

from agentic.core import db
from agentic.core.errors import not_found
from files import storage
from files.models import File


def download(file: File) -> HttpResponseBase:
    """Always an attachment, so that no browser renders it in this server's origin."""
    db.release_connection()
    try:
        stream = storage.open_verified(file)
    except storage.MissingBytes:
        if file.still_exists():
            raise
        raise not_found("file", file.pk) from None
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", file.filename)
    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Length": str(file.size),
        "Content-Disposition": content_disposition_header(True, name),
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox",
    }
    if file.size <= storage.BLOCK_BYTES:
        with stream:
            return HttpResponse(stream.read(), headers=headers)
    response = StreamingHttpResponse(storage.blocks(stream), headers=headers)
    response._resource_closers.append(stream.close)  # type: ignore[attr-defined]
    return response
