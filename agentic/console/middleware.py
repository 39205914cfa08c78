from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBadRequest, HttpResponseBase

URLCONF = "agentic.console.urls"
# Should a document's text ever reach a page unescaped, it still cannot run or call out.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)

Handler = Callable[[HttpRequest], HttpResponseBase]


def pages(get_response: Handler) -> Handler:
    """Routes a request to the console, whose code the API's own routes therefore never import."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponseBadRequest("An address cannot hold the character U+0000.")
        request.urlconf = URLCONF
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware
