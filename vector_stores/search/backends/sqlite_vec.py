"""The `sqlite-vec` backend: an exact scan, in one file for all of this machine's stores.

The table is a plain one. sqlite-vec's virtual tables set aside a block for each partition and have
one width, which suits neither many small stores nor several models.
"""

import shutil
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from agentic.config import ConfigError, home
from agentic.core import db
from agentic.home import private_dir
from vector_stores.embedding import Vectors
from vector_stores.search.backends.protocol import BackendError, Space

IDLE_CONNECTIONS = 8
_FOLDER = ("indexes", "sqlite-vec")
_SETUP = """
PRAGMA page_size = 65536;  -- holds the widest vectors without overflow pages
PRAGMA journal_mode = WAL;
PRAGMA journal_size_limit = 67108864;
CREATE TABLE IF NOT EXISTS marks (space TEXT PRIMARY KEY, mark TEXT);
CREATE TABLE IF NOT EXISTS vectors (
    space TEXT, grp INTEGER, id INTEGER, vector BLOB, UNIQUE (space, grp, id)
);
"""
_IN_GROUPS = "AND grp IN (SELECT value FROM json_each(?))"


class SqliteVec:
    shared = False

    def __init__(self, extension: Path | None) -> None:
        try:
            import apsw  # many Pythons' own sqlite3 cannot load extensions

            if extension is None:
                from sqlite_vec import loadable_path

                extension = Path(loadable_path())
        except ImportError:
            raise ConfigError(
                "file_search.vector_backend: sqlite-vec needs this package's extra `sqlite-vec`."
            ) from None
        self._apsw = apsw
        self._extension = str(extension)
        self._path = home().joinpath(*_FOLDER, "vectors.db")
        self._lock = threading.Lock()
        self._idle: list[tuple[Any, int | None]] = []  # connections, and the inode that each has
        try:
            with closing(self._connect(":memory:")) as connection:
                connection.execute("SELECT vec_version()")
        except apsw.Error as error:
            raise ConfigError(
                f"file_search.sqlite_vec_extension_path: sqlite-vec cannot be loaded: {error}"
            ) from None

    def add(
        self, space: Space, ids: Sequence[int], groups: Sequence[int], vectors: Vectors
    ) -> None:
        rows = [
            (space.name, g, pk, v.tobytes()) for g, pk, v in zip(groups, ids, vectors, strict=True)
        ]
        self._run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def remove(self, space: Space, groups: Sequence[int]) -> None:
        sql = f"DELETE FROM vectors WHERE space = ? {_IN_GROUPS}"
        self._run(sql, [(space.name, db.json_param(groups))])

    def search(
        self, space: Space, vector: Vectors, limit: int, groups: Sequence[int] | None
    ) -> list[int]:
        among = [] if groups is None else [db.json_param(groups)]
        sql = (
            f"SELECT id FROM vectors WHERE space = ? {_IN_GROUPS if among else ''} "
            # A zero vector has no cosine.
            "ORDER BY coalesce(vec_distance_cosine(vector, ?), 1) LIMIT ?"
        )
        return self._run(sql, [(space.name, *among, vector.tobytes(), limit)])

    def drop(self, space: Space) -> None:
        for table in ("marks", "vectors"):
            self._run(f"DELETE FROM {table} WHERE space = ?", [(space.name,)])

    def read_mark(self, space: Space) -> str | None:
        found = self._run("SELECT mark FROM marks WHERE space = ?", [(space.name,)])
        return found[0] if found else None

    def write_mark(self, space: Space, mark: str) -> None:
        self._run("INSERT OR REPLACE INTO marks VALUES (?, ?)", [(space.name, mark)])

    def _run(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
        """Runs a statement for each row, in one transaction, and returns the first column."""
        try:
            try:
                return self._attempt(sql, rows)
            except (self._apsw.CorruptError, self._apsw.NotADBError):
                # The marks go with the file, so every store is rebuilt.
                shutil.rmtree(self._path.parent, ignore_errors=True)
                return self._attempt(sql, rows)
        except self._apsw.Error as error:
            raise BackendError(f"sqlite-vec says: {error}") from None

    def _attempt(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
        connection, inode = self._take()
        try:
            with connection:
                found = [row[0] for row in connection.executemany(sql, rows)]
        except BaseException:
            connection.close(True)
            raise
        with self._lock:
            if len(self._idle) < IDLE_CONNECTIONS:
                self._idle.append((connection, inode))
        return found

    def _take(self) -> tuple[Any, int | None]:
        inode = self._inode()
        with self._lock:
            while self._idle:
                if (idle := self._idle.pop())[1] == inode:
                    return idle
                idle[0].close()  # its file was deleted
        # Two processes that both turn a new file to WAL would fail, rather than wait.
        with db.file_lock(private_dir(*_FOLDER) / "lock"):
            if self._inode() is None:
                for leftover in self._path.parent.glob(f"{self._path.name}-*"):
                    leftover.unlink(missing_ok=True)
            connection = self._connect(str(self._path))
            connection.execute(_SETUP).fetchall()
            return connection, self._inode()

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None

    def _connect(self, name: str) -> Any:
        connection = self._apsw.Connection(name)
        connection.set_busy_timeout(60_000)
        connection.enable_load_extension(True)
        connection.load_extension(self._extension, "sqlite3_vec_init")
        connection.enable_load_extension(False)
        return connection
