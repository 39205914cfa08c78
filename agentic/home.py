"""Files in the home that only their owner may read."""

import contextlib
import os
import secrets
import stat
import tempfile
from pathlib import Path

from agentic.config import home


def private_dir(*names: str) -> Path:
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = home().joinpath(*names)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def claim() -> None:
    """At its first use, a home that was made by hand, as for config.toml, becomes private too."""
    if (home() / "tmp").exists():
        return
    status = private_dir().stat()
    if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:  # as /tmp has
        with contextlib.suppress(OSError):  # some mounts have no modes
            home().chmod(0o700)


def secret_key() -> str:
    path = private_dir() / "secret_key"
    if not path.exists():
        # Linking fails if the name exists, so processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
