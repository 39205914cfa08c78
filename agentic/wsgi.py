"""The WSGI application: the API without the admin's middleware, everything else with it."""

import functools
import os
import sys
from collections.abc import Iterable
from typing import Any

import django
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentic.settings")
django.setup(set_prefix=False)


class ApiHandler(WSGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


_api = ApiHandler()
_pages = functools.cache(WSGIHandler)


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    path = environ["PATH_INFO"]
    if not path.startswith("/v1/") and path not in ("/v1", "/health"):
        return _pages()(environ, start_response)
    if not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] == "POST":
        # Django reads a chunked body as empty. Let it read to the end: the parsers count bytes.
        environ["CONTENT_LENGTH"] = str(sys.maxsize)
        environ["agentic.unknown_length"] = True
    return _api(environ, start_response)
