"""Cuts a document into overlapping pieces of a bounded number of tokens."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from vector_stores.extraction.document import Document, Heading, Table

_VISIBLE = re.compile(r"\S")
# A section has pieces of its own, so that a hit's heading and slide are those of its text,
# unless it is little more than a title, or the document would fall into too many.
_MIN_SECTION_TOKENS = 8
_MAX_SECTIONS = 50_000
# Where text breaks, best first. A piece ends, or the next one starts, after one of these.
_PARAGRAPH = ("\n\n",)
_SENTENCE_AND_LINE = (".\n", "?\n", "!\n", "。\n")
_SENTENCE = (". ", "? ", "! ", "。", "？", "！", "؟ ", "। ")
_LINE = ("\n",)
_WORD = (" ", "\t", "，", "、")
_BREAKS = (_PARAGRAPH, _SENTENCE_AND_LINE, _LINE, _SENTENCE, _WORD)
# On a page, a line ends where the paper does.
_PAGED_BREAKS = (_PARAGRAPH, _SENTENCE_AND_LINE, _SENTENCE, _LINE, _WORD)


@dataclass(frozen=True, slots=True)
class Piece:
    """`Document.text[start:end]`, and what a reader needs to place it."""

    start: int
    end: int
    page_start: int | None = None
    page_end: int | None = None
    heading: str = ""  # the heading path, joined by " > "
    context: str = ""  # the column names of a table whose header row lies before `start`


def split(document: Document, *, size: int, overlap: int, structured: bool) -> list[Piece]:
    """Pieces of at most `size` tokens; `structured` ones prefer to end where the text breaks."""
    layout = _Layout(document)
    cutter = (_StructuredCutter if structured else _Cutter)(document, layout, size, overlap)
    spans = cutter.spans()
    return [layout.place(*span) for span in spans if _VISIBLE.search(document.text, *span)]


class _Layout:
    """Finds the section, table and page at a position."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._table_starts = [table.start for table in document.tables]
        self._section_starts: list[int] = []
        self._section_paths: list[str] = []
        path: list[Heading] = []
        for heading in document.headings:
            if path and self._opens_with(path[-1], heading):
                self._section_paths.pop()
            else:
                self._section_starts.append(heading.start)
            path = [*(above for above in path if above.level < heading.level), heading]
            self._section_paths.append(" > ".join(step.title for step in path if step.title))

    def _opens_with(self, parent: Heading, child: Heading) -> bool:
        """A heading with nothing under it but a subheading is no section of its own."""
        between = self._document.text[parent.start : child.start]
        return child.level > parent.level and between.strip("#=-*_ \n") in ("", parent.title)

    def next_section(self, position: int) -> int | None:
        index = bisect_left(self._section_starts, position)
        return self._section_starts[index] if index < len(self._section_starts) else None

    def table_around(self, position: int) -> Table | None:
        index = bisect_left(self._table_starts, position) - 1
        if index >= 0 and position < self._document.tables[index].end:
            return self._document.tables[index]
        return None

    def place(self, start: int, end: int) -> Piece:
        text, pages = self._document.text, self._document.page_starts
        first = end - len(text[start:end].lstrip())
        last = start + len(text[start:end].rstrip()) - 1
        section = bisect_right(self._section_starts, first) - 1
        if section < 0 and self._section_starts and self._section_starts[0] < end:
            section = 0  # a few words of preamble share a piece with the first section
        table = self.table_around(first)
        return Piece(
            start,
            end,
            page_start=bisect_right(pages, first) or None,
            page_end=bisect_right(pages, last) or None,
            heading=self._section_paths[section] if section >= 0 else "",
            context=table.header if table else "",
        )


class _Cutter:
    """Windows of `size` tokens that share `overlap` tokens."""

    def __init__(self, document: Document, layout: _Layout, size: int, overlap: int) -> None:
        self.document = document
        self.text = document.text
        self.layout = layout
        self.size = size
        self.overlap = overlap

    def spans(self) -> Iterator[tuple[int, int]]:
        length = len(self.text)
        if self.is_one_piece():
            yield 0, length
            return
        start = 0
        while True:
            end = self._fit(start, self.choose_end(start, self.move(start, self.size)))
            yield start, end
            if end == length:
                return
            start = max(self.choose_start(start, end), start + 1)

    def is_one_piece(self) -> bool:
        """A token is at least one byte long, so a short text need not be tokenized."""
        return len(self.text) <= self.size and len(self.text.encode()) <= self.size

    def choose_end(self, start: int, limit: int) -> int:
        return limit

    def choose_start(self, start: int, end: int) -> int:
        """Where the piece after `start:end` begins."""
        return self.move(end, -self.overlap) if self.overlap else end

    def move(self, position: int, tokens: int) -> int:
        return self.document.tokens.move(position, tokens)

    def _fit(self, start: int, end: int) -> int:
        """A slice that cuts a word can take more tokens alone than it did in the whole text."""
        while end > start + 1 and self.document.tokens.count(start, end) > self.size:
            end = max(min(self.move(end, -1), end - 1), start + 1)
        return end


class _StructuredCutter(_Cutter):
    """Windows drawn in to the nearest heading, row, paragraph, sentence or word."""

    def is_one_piece(self) -> bool:
        return self.layout.next_section(1) is None and super().is_one_piece()

    def choose_end(self, start: int, limit: int) -> int:
        shortest = max(_MIN_SECTION_TOKENS, len(self.document.tokens) // _MAX_SECTIONS)
        section = self.layout.next_section(self.move(start, shortest))
        if section is not None and start < section <= limit:
            return section
        if limit == len(self.text):
            return limit
        if self.layout.table_around(limit):
            row = self.text.rfind("\n", start, limit) + 1
            if row and self._row_fits(row):
                return row
        earliest = self.move(start, self.size * 3 // 4)
        for marks in self._breaks():
            if found := [
                at + len(m) for m in marks if (at := self.text.rfind(m, earliest, limit)) > 0
            ]:
                return max(found)
        return limit

    def choose_start(self, start: int, end: int) -> int:
        if self.layout.next_section(end) == end:
            return end
        # A piece that ended early overlaps less, so that breaks do not multiply the pieces.
        stride = self.move(start, self.size - self.overlap)
        earliest = min(max(super().choose_start(start, end), stride), end)
        if self.layout.table_around(earliest):
            return self.text.find("\n", earliest - 1, end) + 1 or earliest
        latest = min(self.move(earliest, self.overlap // 4), end)
        for marks in self._breaks():
            if found := [
                at + len(m) for m in marks if (at := self.text.find(m, earliest, latest)) > 0
            ]:
                return min(found)
        return earliest

    def _row_fits(self, start: int) -> bool:
        limit = self.move(start, self.size)
        return limit == len(self.text) or self.text.find("\n", start, limit) >= 0

    def _breaks(self) -> tuple[tuple[str, ...], ...]:
        return _PAGED_BREAKS if self.document.page_starts else _BREAKS
