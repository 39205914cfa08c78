"""Django's PostgreSQL backend, passing over pooled connections that the server has closed."""

import select
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while True:
            connection = super().get_new_connection(conn_params)
            if not self.pool or not _has_spoken(connection):
                return connection
            connection.close()
            self.pool.putconn(connection)  # which opens another in its place


def _has_spoken(connection: Any) -> bool:
    """All that an idle connection hears is a goodbye. Django's own check costs a round trip."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
