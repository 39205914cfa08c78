"""The playground's form, and the search options that it stands for."""

from typing import Any

import orjson
from django import forms
from django.http import QueryDict

from agentic.console.forms import Form, JsonObjectField, store_choices
from agentic.core.errors import ApiError
from vector_stores.models import VectorStore
from vector_stores.search.options import MAX_QUERY_CHARS

OPERATORS = {
    "eq": "is",
    "ne": "is not",
    "gt": "is over",
    "gte": "is at least",
    "lt": "is under",
    "lte": "is at most",
    "in": "is one of",
    "nin": "is none of",
}


class QueryForm(Form):
    """Beside its fields, it reads one `key`, `op` and `value` for each condition."""

    store = forms.ChoiceField()
    q = forms.CharField(label="Query", max_length=MAX_QUERY_CHARS)
    limit = forms.IntegerField(label="Results", required=False, min_value=1, max_value=50)
    threshold = forms.FloatField(label="Lowest score", required=False, min_value=0, max_value=1)
    model = forms.CharField(required=False, max_length=256)
    filters = JsonObjectField(
        label="Or a filter in the API's JSON",
        example='{"type": "or", "filters": [{"type": "eq", "key": "region", "value": "emea"}]}',
        rows=2,
    )

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields["store"].choices = store_choices(data.get("store", ""))  # type: ignore[attr-defined]
        rows = zip(*(data.getlist(name) for name in ("key", "op", "value")), strict=False)
        self.conditions = [(key.strip(), op, value) for key, op, value in rows if key.strip()]

    def chosen_store(self) -> VectorStore | None:
        """The store asked for, or else the one used last."""
        stores = VectorStore.objects.select_related("generation")
        chosen = stores.filter(pk=self.data.get("store", "")).first()
        return chosen or stores.order_by("-last_active_at").first()

    def parsed(self) -> tuple[VectorStore, str, dict[str, Any]]:
        """The store, the query, and the options in the API's words."""
        for name, errors in self.errors.items():
            raise ApiError(f"{self[name].label}: {errors[0]}")
        data, store = self.cleaned_data, self.chosen_store()
        if store is None or store.pk != data["store"]:
            raise ApiError("The store has been deleted.")
        options: dict[str, Any] = {"max_num_results": data["limit"] or 5}
        filters = [_comparison(*condition) for condition in self.conditions]
        filters += [data["filters"]] if data["filters"] else []
        if filters:
            options["filters"] = {"type": "and", "filters": filters} if filters[1:] else filters[0]
        if data["threshold"]:
            options["ranking_options"] = {"score_threshold": data["threshold"]}
        return store, data["q"], options


def _comparison(key: str, op: str, text: str) -> dict[str, Any]:
    value = [_value(item) for item in text.split(",")] if op in ("in", "nin") else _value(text)
    return {"type": op, "key": key, "value": value}


def _value(text: str) -> Any:
    """A number or a boolean if it reads as one; quotation marks make it a string."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text.strip()
    return value if isinstance(value, str | int | float) else text.strip()
