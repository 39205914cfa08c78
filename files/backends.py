"""Django storages, set up to be durable and to keep large files out of memory."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage
from django.utils.module_loading import import_string

from agentic.config import MIB, ConfigError, Files

SPOOL_BYTES = MIB
TRANSFER_BYTES = 8 * MIB
CONNECT_SECONDS = 5
READ_SECONDS = 60
RETRIES = 2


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


def _tune_s3(storage: Any, options: dict[str, Any]) -> None:
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config

    if "transfer_config" not in options:
        storage.transfer_config = TransferConfig(
            multipart_threshold=TRANSFER_BYTES,
            multipart_chunksize=TRANSFER_BYTES,
            use_threads=False,
        )
    limits = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        retries={"mode": "standard", "max_attempts": RETRIES},
        max_pool_connections=64,
    )
    storage.client_config = storage.client_config.merge(limits)
    # It would load a session of several MiB in each of hundreds of threads; a client can be shared.
    storage._connections = SimpleNamespace()


def _tune_gcs(storage: Any, options: dict[str, Any]) -> None:
    from google.cloud.storage.retry import DEFAULT_RETRY

    # Every call shares this policy, which tries for two minutes, and no option replaces it.
    DEFAULT_RETRY._timeout = CONNECT_SECONDS
    # Not blob_chunk_size, which also splits downloads, and then fails on an empty file.
    storage.object_parameters = {"chunk_size": TRANSFER_BYTES} | storage.object_parameters


def _tune_azure(storage: Any, options: dict[str, Any]) -> None:
    from azure.storage.blob import BlobServiceClient

    def listdir(path: str = "") -> tuple[list[str], list[str]]:
        prefix = "".join(f"{part.strip('/')}/" for part in (storage.location, path) if part)
        blobs = storage.client.list_blobs(name_starts_with=prefix, timeout=storage.timeout)
        names = (blob.name.removeprefix(prefix) for blob in blobs)
        return [], [name for name in names if "/" not in name]

    storage.listdir = listdir  # its own ignores `location`, and lists the whole container
    storage.client_options = {
        "max_single_put_size": TRANSFER_BYTES,
        "max_single_get_size": TRANSFER_BYTES,
        "connection_timeout": CONNECT_SECONDS,
        "read_timeout": READ_SECONDS,
        "retry_total": RETRIES,
        "initial_backoff": 0,
        "increment_base": 1,
        "random_jitter_range": 0,
    } | storage.client_options
    if storage.connection_string:  # with which it would drop these options
        storage._service_client = BlobServiceClient.from_connection_string(
            storage.connection_string, **storage.client_options
        )


# By module: the option that it cannot do without, and what adjusts it.
_CLOUDS = {
    "storages.backends.s3": ("bucket_name", _tune_s3),
    "storages.backends.gcloud": ("bucket_name", _tune_gcs),
    "storages.backends.azure_storage": ("azure_container", _tune_azure),
}


def build(settings: Files) -> Storage:
    """Connects to nothing. Its errors never quote an option's value, which may be a secret."""
    backend, options = _backend(settings.storage_backend), settings.storage_options
    if backend in (FileSystemStorage, DiskStorage):
        backend, options = DiskStorage, {"location": settings.storage_dir} | options
    try:
        storage: Any = backend(**options)
        for module in {base.__module__ for base in backend.__mro__} & _CLOUDS.keys():
            required, tune = _CLOUDS[module]
            if not getattr(storage, required):
                raise ConfigError(f"files.storage_options needs {required}.")
            storage.max_memory_size = storage.max_memory_size or SPOOL_BYTES  # 0 is no limit
            tune(storage, options)
    except (ImproperlyConfigured, TypeError) as error:
        raise ConfigError(f"files.storage_options: {error}") from None
    except ValueError:
        raise ConfigError(
            f"files.storage_options has a value that {backend.__name__} rejects."
        ) from None
    return storage


def _backend(path: str | None) -> type[Storage]:
    try:
        backend = import_string(path) if path else DiskStorage
    except (ImportError, ImproperlyConfigured) as error:
        raise ConfigError(
            f"files.storage_backend cannot be loaded: {error}\n"
            "S3, Google Cloud Storage and Azure need the extras s3, gcs and azure."
        ) from None
    if not (isinstance(backend, type) and issubclass(backend, Storage)):
        raise ConfigError("files.storage_backend must name a Django storage class.")
    return backend
