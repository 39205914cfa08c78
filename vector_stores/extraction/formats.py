"""Chooses the extractor for a file, by its content and then its name, and runs it."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Protocol, cast

from vector_stores.extraction import limits
from vector_stores.extraction.builder import Builder
from vector_stores.extraction.document import (
    Document,
    ExtractionError,
    invalid,
    over_limit,
    too_deep,
)
from vector_stores.extraction.source import Source


class Extractor(Protocol):
    """A module of `vector_stores.extraction.extractors`."""

    def read(self, source: Source, out: Builder) -> None: ...


_SIGNATURES = {
    "pdf": rb"(?:\xef\xbb\xbf)?\s*%PDF-\d",
    "zip": rb"PK\x03\x04",
    "ole": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "rtf": rb"\s*\{\\rtf",
    "image": rb"\x89PNG\r\n|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)
_SUFFIXES = {
    "markdown": ".md .markdown .mdx .mkd .rmd .qmd",
    "delimited": ".csv .tsv .tab",
    "json": ".json .jsonl .ndjson .geojson",
    "html": ".html .htm .xhtml",
    "xml": ".xml .nxml .rss .atom .svg",
    "mail": ".eml .mht .mhtml",
    # Code is named so that a template or a string in it is not taken for the file's format.
    "plain": ".txt .text .log .rst .tex .c .cpp .cs .css .go .h .java .js .jsx .kt .php .py .rb "
    ".rs .sh .sql .svelte .swift .toml .ts .tsx .vue .yaml .yml",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_MAIL_HEADER = r"(?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)"
_COLUMN_NAME = r'[\w"][\w "()/%-]{0,40}'
# How text opens, for a file whose name says nothing.
_OPENINGS = {
    "html": r"(?is)(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body|table|div)\b",
    "xml": r"<\?xml\s",
    "json": r'[\[{]\s*["{\[]',
    "mail": rf"(?i)(?={_MAIL_HEADER}*?(mime-version|message-id|received):){_MAIL_HEADER}{{3}}",
    "delimited": rf"{_COLUMN_NAME}([,;\t]){_COLUMN_NAME}(\1{_COLUMN_NAME})*\r?\n.*\1",
    "markdown": r"#{1,6} \S",
}
_PACKED_SUFFIXES = {".pdf", ".docx", ".pptx", ".xlsx", ".odt", ".odp", ".ods", ".epub"}

# Parsing these takes linear time in safe code, and a short file less than a trip to a child.
_SIMPLE_FORMATS = {"markdown", "delimited", "json"}
_SIMPLE_BYTES = limits.MIB


def needs_isolation(source: Source) -> bool:
    name = _identify(source)
    return name != "plain" and (name not in _SIMPLE_FORMATS or source.size > _SIMPLE_BYTES)


def read(source: Source, on_progress: Callable[[], None] = lambda: None) -> Document:
    """Extract in this process."""
    out = Builder(on_progress)
    with _blaming_the_file():
        _extractor(source).read(source, out)
    document = out.finish()
    if not document.text or document.text.isspace():
        reasons = document.warnings or ["Check that it is not empty, or save it again as text."]
        raise invalid(" ".join(["No text was found in the file.", *reasons]))
    return document


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Parsers fail on damaged input with every kind of exception."""
    try:
        yield
    except (ExtractionError, ImportError):
        raise
    except MemoryError:
        raise over_limit(f"{limits.PARSER_MEMORY_BYTES // limits.MIB:,} MiB of memory") from None
    except RecursionError:
        raise too_deep() from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # the disk's fault
        raise invalid(
            f"The file is damaged and could not be read ({type(error).__name__}). "
            "Open it in the program that made it and save it again."
        ) from error


def _extractor(source: Source) -> Extractor:
    name = _identify(source)
    if name in ("zip", "ole"):
        from vector_stores.extraction import containers

        name = containers.identify_zip(source) if name == "zip" else containers.identify_ole(source)
    return cast(Extractor, import_module(f"vector_stores.extraction.extractors.{name}"))


def _identify(source: Source) -> str:
    if signature := _SIGNATURE.match(source.head):
        return str(signature.lastgroup)
    if name := _BY_SUFFIX.get(source.suffix):
        return name
    if source.suffix == ".pdf" and b"%PDF-" in source.head:
        return "pdf"
    if source.suffix in _PACKED_SUFFIXES and source.size:
        kind = source.suffix[1:].upper()
        raise invalid(
            f"The file is named as {kind} but is not a valid {kind} file. "
            "If it is damaged, save or download it again; otherwise correct its name."
        )
    # Dropping NULs and a byte order mark makes the ASCII openings show in UTF-16 too.
    opening = source.head.replace(b"\0", b"").decode(errors="ignore").lstrip("\ufeff \t\r\n")
    return next((name for name, start in _OPENINGS.items() if re.match(start, opening)), "plain")
