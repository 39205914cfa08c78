"""The `milvus` backend: one collection for each width of vector, partitioned by store."""

import importlib.util
import logging
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from agentic.config import ConfigError
from vector_stores.embedding import Vectors
from vector_stores.search.backends.protocol import BackendError, Space

logger = logging.getLogger(__name__)

READ_SECONDS = 10.0
WRITE_SECONDS = 15.0  # within the term of a writer's lease
SEARCH_WIDTH = 256  # HNSW's `ef`
_NOT_READY = (100, 101)  # Milvus's codes for a collection that is missing, or not loaded


def _address(uri: SecretStr | None) -> dict[str, str]:
    """The client's arguments. Credentials stay out of its address, which it quotes in errors."""
    try:
        parts = urlsplit(uri.get_secret_value() if uri else "")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        raise ConfigError(
            "file_search.milvus_uri must be http(s)://[USER:PASSWORD@ or TOKEN@]HOST:PORT"
            "[/DATABASE], with special characters percent-encoded."
        )
    token, _, host = parts.netloc.rpartition("@")
    database = unquote(parts.path.strip("/"))
    return {"uri": f"{parts.scheme}://{host}", "token": unquote(token), "db_name": database}


class Milvus:
    shared = True

    def __init__(self, uri: SecretStr | None) -> None:
        self._address = _address(uri)
        if importlib.util.find_spec("pymilvus") is None:
            raise ConfigError(
                "file_search.vector_backend: milvus needs this package's extra `milvus`."
            )
        self._preparing = threading.Lock()
        self._client: Any = None

    def add(
        self, space: Space, ids: Sequence[int], groups: Sequence[int], vectors: Vectors
    ) -> None:
        rows = [
            {
                "key": f"{space.name} {pk}",
                "space": space.name,
                "grp": group,
                "mark": "",
                "vector": v,
            }
            for pk, group, v in zip(ids, groups, vectors.tolist(), strict=True)
        ]
        self._call("upsert", space, data=rows)

    def remove(self, space: Space, groups: Sequence[int]) -> None:
        self._call("delete", space, filter=_among(space, groups))

    def search(
        self, space: Space, vector: Vectors, limit: int, groups: Sequence[int] | None
    ) -> list[int]:
        found = self._call(
            "search",
            space,
            data=[vector.tolist()],
            filter=_among(space, groups),
            limit=limit,
            output_fields=["key"],
            search_params={"metric_type": "IP", "params": {"ef": max(2 * limit, SEARCH_WIDTH)}},
            consistency_level="Strong",
        )
        return [int(hit["key"].rpartition(" ")[2]) for hit in found[0]]

    def drop(self, space: Space) -> None:
        self._call("delete", space, ids=[space.name])
        self._call("delete", space, filter=_among(space, None))

    def read_mark(self, space: Space) -> str | None:
        rows = self._call(
            "get", space, ids=[space.name], output_fields=["mark"], consistency_level="Strong"
        )
        return rows[0]["mark"] if rows else None

    def write_mark(self, space: Space, mark: str) -> None:
        """A row of the vectors' collection, in no store's space."""
        vector = [0.0] * space.dimensions
        row = {"key": space.name, "space": "marks", "grp": 0, "mark": mark, "vector": vector}
        self._call("upsert", space, data=[row])

    def _call(self, method: str, space: Space, **arguments: Any) -> Any:
        from grpc import RpcError
        from pymilvus import MilvusException

        name = f"agentic_vectors_{space.dimensions}"
        timeout = READ_SECONDS if method in ("get", "search") else WRITE_SECONDS
        try:
            call = getattr(self._connected(), method)
            try:
                return call(name, timeout=timeout, **arguments)
            except MilvusException as error:
                if error.code not in _NOT_READY and self._client.has_collection(name, timeout=1):
                    raise
            self._prepare(name, space.dimensions)
            return call(name, timeout=timeout, **arguments)
        except (MilvusException, RpcError) as error:
            reason = error.message if isinstance(error, MilvusException) else error.code().name
            if secret := self._address["token"].split(":", 1)[-1]:
                reason = reason.replace(secret, "***")
            logger.error("Milvus failed to %s: %s", method, reason)
            raise BackendError(
                "Milvus (file_search.milvus_uri) is down or refuses; see the server's log."
            ) from None

    def _connected(self) -> Any:
        if self._client is None:
            from pymilvus import MilvusClient

            # It logs a traceback for every error, even those that are expected here.
            logging.getLogger("pymilvus").setLevel(logging.CRITICAL)
            options = {
                # Left alone, gRPC waits up to two minutes before it notices that an outage is over.
                "grpc.max_reconnect_backoff_ms": 2000,
                # A server with gRPC's defaults hangs up on the client's pings, and fails a call.
                "grpc.keepalive_permit_without_calls": 0,
                "grpc.keepalive_time_ms": 360_000,
            }
            self._client = MilvusClient(**self._address, timeout=READ_SECONDS, grpc_options=options)
        return self._client

    def _prepare(self, name: str, dimensions: int) -> None:
        from pymilvus import MilvusException

        with self._preparing:
            if not self._client.has_collection(name, timeout=READ_SECONDS):
                try:
                    self._create(name, dimensions)
                except MilvusException:  # another process may have been first
                    if not self._client.has_collection(name, timeout=READ_SECONDS):
                        raise
            if not self._client.list_indexes(name, timeout=READ_SECONDS):
                index = self._client.prepare_index_params()
                index.add_index(
                    "vector", "HNSW", metric_type="IP", params={"M": 32, "efConstruction": 200}
                )
                self._client.create_index(name, index, timeout=WRITE_SECONDS)
            self._client.load_collection(name, timeout=WRITE_SECONDS)

    def _create(self, name: str, dimensions: int) -> None:
        from pymilvus import DataType

        schema = self._client.create_schema()
        schema.add_field("key", DataType.VARCHAR, max_length=64, is_primary=True)
        schema.add_field("space", DataType.VARCHAR, max_length=40, is_partition_key=True)
        schema.add_field("grp", DataType.INT64)
        schema.add_field("mark", DataType.VARCHAR, max_length=64)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        self._client.create_collection(
            name, schema=schema, consistency_level="Strong", timeout=WRITE_SECONDS
        )


def _among(space: Space, groups: Sequence[int] | None) -> str:
    within = "" if groups is None else f" and grp in {list(groups)}"
    return f'space == "{space.name}"{within}'
