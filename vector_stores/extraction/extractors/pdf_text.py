"""Turns PDFium's characters into the words that a reader sees."""

import ctypes
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

_LINE_END_HYPHEN = "\ufffe"  # PDFium's mark for a hyphen and the line end after it
_AROUND_HYPHEN = re.compile(r"\w{0,40}")
_PUNCTUATION = str.maketrans(dict.fromkeys(".,;:!?()[]\"'/", " "))
_RIGHT_TO_LEFT = "\u05d0-\u05ea\u0620-\u064a\u066e-\u06d3"
_RIGHT_TO_LEFT_WORD = re.compile(f"[{_RIGHT_TO_LEFT}]{{2,}}")
_LATIN_AGAINST_RIGHT_TO_LEFT = re.compile(f"(?<=[A-Za-z])(?=[{_RIGHT_TO_LEFT}])")
# Ligatures, Arabic letter shapes and CJK radicals: glyphs that fonts give in place of letters.
_GLYPH_FORMS = re.compile("[\u2e80-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")
_COMMENTS = (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_HIGHLIGHT)


def page_text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as characters:
        text = characters.get_text_range()
        if text.isascii():
            return text
        if _RIGHT_TO_LEFT_WORD.search(text):
            text = _RIGHT_TO_LEFT_WORD.sub(lambda word: _reorder(word, characters), text)
            text = _LATIN_AGAINST_RIGHT_TO_LEFT.sub(" ", text)
    return _GLYPH_FORMS.sub(lambda glyphs: unicodedata.normalize("NFKC", glyphs[0]), text)


def comments(page: pdfium.PdfPage) -> Iterator[str]:
    """Notes, and text typed onto the page, which is how a form without fields is filled in."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if raw.FPDFAnnot_GetSubtype(annotation) in _COMMENTS:
                size = raw.FPDFAnnot_GetStringValue(annotation, b"Contents", None, 0)
                buffer = (ctypes.c_ushort * (size // 2))()
                raw.FPDFAnnot_GetStringValue(annotation, b"Contents", buffer, size)
                if text := bytes(buffer).decode("utf-16-le", "ignore").rstrip("\0"):
                    yield text
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _reorder(word: re.Match[str], characters: pdfium.PdfTextPage) -> str:
    """PDFium reverses right-to-left text letter by letter, even within a glyph like lam-alef."""

    def glyph(position: int) -> tuple[float, ...]:
        index = raw.FPDFText_GetCharIndexFromTextIndex(characters, position)
        return characters.get_charbox(index) if index >= 0 else (position,)

    glyphs = (list(positions) for _, positions in groupby(range(*word.span()), key=glyph))
    return "".join(word.string[at] for positions in glyphs for at in reversed(positions))


def join_hyphenated(pages: list[str]) -> list[str]:
    """Join words broken at a line end. The document's other words tell which had a hyphen."""
    if not any(_LINE_END_HYPHEN in page for page in pages):
        return pages
    vocabulary: set[str] = set()
    for page in pages:
        vocabulary.update(page.lower().split())
    vocabulary = set(" ".join(vocabulary).translate(_PUNCTUATION).split())
    return [_join(page, vocabulary) for page in pages]


def _join(page: str, vocabulary: set[str]) -> str:
    parts = page.split(_LINE_END_HYPHEN)
    joined = parts[:1]
    for before, after in zip(parts, parts[1:], strict=False):
        left, right = _first_word(before[:-41:-1])[::-1], _first_word(after)
        joined += ["-" if _is_compound(left, right, vocabulary) else "", after]
    return "".join(joined)


def _first_word(text: str) -> str:
    word = _AROUND_HYPHEN.match(text)
    return word[0] if word else ""


def _is_compound(left: str, right: str, vocabulary: set[str]) -> bool:
    if not (left + right).isalpha() or left[-1:].isupper() != right[:1].isupper():
        return True
    left, right = left.lower(), right.lower()
    if left + right in vocabulary:
        return False
    # Short syllables, as in "in-side" and "work-er", are words by chance.
    both_words = min(len(left), len(right)) > 3 and {left, right} <= vocabulary
    return both_words or f"{left}-{right}" in vocabulary
