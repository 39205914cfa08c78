from typing import Any

import numpy as np
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from numpy.typing import NDArray


class EmbeddingField(models.Field):
    """A float32 array of any length: a pgvector column on PostgreSQL, a blob on SQLite."""

    def db_type(self, connection: BaseDatabaseWrapper) -> str:
        return "vector" if connection.vendor == "postgresql" else "blob"

    def select_format(self, compiler: Any, sql: str, params: Any) -> tuple[str, Any]:
        binary = compiler.connection.vendor == "postgresql"
        return (f"vector_send({sql})" if binary else sql), params

    def from_db_value(
        self, value: bytes | None, expression: Any, connection: BaseDatabaseWrapper
    ) -> NDArray[np.float32] | None:
        if value is None:
            return None
        if connection.vendor == "postgresql":
            return np.frombuffer(value, ">f4", offset=4).astype(np.float32)
        return np.frombuffer(value, "<f4")

    def get_db_prep_value(
        self, value: Any, connection: BaseDatabaseWrapper, prepared: bool = False
    ) -> Any:
        if value is None:
            return None
        if connection.vendor == "postgresql":
            from pgvector import Vector

            return Vector(value).to_text()
        return value.astype("<f4").tobytes()
