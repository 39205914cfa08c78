"""Rich Text Format."""

import re
from itertools import groupby

from striprtf.striprtf import rtf_to_text

from vector_stores.extraction.builder import Builder
from vector_stores.extraction.source import Source

# striprtf drops footnotes and outline levels, so they are rewritten as text that it keeps.
_FOOTNOTE = re.compile(r"\{(?:\\\*)?\\footnote\b")
_HEADING_STYLE = re.compile(r"\{\\s(\d+)[^{};]*[ }]heading ([1-9]);", re.IGNORECASE)
_STYLE_OR_LEVEL = re.compile(r"(?<!\\)\\(?:s(?P<style>\d+)|outlinelevel(?P<level>[0-8])) ?")
_LEVEL_MARK = "\ufdd0"  # a non-character
_MARKED_LEVEL = re.compile(f"{_LEVEL_MARK}([0-8])")


def read(source: Source, out: Builder) -> None:
    markup = _FOOTNOTE.sub("{ ", source.path.read_bytes().decode("cp1252", "replace"))
    text = rtf_to_text(_mark_headings(markup), errors="replace")
    # RTF writes a character beyond the basic plane as two surrogates.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    # striprtf ends each cell with a bar.
    all_lines = text.replace("\n|", "|").split("\n")
    for in_table, lines in groupby(all_lines, key=lambda line: line.endswith("|")):
        if in_table:
            out.table(_MARKED_LEVEL.sub("", line).split("|") for line in lines)
        else:
            for line in lines:
                _write_line(line, out)


def _mark_headings(markup: str) -> str:
    levels = {style: int(level) - 1 for style, level in _HEADING_STYLE.findall(markup)}

    def mark(word: re.Match[str]) -> str:
        level = levels.get(word["style"], word["level"])
        return word[0] if level is None else f"{word[0]}{_LEVEL_MARK}{level}"

    return _STYLE_OR_LEVEL.sub(mark, markup)


def _write_line(line: str, out: Builder) -> None:
    if level := _MARKED_LEVEL.search(line):
        out.heading(int(level[1]) + 1, _MARKED_LEVEL.sub("", line))
    else:
        out.paragraph(line)
