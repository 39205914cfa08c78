"""Markdown, kept as written. One scan finds headings and tables: a full parse costs more than
all the rest of ingestion."""

import re

from vector_stores.extraction.builder import Builder, clean, one_line
from vector_stores.extraction.source import Source

# Front matter and code are matched only so that what is inside them is passed over.
_BLOCK = re.compile(
    r"""
    ^(?:
        \A---\n (?=[\w-]+:) (?:.*\n){1,200}? ---$
      | [ ]*+ (?P<fence>`{3,}+(?!.*`)|~{3,}+) (?s:.*?) (?:\n[ ]*+(?P=fence)[`~]*+[ \t]*+$|\Z)
      | [ ]{0,3} (?P<hashes>\#{1,6}) [ \t]++ (?P<title>.+)
      | (?P<header>(?=.*\|).++) \n (?=.*\|)(?=.*-) [-:| \t]++$ (?:\n(?=.*\|).++)*+
      | (?<![^\n]\n) (?P<underlined>[^\s>*+|-].*+) \n (?P<rule>={2,}+|-{2,}+) [ \t]*+$
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_DECORATION = re.compile(r"\*\*|`| #+$| \{#[\w-]+\}$")


def read(source: Source, out: Builder) -> None:
    text = clean(source.text())
    out.block(text)
    for block in _BLOCK.finditer(text):
        if block["header"]:
            out.mark_table(block.start(), block.end(), block["header"].strip())
        elif block["hashes"]:
            out.mark_heading(block.start(), len(block["hashes"]), _title(block["title"]))
        elif block["rule"]:
            level = 1 if block["rule"].startswith("=") else 2
            out.mark_heading(block.start(), level, _title(block["underlined"]))


def _title(markdown: str) -> str:
    return _DECORATION.sub("", _LINK.sub(r"\1", one_line(markdown)))
