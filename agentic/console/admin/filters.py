"""List filters that stay cheap however large the tables are."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from agentic.console import overview
from agentic.console.admin.base import short
from vector_stores.models import VectorStore

Choices = list[tuple[str, str]]
STORES_SHOWN = 12


class StoreFilter(admin.SimpleListFilter):
    """The stores used last; any other is reached from its own page."""

    title = "store"
    parameter_name = "store"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        rows = VectorStore.objects.values_list("pk", "name")
        found = dict(rows.order_by("-last_active_at")[:STORES_SHOWN])
        if chosen := self.value():
            found[chosen] = rows.filter(pk=chosen).values_list("name", flat=True).first() or ""
        return [(pk, short(name or pk, 40)) for pk, name in found.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(store_id=self.value()) if self.value() else queryset


class LinkedFilter(admin.SimpleListFilter):
    """Shown only when a link from another page has set it."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [(value, short(value, 60))] if (value := self.value()) else []


class BatchFilter(LinkedFilter):
    title = "batch"
    parameter_name = "batch"

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(batches=self.value())


class CauseFilter(LinkedFilter):
    title = "cause of failure"
    parameter_name = "cause"

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return overview.failed(queryset).filter(cause=self.value())


class WarningFilter(admin.SimpleListFilter):
    title = "warnings"
    parameter_name = "warnings"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Choices:
        return [("yes", "Partly unread")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.exclude(warnings=[]) if self.value() else queryset
