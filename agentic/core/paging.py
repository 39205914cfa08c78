"""Cursor paging, shared by every list."""

from collections.abc import Callable
from typing import Any, Literal

from django.db.models import QuerySet
from pydantic import Field

from agentic.core.ids import is_id
from agentic.core.schemas import Form, invalid

Position = Callable[[str], object | None]


class PageQuery(Form):
    limit: int = Field(default=20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None
    before: str | None = None


def by_id(prefix: str) -> Position:
    """For rows keyed by `new_id(prefix)`: a cursor is its own position, deleted or not."""
    return lambda cursor: cursor if is_id(cursor, prefix) else None


def page(
    rows: QuerySet[Any, Any],
    query: PageQuery,
    position: Position,
    present: Callable[[list[Any]], list[dict[str, Any]]],
) -> dict[str, Any]:
    """One page of `rows` by primary key. `position` gives a cursor's key, or None if unknown."""
    ascending = query.order == "asc"
    for param, cursor in (("after", query.after), ("before", query.before)):
        if not cursor:
            continue
        if (key := position(cursor)) is None:
            raise invalid(param, "this is not the ID of an object in the list")
        rows = rows.filter(**{"pk__gt" if ascending == (param == "after") else "pk__lt": key})
    backwards = bool(query.before and not query.after)
    found = list(rows.order_by("pk" if ascending != backwards else "-pk")[: query.limit + 1])
    data = present(found[: query.limit][:: -1 if backwards else 1])
    return listing(data, has_more=len(found) > query.limit)


def listing(data: list[dict[str, Any]], *, has_more: bool) -> dict[str, Any]:
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
        "has_more": has_more,
    }
