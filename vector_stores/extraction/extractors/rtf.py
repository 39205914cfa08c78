"""Rich Text Format."""

from itertools import groupby

from striprtf.striprtf import rtf_to_text

from vector_stores.extraction.builder import Builder
from vector_stores.extraction.source import Source


def read(source: Source, out: Builder) -> None:
    text = rtf_to_text(source.path.read_bytes().decode("cp1252", "replace"), errors="replace")
    # RTF writes a character beyond the basic plane as two surrogates.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    # striprtf ends each cell with a bar.
    for in_table, lines in groupby(text.split("\n"), key=lambda line: line.endswith("|")):
        if in_table:
            out.table(line.split("|") for line in lines)
        else:
            for line in lines:
                out.paragraph(line)
