from typing import Any

import orjson
from django.db import models


class ClientJSONField(models.JSONField):
    """For JSON with a client's numbers in it. Its column, and so its migration, is JSONField's.

    PostgreSQL gives 1e30 back written out, which Django would read as an integer too long to send.
    """

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if isinstance(value, str) and value.startswith(("{", "[")):
            return orjson.loads(value)
        return super().from_db_value(value, expression, connection)

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.JSONField", args, kwargs
