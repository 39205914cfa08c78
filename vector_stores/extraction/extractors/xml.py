"""XML: a line for each element that holds text, under the element's name.

expat fetches no DTD or entity, and refuses entities that expand without bound.
"""

import html
from dataclasses import dataclass, field
from xml.parsers import expat

from vector_stores.extraction import limits
from vector_stores.extraction.builder import Builder, clean, one_line
from vector_stores.extraction.document import over_limit, too_deep
from vector_stores.extraction.source import Source

_AMPLIFICATION = expat.errors.codes[expat.errors.XML_ERROR_AMPLIFICATION_LIMIT_BREACH]
_PROSE = {"p", "para", "title"}  # these need no name, and their children are inline


@dataclass(slots=True)
class _Element:
    name: str
    attributes: dict[str, str]
    content: "list[str | _Element]" = field(default_factory=list)


def read(source: Source, out: Builder) -> None:
    text = clean(source.markup())
    try:
        root = _parse(text.lstrip())
    except expat.ExpatError as error:
        if error.code == _AMPLIFICATION:
            raise over_limit("entity expansion", "Save it with its entities written out.") from None
        out.block(text)  # a fragment, or a stray "&": the words are still of use
        return
    out.paragraph("\n".join(_lines(root)))


def _parse(text: str) -> _Element:
    open_elements = [_Element("", {})]

    def start(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > limits.MAX_NESTING:
            raise too_deep()
        element = _Element(name.rpartition(":")[2], attributes)
        open_elements[-1].content.append(element)
        open_elements.append(element)

    def add(characters: str) -> None:
        open_elements[-1].content.append(characters)

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = add
    # The DTDs that documents name mostly define HTML's entities.
    parser.SkippedEntityHandler = lambda name, _: add(html.unescape(f"&{name};"))
    parser.Parse(text, True)
    return open_elements[0]


def _lines(element: _Element) -> list[str]:
    """A record ends in an empty line, where chunks prefer to end."""
    details = [f"{k}={v}" for k, v in element.attributes.items() if not k.startswith("xmlns")]
    label = " ".join([element.name, *details])
    if element.name in _PROSE and not details:
        return [one_line(_inline(element))]
    if any(isinstance(part, str) and part.strip() for part in element.content):
        return [f"{label}: {one_line(_inline(element))}"]
    lines = [label] if details else []
    for child in element.content:
        if isinstance(child, _Element):
            lines += _lines(child)
    return [*lines, ""] if len(lines) > 1 and lines[-1] else lines


def _inline(element: _Element) -> str:
    pieces, after_element = [], False
    for part in element.content:
        if isinstance(part, str):
            pieces.append(part)
        else:
            pieces += [" " if after_element else "", _inline(part) or " "]
        after_element = not isinstance(part, str)
    return "".join(pieces)
