"""Which backend the settings choose."""

import functools
from pathlib import Path
from typing import Any

from django.core import checks
from django.utils.module_loading import import_string
from pydantic import SecretStr

from agentic.config import ConfigError, config
from agentic.core import db
from vector_stores.search.backends.protocol import VectorBackend

BUILT_IN = ("embedded", "pgvector", "sqlite-vec", "milvus")
_MEMBERS = ("shared", "add", "remove", "search", "drop", "read_mark", "write_mark")


def backend_name() -> str:
    settings = config().file_search
    if settings.vector_backend:
        return settings.vector_backend
    if settings.sqlite_vec_extension_path and settings.milvus_uri:
        raise ConfigError(
            "file_search.vector_backend must choose between sqlite-vec and milvus, since both "
            "sqlite_vec_extension_path and milvus_uri are set."
        )
    if settings.sqlite_vec_extension_path:
        return "sqlite-vec"
    if settings.milvus_uri:
        return "milvus"
    return "pgvector" if db.on_postgresql() else "embedded"


def external_backend() -> VectorBackend | None:
    """None for `embedded` and `pgvector`, which keep nothing elsewhere."""
    if (name := backend_name()) in ("embedded", "pgvector"):
        return None
    settings = config().file_search
    return _build(name, settings.sqlite_vec_extension_path, settings.milvus_uri)


@functools.cache
def _build(name: str, extension: Path | None, milvus_uri: SecretStr | None) -> VectorBackend:
    if name == "sqlite-vec":
        from vector_stores.search.backends.sqlite_vec import SqliteVec

        return SqliteVec(extension)
    if name == "milvus":
        from vector_stores.search.backends.milvus import Milvus

        return Milvus(milvus_uri)
    return _custom(name)


def _custom(path: str) -> VectorBackend:
    if "." not in path or not path.replace(".", "").isidentifier():
        raise ConfigError(
            f"file_search.vector_backend must be {', '.join(BUILT_IN)} or a class's dotted path."
        )
    try:
        backend: VectorBackend = import_string(path)()
    except Exception as error:
        cause = str(error) if isinstance(error, ImportError) else type(error).__name__
        raise ConfigError(f"file_search.vector_backend: cannot load {path}: {cause}") from None
    if missing := [name for name in _MEMBERS if not hasattr(backend, name)]:
        raise ConfigError(f"file_search.vector_backend: {path} lacks {', '.join(missing)}.")
    return backend


def check_backend(**_: Any) -> list[checks.CheckMessage]:
    """Connects to nothing: files and keyword search must be served while a backend is down."""
    try:
        if backend_name() == "pgvector" and not db.on_postgresql():
            raise ConfigError("file_search.vector_backend: pgvector needs a database.url.")
        external_backend()
    except ConfigError as error:
        return [checks.Error(str(error), hint="See docs/backends.md.", id="vector_stores.E010")]
    finally:
        _build.cache_clear()  # `serve` forks next, and its processes must share no connection
    return []
