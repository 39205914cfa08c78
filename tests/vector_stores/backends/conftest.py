import os

import pytest

from agentic.core import db
from vector_stores.search import indexes
from vector_stores.search.backends import choice

MEMORY = "tests.vector_stores.backends.memory.Memory"


@pytest.fixture
def use_backend(configure, transactional_db):
    """Switches the backend, as a restart with other settings does, or skips without it."""

    def use(name):
        uri = None
        if name == "pgvector" and not db.on_postgresql():
            pytest.skip("needs TEST_DATABASE_URL")
        if name == "sqlite-vec":
            pytest.importorskip("sqlite_vec")
        if name == "milvus" and not (uri := os.environ.get("TEST_MILVUS_URI")):
            pytest.skip("needs TEST_MILVUS_URI")
        configure("file_search", vector_backend=name, milvus_uri=uri)
        indexes._open.clear()
        return choice.external_backend()

    yield use
    choice._build.cache_clear()
