"""The WSGI application: the API without the admin's middleware, everything else with it."""

import functools
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any

import django
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpResponse
from django.utils.http import parse_header_parameters

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentic.settings")
django.setup(set_prefix=False)

from agentic.core import request_counts, request_ids  # noqa: E402
from agentic.core.errors import ApiError  # noqa: E402
from agentic.core.views import error_reply  # noqa: E402

# In one process. A request holds a thread until its reply has been sent, a stream too.
MAX_IN_FLIGHT = 512
API_PATHS = ("/v1", "/health", "/metrics")
# Called by a client whose base URL lacks the /v1, which must be told so in JSON.
UNVERSIONED = ("/files", "/uploads", "/vector_stores", "/responses", "/models")


class ApiRequest(WSGIRequest):
    def _set_content_type_params(self, meta: dict[str, Any]) -> None:
        """Django's would raise on a malformed header, and decode the URL in any codec it names."""
        try:
            parsed = parse_header_parameters(meta.get("CONTENT_TYPE", ""))
        except (ValueError, LookupError):
            parsed = "", {}
        self.content_type, self.content_params = parsed


class ApiHandler(WSGIHandler):
    request_class = ApiRequest

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        respond: Any = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]
        self._middleware_chain = request_counts.counting(respond)


_api = ApiHandler()
_pages = functools.cache(WSGIHandler)
_slots = threading.Semaphore(MAX_IN_FLIGHT)


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    request_id = request_ids.assign(environ)

    def start(status: str, headers: list[tuple[str, str]]) -> None:
        start_response(status, [*headers, (request_ids.HEADER, request_id)])

    if not _slots.acquire(blocking=False):
        busy = error_reply(
            ApiError("The server is busy. Try again.", status=503, code="overloaded")
        )
        request_counts.record("overloaded", busy.status_code, 0.0)
        start("503 Service Unavailable", list(busy.items()))
        return [busy.content]
    try:
        response = _respond(environ, start)
    except BaseException:
        _slots.release()
        raise
    response._resource_closers.append(_slots.release)
    if not isinstance(response, HttpResponse):
        return response
    # Granian sends a list in one piece, and anything else through a slower channel.
    response.close()
    return [response.content]


def _respond(environ: dict[str, Any], start_response: Any) -> Any:
    path = environ["PATH_INFO"]
    environ.pop("wsgi.file_wrapper", None)  # so that the result is always Django's response
    if not path.startswith(("/v1/", *UNVERSIONED)) and path not in API_PATHS:
        return _pages()(environ, start_response)
    if not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] == "POST":
        # Django reads a chunked body as empty. Let it read to the end: the parsers count bytes.
        environ["CONTENT_LENGTH"] = str(sys.maxsize)
        environ["agentic.unknown_length"] = True
    return _api(environ, start_response)
