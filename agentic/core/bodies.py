"""Reading JSON bodies and query strings within the stated limits."""

from typing import Any

import orjson
from django.http import HttpRequest, QueryDict

from agentic.config import config
from agentic.core.errors import ApiError
from agentic.core.schemas import invalid, param_path

NO_NUL = "text cannot hold the character U+0000"


def declared_length(request: HttpRequest) -> int:
    """The body's Content-Length; 0 for a chunked body, which has to be counted as it is read."""
    length = str(request.META.get("CONTENT_LENGTH", ""))
    return int(length) if length.isdecimal() and "agentic.unknown_length" not in request.META else 0


def read_json(request: HttpRequest) -> dict[str, Any]:
    """The body as an object, whatever its Content-Type says. An empty body is `{}`."""
    limit = config().server.max_request_body_size_bytes
    if declared_length(request) > limit:
        raise _too_large(limit)
    body = bytearray()
    while block := request.read(256 * 1024):
        body += block
        if len(body) > limit:
            raise _too_large(limit)
    try:
        data = orjson.loads(body) if body.strip() else {}
    except orjson.JSONDecodeError as error:
        raise ApiError(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    if not isinstance(data, dict):
        raise ApiError("The body must be a JSON object.", code="invalid_json")
    if b"\\u0000" in body:
        refuse_nul(data)
    return data


def read_fields(fields: QueryDict) -> dict[str, Any]:
    """A query string or a form's text fields; of a repeated name, the last value."""
    data = fields.dict()
    refuse_nul(data)
    return data


def _too_large(limit: int) -> ApiError:
    message = f"The body is larger than {limit:,} bytes (server.max_request_body_size_bytes)."
    return ApiError(message, status=413, code="request_too_large")


def refuse_nul(data: dict[str, Any]) -> None:
    """PostgreSQL stores no U+0000, and both databases must behave alike."""
    pending: list[tuple[Any, str]] = [(data, "")]
    while pending:
        parent, path = pending.pop()
        for step, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
            if any(isinstance(text, str) and "\0" in text for text in (step, value)):
                raise invalid(param_path([step], path).replace("\0", ""), NO_NUL)
            if isinstance(value, dict | list):
                pending.append((value, param_path([step], path)[:200]))
