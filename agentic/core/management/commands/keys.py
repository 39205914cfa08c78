from typing import Any

from django.apps import apps
from django.core.management.base import CommandError, CommandParser
from django.db.models import Q, QuerySet

from agentic.core import db, keys
from agentic.core.commands import ServiceCommand
from agentic.core.models import DEFAULT_PROJECT, ApiKey, Project


class Command(ServiceCommand):
    help = "Create, list and revoke API keys."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key; it is shown only once")
        create.add_argument("name", metavar="NAME", help="who or what uses the key")
        create.add_argument("--project", default=DEFAULT_PROJECT, help="created if it is new")
        create.add_argument("--search-only", action="store_true", help="may only search and ask")
        create.add_argument(
            "--store",
            action="append",
            default=[],
            help="a store's ID or name; the key only searches these (repeatable)",
        )
        listing = actions.add_parser("list", help="list keys, without their secrets")
        revoke = actions.add_parser("revoke", help="stop a key from working, at once")
        revoke.add_argument("key", metavar="KEY", help="the key's ID, its name or the key itself")
        for action in (listing, revoke):
            action.add_argument("--project", help="only this project's")
        for action in (create, listing, revoke):
            super().add_arguments(action)

    def run(self, **options: Any) -> None:
        self.report(*getattr(self, f"_{options['action']}")(**options))

    def _create(
        self, *, name: str, project: str, search_only: bool, store: list[str], **_: Any
    ) -> tuple[Any, str]:
        with db.writing():
            owner = keys.project_named(project)
            store_ids = [_store_id(owner, wanted) for wanted in store]
            key, secret = keys.create_key(
                project=owner, name=name, search_only=search_only, store_ids=store_ids
            )
        return _describe(key) | {"key": secret}, secret

    def _list(self, *, project: str | None, **_: Any) -> tuple[Any, str]:
        found = list(_keys_of(project))
        rows = [("ID", "NAME", "PROJECT", "KEY", "ACCESS", "LAST USED"), *map(_row, found)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return [_describe(key) for key in found], "\n".join(lines)

    def _revoke(self, *, key: str, project: str | None, **_: Any) -> tuple[Any, str]:
        named = Q(name=key) | Q(digest=keys.digest(key))
        by_id = _keys_of(project).filter(pk=int(key)) if key.isdecimal() else None
        matches = by_id or _keys_of(project).filter(named)
        found = list(matches.filter(revoked_at=None) or matches[:1])
        if not found:
            raise CommandError("No key has this ID, name or value. See `agentic keys list`.")
        if len(found) > 1:
            ids = ", ".join(str(match.pk) for match in found)
            raise CommandError(f"Several keys have this name. Give one of their IDs: {ids}.")
        (match,) = found
        with db.writing():
            keys.revoke_keys(ApiKey.objects.filter(pk=match.pk))
        match.refresh_from_db()
        return _describe(match), f"Revoked key {match.pk}, {match.name!r}."


def _keys_of(project: str | None) -> QuerySet[ApiKey]:
    found = ApiKey.objects.select_related("project").order_by("pk")
    if project and not Project.objects.filter(name=project).exists():
        raise CommandError(f"No project is named {project!r}.")
    return found.filter(project__name=project) if project else found


def _store_id(project: Project, wanted: str) -> str:
    stores = apps.get_model("vector_stores", "VectorStore").objects.filter(project=project)
    ids = list(stores.filter(Q(pk=wanted) | Q(name=wanted)).values_list("pk", flat=True))
    if not ids:
        raise CommandError(f"Project {project} has no store with the ID or name {wanted!r}.")
    if len(ids) > 1:
        raise CommandError(f"Several stores are named {wanted!r}. Give an ID: {', '.join(ids)}.")
    return ids[0]


def _describe(key: ApiKey) -> dict[str, Any]:
    fields = "name", "hint", "search_only", "store_ids", "created_at", "last_used_at", "revoked_at"
    return {"id": key.pk, "project": key.project.name} | {f: getattr(key, f) for f in fields}


def _row(key: ApiKey) -> tuple[str, ...]:
    access = " ".join(["search", *key.store_ids]) if key.search_only else "full"
    return (
        str(key.pk),
        key.name if key.name.isprintable() else repr(key.name),
        key.project.name,
        f"{key.hint}...",
        "revoked" if key.revoked_at else access,
        f"{key.last_used_at:%Y-%m-%d %H:%M} UTC" if key.last_used_at else "never",
    )
