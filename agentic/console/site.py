"""The admin site, its navigation, and what its pages share."""

from typing import Any

from django.contrib.admin import AdminSite
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse

from agentic.config import config
from agentic.console import login

VIEW_STORES = "vector_stores.view_vectorstore"
VIEW_DOCUMENTS = "vector_stores.view_vectorstorefile"

# Each entry: its label, its icon, and its model or else its page's name.
_NAVIGATION = {
    "": [("Home", "home", "index"), ("Playground", "search", "playground")],
    "Content": [
        ("Stores", "store", "vector_stores.vectorstore"),
        ("Store files", "file", "vector_stores.vectorstorefile"),
        ("Batches", "batch", "vector_stores.filebatch"),
        ("Uploads", "upload", "files.file"),
        ("Responses", "chat", "responses_api.storedresponse"),
    ],
    "Access": [
        ("Projects", "folder", "core.project"),
        ("API keys", "key", "core.apikey"),
        ("Users", "user", "auth.user"),
        ("Groups", "group", "auth.group"),
        ("Log", "clock", "admin.logentry"),
    ],
}


def may(request: HttpRequest, *permissions: str) -> bool:
    """As in the stock admin, whoever may change something may view it."""
    has = request.user.has_perm
    return all(has(name) or has(name.replace(".view_", ".change_")) for name in permissions)


def require(request: HttpRequest, *permissions: str) -> None:
    if not may(request, *permissions):
        raise PermissionDenied


def admin_url(model: type[Model], page: str, *args: Any) -> str:
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def api_url(request: HttpRequest) -> str:
    return f"{config().server.public_url or request.build_absolute_uri('/').rstrip('/')}/v1"


class ConsoleSite(AdminSite):
    site_title = site_header = "Agentic File Search"
    site_url = None
    enable_nav_sidebar = False
    empty_value_display = "–"
    login_form = login.LoginForm

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        navigation = {
            group: [link for entry in entries if (link := _link(request, *entry))]
            for group, entries in _NAVIGATION.items()
        }
        return super().each_context(request) | {"navigation": navigation}

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().login(request, extra_context)
        login.finish(request, response)
        return response

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def page(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        return TemplateResponse(
            request, f"console/{template}.html", self.each_context(request) | context
        )


def _link(request: HttpRequest, label: str, icon: str, target: str) -> dict[str, Any] | None:
    app, _, model = target.partition(".")
    needs = [f"{app}.view_{model}"] if model else []
    if not may(request, *([VIEW_STORES, VIEW_DOCUMENTS] if target == "playground" else needs)):
        return None
    url = reverse(f"admin:{app}_{model}_changelist" if model else f"admin:{target}")
    current = request.path == url if target == "index" else request.path.startswith(url)
    return {"label": label, "icon": icon, "url": url, "current": current}


site = ConsoleSite()
