"""An ID for each request, in its reply and in whatever is logged while it runs."""

import logging
import re
import secrets
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

HEADER = "x-request-id"

current: ContextVar[str] = ContextVar("request_id", default="")
_usable = re.compile(r"[\w.:=-]{1,128}", re.ASCII).fullmatch


def assign(environ: Mapping[str, Any]) -> str:
    """Keeps the ID that a proxy or the client gave, so that their logs match ours."""
    given = environ.get("HTTP_X_REQUEST_ID", "")
    request_id = given if _usable(given) else f"req_{secrets.token_hex(12)}"
    current.set(request_id)
    return request_id


class LogFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.request = f" [{request_id}]" if (request_id := current.get()) else ""
        return True
