"""Who is calling, and what they may open."""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.http.request import split_domain_port
from django.utils import timezone

from agentic.core import db, keys
from agentic.core.errors import ApiError
from agentic.core.models import DEFAULT_PROJECT, ApiKey

# Set by `serve --local` for its own workers.
LOCAL_MODE_VARIABLE = "_AGENTIC_SERVE_LOCAL"
LAST_USE_PRECISION = timedelta(minutes=1)

_FORWARDED = (
    "HTTP_FORWARDED",
    "HTTP_X_FORWARDED",
    "HTTP_X_ORIGINAL_FORWARDED",
    "HTTP_X_REAL_IP",
    "HTTP_X_CLIENT_IP",
    "HTTP_TRUE_CLIENT_IP",
    "HTTP_CF_CONNECTING_IP",
    "HTTP_VIA",
)


@dataclass(frozen=True, slots=True)
class Caller:
    project_id: int
    search_only: bool = False
    store_ids: frozenset[str] = frozenset()  # empty: every store of the project
    key_id: int | None = None
    environ: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    onlooker: bool = False  # whose searches do not put off a store's expiry

    def may_open(self, store_id: str) -> bool:
        return not self.store_ids or store_id in self.store_ids


def authenticate(environ: Mapping[str, Any]) -> Caller:
    scheme, _, secret = environ.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    if scheme.lower() == "bearer" and (caller := _holder_of(secret.strip(), environ)):
        return caller
    if os.environ.get(LOCAL_MODE_VARIABLE) and _from_this_machine(environ):
        rows = db.select("SELECT id FROM core_project WHERE name = %s", [DEFAULT_PROJECT])
        project_id = rows[0][0] if rows else keys.project_named(DEFAULT_PROJECT).pk
        return Caller(project_id, environ=environ)
    raise _refusal(
        "Missing or unknown API key. Send one as 'Authorization: Bearer KEY'; "
        "`agentic keys create NAME` makes one."
    )


def _holder_of(secret: str, environ: Mapping[str, Any]) -> Caller | None:
    if not secret.startswith(keys.KEY_PREFIX):
        return None
    rows = db.select(
        "SELECT id, project_id, search_only, store_ids, last_used_at, revoked_at "
        "FROM core_apikey WHERE digest = %s",
        [keys.digest(secret)],
    )
    if not rows:
        return None
    key_id, project_id, search_only, store_ids, last_used_at, revoked_at = rows[0]
    if revoked_at:
        raise _refusal("This API key has been revoked.")
    now = timezone.now()
    if last_used_at is None or now - db.as_time(last_used_at) > LAST_USE_PRECISION:
        db.note(ApiKey.objects.filter(pk=key_id), last_used_at=now)
    stores = frozenset(db.as_json(store_ids))
    return Caller(project_id, bool(search_only or stores), stores, key_id, environ)


def _refusal(message: str) -> ApiError:
    return ApiError(message, status=401, code="invalid_api_key")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _from_this_machine(environ: Mapping[str, Any]) -> bool:
    """False for what a proxy relays, and for what another site makes a browser send."""
    host = environ.get("HTTP_HOST", "")
    return (
        is_loopback(split_domain_port(host)[0])
        and environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
        and environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin")
        and not any(name.startswith(_FORWARDED) for name in environ)
    )
