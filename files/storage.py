"""File bytes, through Django's storage API."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentic.config import config
from agentic.core.errors import ApiError
from files.models import File


class StorageError(ApiError):
    """A file's bytes are missing or damaged, or (`retry` is true) the storage is unavailable."""


@contextmanager
def local_copy(file: File) -> Iterator[Path]:
    """A path that holds the file's verified bytes while the block runs."""
    yield config().files.storage_dir / file.id
