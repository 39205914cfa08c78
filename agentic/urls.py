"""The API's routes. The console's are in agentic.console.urls."""

from django.urls import include, path, re_path

from agentic.core.views import health, route, unknown_route
from agentic.metrics import MetricsViewSet

urlpatterns = [
    path("v1/", include("vector_stores.urls")),
    path("v1/", include("files.urls")),
    path("v1/", include("responses_api.urls")),
    path("health", health),
    route("metrics", MetricsViewSet, get="list"),
    re_path("", unknown_route),
]
