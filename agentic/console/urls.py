from django.urls import URLPattern, path
from django.views.generic import RedirectView

from agentic.console import health, home, playground, reader
from agentic.console.admin import site

_pages: list[URLPattern] = [
    path(route, site.admin_view(view), name=name)
    for route, view, name in [
        ("", home.page, "index"),
        ("live/", home.live, "live"),
        ("health/<slug:name>/", health.fragment, "health"),
        ("playground/", playground.page, "playground"),
        ("playground/search/<slug:mode>/", playground.column, "playground_search"),
        ("playground/ask/", playground.ask, "playground_ask"),
        ("passage/", reader.open_passage, "passage"),
    ]
]

urlpatterns = [
    path("admin/", ([*_pages, *site.get_urls()], "admin", site.name)),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
