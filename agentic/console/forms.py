"""Fields and a base for the console's forms. The API's own schemas have the last word."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from django import forms
from django.core.exceptions import ValidationError

from agentic.core.bodies import refuse_nul
from agentic.core.errors import ApiError
from agentic.core.models import DEFAULT_PROJECT, Project
from vector_stores.models import VectorStore

STORE_CHOICES = 500


@contextmanager
def as_form_error() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise ValidationError(error.message) from None


class Form(forms.Form):
    @classmethod
    def initial_for(cls, subject: Any) -> dict[str, Any]:
        """The values to start from when the form is about one object."""
        return {}


class JsonObjectField(forms.CharField):
    def __init__(self, *, example: str, rows: int = 4, **options: Any) -> None:
        attrs = {"rows": rows, "class": "mono", "placeholder": example, "spellcheck": "false"}
        super().__init__(required=False, widget=forms.Textarea(attrs), **options)
        self._example = example

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode() if value else ""

    def clean(self, value: Any) -> dict[str, Any]:
        try:
            data = orjson.loads(super().clean(value) or "{}")
        except orjson.JSONDecodeError as error:
            raise ValidationError(f"This is not valid JSON: {error}.") from None
        if not isinstance(data, dict):
            raise ValidationError(f"Write a JSON object, such as {self._example}")
        with as_form_error():
            refuse_nul(data)
        return data


def project_field() -> forms.Field:
    return forms.ModelChoiceField(
        Project.objects.order_by("name"),
        to_field_name="name",
        initial=DEFAULT_PROJECT,
        empty_label=None,
        help_text="A key opens the stores of its own project alone.",
    )


def store_choices(*include: str) -> list[tuple[str, list[tuple[str, str]]]]:
    """The stores used last, and those with these IDs, grouped by project."""
    rows = VectorStore.objects.values_list("project__name", "name", "pk")
    found = {*rows.order_by("-last_active_at")[:STORE_CHOICES], *rows.filter(pk__in=include)}
    groups: dict[str, list[tuple[str, str]]] = {}
    for project, name, pk in sorted(found):
        groups.setdefault(project, []).append((pk, name[:80] or pk))
    return list(groups.items())
