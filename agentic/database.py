"""Django's database settings for `database.url`."""

import contextlib
from pathlib import Path
from typing import Any

import dj_database_url

from agentic.config import ConfigError, config
from agentic.home import private_dir

SQLITE = "django.db.backends.sqlite3"
POSTGRESQL = "django.db.backends.postgresql"
# A server process has hundreds of threads, for streams; they share a few connections.
# The pool doubles its pause after each failed attempt to connect; giving up early starts it anew.
POOL = {"min_size": 1, "max_size": 12, "timeout": 10, "reconnect_timeout": 2}
# The URL may override these. A server that vanishes, as in a failover, is noticed within a minute.
POSTGRESQL_OPTIONS = {
    "application_name": "agentic",
    "connect_timeout": 10,
    "prepare_threshold": 5,  # lets `db.select` prepare statements; the ORM's cursors never do
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 45_000,
}


def database_settings() -> dict[str, Any]:
    url = config().database.url
    if url is None:
        return _sqlite(private_dir() / "db.sqlite3")
    try:
        parsed: dict[str, Any] = dict(dj_database_url.parse(url.get_secret_value()))
    except ValueError:
        parsed = {}
    if parsed.get("ENGINE") == SQLITE and Path(parsed["NAME"]).is_absolute():
        return _sqlite(Path(parsed["NAME"]))
    if parsed.get("ENGINE") == POSTGRESQL:
        options = POSTGRESQL_OPTIONS | parsed.get("OPTIONS", {}) | {"pool": POOL}
        return parsed | {"ENGINE": "agentic.postgresql", "OPTIONS": options}
    raise ConfigError(
        "database.url must be postgresql://USER:PASSWORD@HOST:PORT/NAME, with special characters "
        "percent-encoded, or sqlite:////ABSOLUTE/PATH"
    )


def _sqlite(path: Path) -> dict[str, Any]:
    # SQLite would create it readable by all. If it cannot be made, connecting says why.
    with contextlib.suppress(OSError):
        path.touch(mode=0o600, exist_ok=False)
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
