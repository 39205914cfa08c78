"""Where this machine keeps indexes: a folder for each, shared by all of its processes."""

import secrets
import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Generic

import orjson

from agentic.config import home
from agentic.core import db
from agentic.home import private_dir
from vector_stores import log
from vector_stores.search.derived import Delta, IndexChanged, R

State = dict[str, Any]


def root() -> Path:
    return home() / "indexes"


def position_in(state: State) -> log.Position:
    return log.Position(*state["position"])


class FolderIndex(ABC, Generic[R]):
    """An index in `<folder>/<build>/`, described by `<folder>/state.json`.

    The state is replaced only after the data that it describes is on disk. A rebuild goes into a
    new build folder, so readers of the old one carry on.
    """

    name: ClassVar[str]
    format: ClassVar[str]  # an index of another format is rebuilt

    def __init__(self, generation_id: str) -> None:
        self.generation_id = generation_id
        self.folder = home().joinpath("indexes", generation_id, self.name)
        self._state_path = self.folder / "state.json"
        self._opened: tuple[bytes, State, R | None] = (b"", {}, None)

    @abstractmethod
    def read(self, build: Path, state: State, previous: R | None) -> R:
        """Raises OSError or ValueError if damaged. `previous` is a reader of the same build."""

    @abstractmethod
    def write(self, build: Path, state: State, delta: Delta) -> State:
        """Apply the delta durably, and return what the next state must record."""

    def exists(self) -> bool:
        return self._state_path.exists()

    def open(self) -> R | None:
        known, old_state, reader = self._opened
        try:
            content = self._state_path.read_bytes()
            if content == known:
                return reader
            state = orjson.loads(content)
            if state["format"] != self.format:
                return None
            previous = reader if state["build"] == old_state.get("build") else None
            reader = self.read(self.folder / state["build"], state, previous)
        except (OSError, ValueError, KeyError):
            return None
        self._opened = (content, state, reader)
        return reader

    def lock(self) -> AbstractContextManager[None]:
        return db.file_lock(private_dir("indexes", self.generation_id, self.name) / "lock")

    def apply(self, delta: Delta) -> None:
        state = {"format": self.format, "build": secrets.token_hex(6)}
        if not delta.rebuild:
            state = self._opened[1]
        build = self.folder / state["build"]
        try:
            if delta.rebuild:
                build.mkdir()
            if delta.rebuild or delta.added or delta.removed:
                state = state | self.write(build, state, delta)
            draft = self.folder / f"{state['build']}.json"
            draft.write_bytes(orjson.dumps(state | {"position": list(delta.position)}))
            draft.replace(self._state_path)
        except BaseException as error:
            if delta.rebuild:
                shutil.rmtree(build, ignore_errors=True)
            if isinstance(error, FileNotFoundError):
                raise IndexChanged from error
            raise
        if delta.rebuild:
            for other in self.folder.iterdir():
                if other != build and other.is_dir():
                    shutil.rmtree(other, ignore_errors=True)

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
