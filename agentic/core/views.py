"""What every /v1 viewset shares: the key check, JSON in and out, and the error envelope."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar

import orjson
from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, UnreadablePostError
from django.http.multipartparser import MultiPartParserError
from django.urls import URLPattern, re_path
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.viewsets import ViewSet

from agentic.core import db
from agentic.core.access import Caller, authenticate
from agentic.core.bodies import read_fields, read_json
from agentic.core.errors import ApiError

logger = logging.getLogger(__name__)

# Without this header the SDK's polling helpers sleep a second between looks.
POLL_HEADERS = {"openai-poll-after-ms": "100"}


def reply(data: Any, *, status: int = 200, headers: dict[str, str] | None = None) -> HttpResponse:
    body = orjson.dumps(data)
    headers = {"Content-Type": "application/json", "Content-Length": str(len(body))} | (
        headers or {}
    )
    return HttpResponse(body, status=status, headers=headers)


def as_api_error(error: Exception) -> ApiError:
    """What the caller is told of any exception; an unexpected one is logged."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, SuspiciousOperation | MultiPartParserError | UnreadablePostError):
        return ApiError(f"The request cannot be read: {error}")
    if isinstance(error, OperationalError | InterfaceError):
        logger.error("The database failed: %s", error)
        return ApiError("The database is unavailable or full. Try again.", status=503)
    logger.error("Unexpected error", exc_info=error)
    return ApiError("The server met an unexpected error; its log has the details.", status=500)


def error_reply(error: ApiError) -> HttpResponse:
    return reply(error.envelope(), status=error.status, headers=error.headers())


class ApiViewSet(ViewSet):
    """Actions return `reply(...)`. The SDKs' Accept headers are wrong, so none is negotiated."""

    authentication_classes = ()
    permission_classes = ()
    parser_classes = ()
    renderer_classes = ()
    http_method_names = ["get", "head", "post", "delete"]

    search_only_actions: ClassVar[frozenset[str]] = frozenset()
    caller: Caller

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.caller = authenticate(request.META)
        if self.caller.search_only and self.action not in self.search_only_actions:
            message = "This API key may only search and ask."
            raise ApiError(message, status=403, code="insufficient_permissions")

    def body(self) -> dict[str, Any]:
        return read_json(self.request._request)

    def query(self) -> dict[str, Any]:
        return read_fields(self.request._request.GET)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, MethodNotAllowed):
            exc = ApiError(f"This route takes only {self.headers['Allow']}.", status=405)
        return error_reply(as_api_error(exc))


def route(pattern: str, viewset: type[ApiViewSet], **actions: Any) -> URLPattern:
    """`route("files/{file_id}", FileViewSet, get="retrieve")`."""
    regex = pattern.replace("{", "(?P<").replace("}", r">[^/\x00]{1,256})")
    view: Callable[..., HttpResponseBase] = viewset.as_view(actions)
    return re_path(rf"^{regex}\Z", view)


def unknown_route(request: HttpRequest) -> HttpResponse:
    message = f"Unknown route: {request.method} {request.path[:200]!r}."
    if not request.path.startswith("/v1"):
        message += " The base URL must end in /v1."
    return error_reply(ApiError(message, status=404, code="unknown_url"))


def health(request: HttpRequest) -> HttpResponse:
    try:
        db.select("SELECT 1")
    except (OperationalError, InterfaceError) as error:
        return error_reply(as_api_error(error))
    return reply({"status": "ok"})
