"""Word and PowerPoint files from before 2007, by way of office-oxide's HTML."""

import re
from typing import Literal

import office_oxide
import olefile

from vector_stores.extraction.builder import Builder
from vector_stores.extraction.document import invalid, needs_password
from vector_stores.extraction.extractors import html
from vector_stores.extraction.source import Source

_SLIDE_BREAK = "<hr />"
_MADE_UP_TITLE = re.compile(r"<h2>Slide \d+</h2>")


def read(source: Source, out: Builder) -> None:
    with olefile.OleFileIO(str(source.path)) as container:
        kind: Literal["doc", "ppt"] = "doc" if container.exists("WordDocument") else "ppt"
    try:
        markup = office_oxide.Document.from_bytes(source.path.read_bytes(), kind).to_html()
    except office_oxide.OfficeOxideError as error:
        if "encrypt" in str(error).lower():
            raise needs_password() from None
        raise invalid(
            f"The {kind.upper()} file is damaged or too old to read. Save it as {kind.upper()}X."
        ) from None
    if kind == "doc":
        html.write(markup, out)
        return
    for slide in markup.split(_SLIDE_BREAK):
        out.page()
        out.section(1, "")
        html.write(_MADE_UP_TITLE.sub("", slide), out)
