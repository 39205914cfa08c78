"""Django storages, set up to be durable and to keep large files out of memory."""

import os
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage
from django.utils.module_loading import import_string

from agentic.config import MIB, Files

SPOOL_BYTES = MIB


class DiskStorage(FileSystemStorage):
    """Private files that are on the disk, name and all, when `save` returns."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        folder = Path(self.location)
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _sync_folder(folder.parent)
        descriptor = os.open(self.path(name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as target:
            target.writelines(content.chunks())
            target.flush()
            os.fsync(descriptor)
        _sync_folder(folder)
        return name


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def build(settings: Files) -> Storage:
    options: dict[str, Any] = settings.storage_options
    backend = import_string(settings.storage_backend) if settings.storage_backend else DiskStorage
    if backend in (FileSystemStorage, DiskStorage):
        backend, options = DiskStorage, {"location": settings.storage_dir} | options
    return backend(**options)
