"""File bytes, through Django's storage API. They are checked against their digest on every read."""

import errno
import hashlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files import File as DjangoFile
from django.core.files.storage import FileSystemStorage, Storage

from agentic.config import Files, config
from agentic.core.errors import ApiError
from files import backends
from files.models import Stored

logger = logging.getLogger(__name__)

BLOCK_BYTES = 256 * 1024
COPY = "copy-"
COPY_SECONDS = 24 * 3600

_configured: tuple[Files, Storage] | None = None


class StorageError(ApiError):
    """A file's bytes are missing or damaged, or (`retry` is true) the storage is unavailable."""


class MissingBytes(StorageError):
    def __init__(self, name: str) -> None:
        message = f"The bytes of {name} are missing from the file storage. Upload it again."
        super().__init__(message, status=500, code="storage_error", retry=False)


class DamagedBytes(StorageError):
    def __init__(self, name: str) -> None:
        message = f"The bytes of {name} in the file storage are damaged. Upload it again."
        super().__init__(message, status=500, code="storage_error", retry=False)


def current() -> Storage:
    global _configured
    if _configured is None or _configured[0] is not config().files:
        _configured = (config().files, backends.build(config().files))
    return _configured[1]


@contextmanager
def outages() -> Iterator[None]:
    """Turns whatever a storage's own library raises into a StorageError."""
    try:
        yield
    except ApiError:
        raise
    except Exception as error:
        logger.error("The file storage failed: %s", describe(error))
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        message = f"The file storage is {'full' if full else 'unavailable'}. Try again."
        raise StorageError(message, status=503, code="storage_error") from None


def describe(error: Exception) -> str:
    """Never a cloud library's own message, which may quote a signed URL."""
    if isinstance(error, OSError) and error.errno:
        return f"{type(error).__name__}: {error.strerror}"
    reply = getattr(error, "response", None)
    code = reply.get("Error", {}).get("Code") if isinstance(reply, dict) else None
    code = code or getattr(error, "error_code", None) or getattr(error, "code", None)
    return type(error).__name__ + (f" ({code})" if code else "")


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block


class Spool:
    """Bytes on their way to the storage, held where a crash leaves nothing behind."""

    def __init__(self) -> None:
        self.size = 0
        self.digest = hashlib.sha256()
        self.stream = tempfile.SpooledTemporaryFile(  # noqa: SIM115
            backends.SPOOL_BYTES, dir=settings.FILE_UPLOAD_TEMP_DIR
        )

    def write(self, block: bytes) -> None:
        self.size += len(block)
        self.digest.update(block)
        with outages():
            self.stream.write(block)

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *exception: object) -> None:
        with outages():
            self.stream.close()


def save(name: str, stream: IO[bytes], size: int, storage: Storage) -> None:
    content = DjangoFile(stream, name)
    content.size = size
    with outages():
        stream.seek(0)
        if (saved := storage.save(name, content)) != name:
            storage.delete(saved)
            raise FileExistsError(errno.EEXIST, "The name is taken")


def open_verified(row: Stored, storage: Storage | None = None) -> IO[bytes]:
    """The row's bytes, read through once already, so that nobody gets a part of them."""
    storage = storage or current()
    with outages(), ExitStack() as on_failure:
        try:
            stream = on_failure.enter_context(storage.open(row.pk, "rb"))
            digest = sha256_of(blocks(stream))
        except FileNotFoundError:
            raise MissingBytes(row.pk) from None
        except Exception as error:
            if getattr(error, "error_code", None) != "BlobNotFound":  # Azure's way to say so
                raise
            raise MissingBytes(row.pk) from None
        if digest != row.sha256:
            raise DamagedBytes(row.pk)
        stream.seek(0)
        on_failure.pop_all()
    return stream


def sha256_of(content: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in content:
        digest.update(block)
    return digest.hexdigest()


@contextmanager
def local_copy(file: Stored) -> Iterator[Path]:
    """A path that holds the file's verified bytes while the block runs."""
    storage = current()
    with ExitStack() as stack:
        with open_verified(file, storage) as stream, outages():
            if isinstance(storage, FileSystemStorage):
                path = storage.path(file.pk)
            else:
                descriptor, path = tempfile.mkstemp(prefix=COPY, dir=settings.FILE_UPLOAD_TEMP_DIR)
                stack.callback(Path(path).unlink, missing_ok=True)
                with os.fdopen(descriptor, "wb") as copy:  # on a full disk, closing fails too
                    shutil.copyfileobj(stream, copy)
        yield Path(path)


def remove_old_copies() -> None:
    """A process that is killed leaves its local copies behind."""
    for path in Path(str(settings.FILE_UPLOAD_TEMP_DIR)).glob(f"{COPY}*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > COPY_SECONDS:
                path.unlink()
