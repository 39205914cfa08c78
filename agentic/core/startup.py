"""What has to be true of the database before anything is served."""

import os
import pkgutil
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection

from agentic.config import config
from agentic.core import db, keys, stalls
from agentic.core.models import DEFAULT_PROJECT, SharedSecret
from agentic.home import private_dir

MIGRATION_LOCK = 0x6167656E746963  # "agentic"


def migrate() -> None:
    """Any number of processes may call this at once, on any machine."""
    if not _migrated():
        with _alone():
            if not _migrated():
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def bootstrap() -> Path | None:
    """On a new install, makes the first login and key, and returns where they are written."""
    if User.objects.exists():
        return None
    with _alone():
        return None if User.objects.exists() else _first_credentials()


def share_secret_key() -> None:
    """Unless one is set, every replica signs logins with the key of the first that started."""
    if db.on_postgresql() and not config().server.secret_key:
        ours = {"value": settings.SECRET_KEY}
        settings.SECRET_KEY = SharedSecret.objects.get_or_create(ours, name="secret_key")[0].value


def _migrated() -> bool:
    """By name alone: Django's own answer imports every migration."""
    if "django_migrations" not in connection.introspection.table_names():
        return False
    applied = set(db.select("SELECT app, name FROM django_migrations"))
    return all(
        (app.label, module.name) in applied
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path) / "migrations")])
    )


@contextmanager
def _alone() -> Iterator[None]:
    if not db.on_postgresql():
        with db.file_lock(f"{connection.settings_dict['NAME']}-migrate"):
            yield
        return
    watch = stalls.Watch()
    while not db.select("SELECT pg_try_advisory_lock(%s)", [MIGRATION_LOCK])[0][0]:
        watch.step()
        time.sleep(0.1)
    try:
        yield
    finally:
        db.select("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])


def _first_credentials() -> Path:
    path = private_dir() / "credentials.txt"
    password = secrets.token_urlsafe(18)
    # The file is written first: a crash must not leave a login whose password nobody has.
    with db.writing():
        User.objects.create_superuser("admin", password=password)
        _, key = keys.create_key(project=keys.project_named(DEFAULT_PROJECT), name="first")
        if path.exists():  # of another database, which may still be in use
            path.rename(path.with_name(f"credentials-{path.stat().st_mtime_ns}.txt"))
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"username: admin\npassword: {password}\napi_key: {key}\n")
            file.flush()
            os.fsync(file.fileno())
    return path
