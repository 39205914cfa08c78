import socket
import sys

import pytest
from django.core import checks

from agentic.core import db
from tests.support.process import install
from vector_stores.search.backends import BackendError, Space, choice, milvus


def problems():
    return " ".join(m.msg for m in checks.run_checks() if m.id == "vector_stores.E010")


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "pgvector" if db.on_postgresql() else "embedded"),
        ({"sqlite_vec_extension_path": "/opt/vec0.so"}, "sqlite-vec"),
        ({"milvus_uri": "http://127.0.0.1:19530"}, "milvus"),
        ({"milvus_uri": "http://127.0.0.1:19530", "vector_backend": "embedded"}, "embedded"),
    ],
)
def test_settings_choose_the_backend(configure, settings, name):
    configure("file_search", **settings)
    assert choice.backend_name() == name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vector_backend": "faiss"}, "must be embedded, pgvector, sqlite-vec, milvus or"),
        ({"vector_backend": "http://user:hunter2@vectors.example"}, "must be embedded"),
        ({"vector_backend": "nowhere.Backend"}, "No module named 'nowhere'"),
        ({"vector_backend": "collections.Counter"}, "lacks shared, add, remove"),
        ({"vector_backend": "fractions.nothing"}, "cannot load fractions.nothing"),
        ({"vector_backend": "milvus"}, "milvus_uri must be"),
        ({"milvus_uri": "./milvus.db"}, "milvus_uri must be"),
        ({"milvus_uri": "http://user:hunter2#@host"}, "milvus_uri must be"),
        ({"milvus_uri": "http://host", "sqlite_vec_extension_path": "/x"}, "must choose"),
    ],
)
def test_bad_settings_are_named(configure, settings, message):
    configure("file_search", **settings)
    assert message in problems()
    assert "hunter2" not in problems()


@pytest.mark.parametrize(("name", "module"), [("sqlite-vec", "apsw"), ("milvus", "pymilvus")])
def test_missing_extra_is_named(configure, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    configure("file_search", vector_backend=name, milvus_uri="http://127.0.0.1:19530")
    assert f"extra `{name}`" in problems()


def test_extension_is_loaded_from_its_path(configure, monkeypatch, tmp_path):
    path = pytest.importorskip("sqlite_vec").loadable_path()
    monkeypatch.setitem(sys.modules, "sqlite_vec", None)
    configure("file_search", sqlite_vec_extension_path=path)
    assert problems() == ""
    configure("file_search", sqlite_vec_extension_path=tmp_path / "vec0.so")
    assert "sqlite_vec_extension_path: sqlite-vec cannot be loaded" in problems()


def test_serve_refuses_pgvector_on_sqlite(tmp_path):
    with install(tmp_path, database_url=None, file_search_vector_backend="pgvector") as site:
        result = site.run("serve", "--port", 0, check=False)
    assert result.returncode == 1
    assert "pgvector needs a database.url" in result.stderr


def test_milvus_that_is_down_stops_no_start_and_shows_no_secret(configure, monkeypatch, caplog):
    pytest.importorskip("pymilvus")
    monkeypatch.setattr(milvus, "READ_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(
            "file_search", milvus_uri=f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        )
        assert problems() == ""
        with pytest.raises(BackendError, match="milvus_uri") as caught:
            choice.external_backend().read_mark(Space("gen_1", 8))
    assert "Milvus failed" in caplog.text
    assert "hunter2" not in str(caught.value) + caplog.text
