"""A PDF's outline and form values, through pypdf."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vector_stores.extraction.builder import Builder, clean, one_line

if TYPE_CHECKING:
    from pypdf import PdfReader


@dataclass(frozen=True)
class Bookmark:
    level: int
    title: str

    def find(self, page: str, start: int) -> int:
        """Where the line with this title begins, or `start` if the page does not print it."""
        words = re.findall(r"\w+", self.title)[:12]
        title = r"\W*".join(words)
        # A line of its own, perhaps numbered, is likelier than a mention in a sentence.
        for pattern in (rf"^.{{0,12}}?{title}\W*$", rf"^.{{0,12}}?{title}"):
            if line := re.compile(pattern, re.IGNORECASE | re.MULTILINE).search(page, start):
                return line.start()
        return start


@dataclass
class Structure:
    """Both by page index."""

    bookmarks: dict[int, list[Bookmark]] = field(default_factory=dict)
    form_values: dict[int, list[str]] = field(default_factory=dict)


def read_structure(path: Path, out: Builder) -> Structure:
    # Imported here: it takes longer to import than most PDFs take to read.
    from pypdf import PdfReader

    structure = Structure()
    try:
        with path.open("rb") as file:
            reader = PdfReader(file)
            if "/AcroForm" in reader.root_object:
                for index, page in enumerate(reader.pages):
                    structure.form_values[index] = list(dict.fromkeys(_form_values(page)))
            for index, bookmark in _bookmarks(reader, reader.outline, level=1):
                structure.bookmarks.setdefault(index, []).append(bookmark)
    except Exception:  # the pages have been read, and are worth more than the rest
        out.warn("The PDF's outline or form fields are damaged and were not read.")
    return structure


def _bookmarks(reader: "PdfReader", outline: Any, level: int) -> Iterator[tuple[int, Bookmark]]:
    for item in outline:
        if isinstance(item, list):
            yield from _bookmarks(reader, item, level + 1)
            continue
        index = reader.get_destination_page_number(item)
        title = one_line(clean(str(item.title or "")))
        if index is not None and title:
            yield index, Bookmark(level, title)


def _form_values(page: Any) -> Iterator[str]:
    for reference in page.annotations or []:
        widget = reference.get_object()
        if not isinstance(widget, dict) or widget.get("/Subtype") != "/Widget":
            continue
        yield from _field_line(widget)


def _field_line(widget: Any) -> Iterator[str]:
    value = widget.get_inherited("/V")
    label = widget.get_inherited("/TU") or widget.get_inherited("/T") or "Field"
    choices = value if isinstance(value, list) else [value]
    texts = [choice for choice in choices if isinstance(choice, str) and choice not in ("", "/Off")]
    if texts:
        # The state of a button is a PDF name, which starts with a slash.
        prefix = "/" if widget.get_inherited("/FT") == "/Btn" else ""
        yield f"{label}: {', '.join(text.removeprefix(prefix) for text in texts)}"
