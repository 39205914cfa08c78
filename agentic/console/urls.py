from django.urls import path
from django.views.generic import RedirectView

from agentic.console import health, home, playground, reader
from agentic.console.admin import site

_staff = site.admin_view
_pages = [
    path("", _staff(home.page), name="index"),
    path("health/<slug:name>/", _staff(health.fragment), name="health"),
    path("playground/", _staff(playground.page), name="playground"),
    path("playground/search/<slug:mode>/", _staff(playground.column), name="playground_search"),
    path("playground/ask/", _staff(playground.ask), name="playground_ask"),
    path("passage/", _staff(reader.open_passage), name="passage"),
]

urlpatterns = [
    path("admin/", ([*_pages, *site.get_urls()], "admin", site.name)),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
