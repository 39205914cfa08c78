"""Django's database settings for `database.url`."""

from pathlib import Path
from typing import Any

import dj_database_url

from agentic.config import ConfigError, config
from agentic.home import private_dir

SQLITE = "django.db.backends.sqlite3"
POSTGRESQL = "django.db.backends.postgresql"


def database_settings() -> dict[str, Any]:
    url = config().database.url
    if url is None:
        path = private_dir() / "db.sqlite3"
        if not path.exists():
            path.touch(mode=0o600)
        return _sqlite(path)
    try:
        parsed: dict[str, Any] = dict(dj_database_url.parse(url.get_secret_value()))
    except ValueError:
        parsed = {}
    if parsed.get("ENGINE") == SQLITE and Path(parsed["NAME"]).is_absolute():
        return _sqlite(Path(parsed["NAME"]))
    if parsed.get("ENGINE") == POSTGRESQL:
        # A server process has hundreds of threads, for streams; they share a few connections.
        pool = {"min_size": 1, "max_size": 12, "timeout": 10}
        return parsed | {"OPTIONS": parsed.get("OPTIONS", {}) | {"pool": pool}}
    raise ConfigError(
        "database.url must be postgresql://USER:PASSWORD@HOST:PORT/NAME, with special characters "
        "percent-encoded, or sqlite:////ABSOLUTE/PATH"
    )


def _sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": SQLITE,
        "NAME": str(path),
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A deferred transaction that later writes fails at once if another has written.
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
                "PRAGMA journal_size_limit=67108864"
            ),
        },
    }
