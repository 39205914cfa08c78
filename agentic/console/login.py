"""Limits on guessing passwords, counted in the database so that they hold on every replica.

A browser that has logged in before carries a signed cookie and has a count of its own, so nobody
else's guesses can lock it out.
"""

import hashlib
import ipaddress
import math
import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.admin.forms import AdminAuthenticationForm
from django.core.exceptions import ValidationError
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from agentic.console.words import counted
from agentic.core import db
from agentic.core.models import LoginCount

WINDOW = timedelta(minutes=15)
PER_USER_AT_ADDRESS = 5
PER_ADDRESS = 30
PER_USER = 100
COOKIE = "known_browser"
COOKIE_LIFE = timedelta(days=365)


class LoginForm(AdminAuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request is not None
        limits = _limits(self.request, self.cleaned_data["username"])
        # Counted before the password is checked, or parallel guesses would all get through.
        if wait := _count(limits):
            self.request.META["agentic.login_wait"] = wait
            minutes = counted(math.ceil(wait / 60), "minute")
            raise ValidationError(f"Too many failed logins. Try again in {minutes}.")
        cleaned = super().clean()
        _forgive(list(limits))
        self.request.META["agentic.logged_in"] = self.cleaned_data["username"]
        return cleaned


def finish(request: HttpRequest, response: HttpResponse) -> None:
    """Put what the form found out into the reply."""
    if wait := request.META.get("agentic.login_wait"):
        response.status_code = 429
        response["Retry-After"] = wait
    elif username := request.META.get("agentic.logged_in"):
        response.set_signed_cookie(
            COOKIE,
            secrets.token_hex(16),
            salt=username,
            max_age=COOKIE_LIFE,
            path=request.path,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Lax",
        )


def _limits(request: HttpRequest, username: str) -> dict[str, int]:
    """Each source that this attempt counts against, the narrowest first, with its limit."""
    browser = request.get_signed_cookie(COOKIE, None, salt=username, max_age=COOKIE_LIFE)
    address = _network(request.META.get("REMOTE_ADDR", ""))
    limits = {
        f"pair {address} {username}": PER_USER_AT_ADDRESS,
        f"address {address}": PER_ADDRESS,
        f"user {username}": PER_USER,
    }
    if browser:
        limits = {f"browser {browser}": PER_USER_AT_ADDRESS}
    # Hashed, since people type their password into the first field.
    return {hashlib.sha256(name.encode()).hexdigest(): limit for name, limit in limits.items()}


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)


def _count(limits: dict[str, int]) -> int:
    """Count an attempt and return 0, or else return the seconds until one is allowed."""
    now = timezone.now()
    rows = LoginCount.objects.filter(pk__in=limits)
    with db.writing():
        LoginCount.objects.filter(expires_at__lte=now).delete()
    with db.writing():
        fresh = [LoginCount(source, expires_at=now + WINDOW) for source in sorted(limits)]
        LoginCount.objects.bulk_create(fresh, ignore_conflicts=True)
        held = rows.select_for_update().order_by("pk")
        if ends := [row.expires_at for row in held if row.count >= limits[row.pk]]:
            rows.filter(count=0).delete()
            return max(math.ceil((max(ends) - now).total_seconds()), 1)
        rows.update(count=F("count") + 1)
    return 0


def _forgive(sources: list[str]) -> None:
    with db.writing():
        list(LoginCount.objects.filter(pk__in=sources).select_for_update().order_by("pk"))
        LoginCount.objects.filter(pk=sources[0]).delete()
        LoginCount.objects.filter(pk__in=sources[1:]).update(count=F("count") - 1)
