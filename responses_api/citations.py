"""Citation markers: what the model is asked to write, and how it is taken out of the answer.

`【file-id#2】` names the second passage found in that file; `【file-id】` and `<|file-id|>` name
the file. `[file-id#2]` counts too, since models swap the brackets for ones that they know better.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from files.models import FILE_PREFIX
from vector_stores.search.results import Hit

Citation = dict[str, Any]

MAX_MARKER_CHARS = 400
_CLOSERS = {"【": "】", "<|": "|>", "[": "]"}
_OPENER = re.compile(r"[【\[]|<\||<\Z")
_BODY = re.compile(rf"[^\n【】\[\]<|]{{0,{MAX_MARKER_CHARS}}}")
_SEPARATOR = re.compile(r"[\s,;，、]+")
# Models trained on OpenAI's own markers add a tail, such as "†source".
_TAIL = re.compile(r"(?:#(\d{1,6}))?(?::\d+)?\Z")
_LIKE_OURS = re.compile(rf"{FILE_PREFIX}\S*")


class Sources:
    """What has been retrieved, and so may be cited."""

    def __init__(self, hits: Iterable[Hit] = ()) -> None:
        self._files: dict[str, list[Hit]] = {}
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.add(hits)

    def add(self, hits: Iterable[Hit]) -> None:
        for hit in hits:
            if _identity(hit) not in self._numbers:
                found = self._files.setdefault(hit.file_id, [])
                found.append(hit)
                self._numbers[_identity(hit)] = len(found)

    def marker(self, hit: Hit) -> str:
        return f"【{hit.file_id}#{self._numbers[_identity(hit)]}】"

    def may_begin_marker(self, body: str) -> bool:
        body = body.lstrip()
        starts = (FILE_PREFIX, *self._files)
        return body.startswith(starts) or any(start.startswith(body) for start in starts)

    def read(self, body: str) -> list[Citation] | None:
        """The citations in a pair of brackets, or None if what they hold is ordinary text."""
        if not self.may_begin_marker(body):
            return None
        body = body.partition("†")[0].strip()
        if whole := self._cite(body):
            return [whole]
        names = _SEPARATOR.split(body)
        citations = [citation for name in names if (citation := self._cite(name))]
        return citations if citations or all(map(_LIKE_OURS.fullmatch, names)) else None

    def _cite(self, name: str) -> Citation | None:
        number = 0
        if name not in self._files and (tail := _TAIL.search(name)):
            name, number = name[: tail.start()], int(tail[1] or 0)
        if not (hits := self._files.get(name)):
            return None
        meant = [hits[number - 1]] if 0 < number <= len(hits) else hits
        citation = {"type": "file_citation", "file_id": name, "filename": hits[0].filename}
        for fields in (("page_start", "page_end"), ("chunk_id",)):
            values, *others = {tuple(getattr(hit, field) for field in fields) for hit in meant}
            if not others and None not in values:
                citation.update(zip(fields, values, strict=True))
        return citation


def _identity(hit: Hit) -> tuple[Any, ...]:
    return hit.file_id, hit.start_char, hit.text


class MarkerFilter:
    """Splits a stream into text and citations, the same however the stream is cut."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._held = ""
        self._length = 0

    def feed(self, delta: str) -> Iterator[str | Citation]:
        text, self._held = self._held + delta, ""
        start = position = 0
        while opener := _OPENER.search(text, position):
            position = opener.end()
            closer = _CLOSERS.get(opener[0], "|>")
            body = _BODY.match(text, position)
            assert body  # it also matches nothing
            after = text[body.end() : body.end() + len(closer)]
            if after == closer and (citations := self._read(opener[0], body[0])) is not None:
                yield from self._text(text[start : opener.start()])
                yield from (citation | {"index": self._length} for citation in citations)
                start = position = body.end() + len(closer)
            elif after in ("", closer[:-1]) and self._sources.may_begin_marker(body[0]):
                text, self._held = text[: opener.start()], text[opener.start() :]
                break
        yield from self._text(text[start:])

    def flush(self) -> Iterator[str]:
        """A marker that never closed is text."""
        held, self._held = self._held, ""
        return self._text(held)

    def _read(self, opener: str, body: str) -> list[Citation] | None:
        if opener != "[":
            return self._sources.read(body)
        # Square brackets also hold links and lists, so only a retrieved passage's marker counts.
        return (self._sources.read(body) or None) if "#" in body else None

    def _text(self, text: str) -> Iterator[str]:
        if text:
            self._length += len(text)
            yield text
