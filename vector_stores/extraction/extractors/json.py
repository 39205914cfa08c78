"""JSON and JSON Lines, as indented `key: value` lines with escapes resolved."""

import json
import re
from collections.abc import Iterator

from vector_stores.extraction import limits
from vector_stores.extraction.builder import Builder, clean
from vector_stores.extraction.document import too_deep
from vector_stores.extraction.source import Source

_VISIBLE = re.compile(r"\S")
_ESCAPES = re.compile(r"(?<!\\)(?:\\u[0-9a-fA-F]{4})+")


class _Members(list[tuple[str, object]]):
    """An object's members in order. A dict would lose those with a repeated key."""


# Numbers stay as they were written, which is how people search for them.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_Members, parse_float=str, parse_int=str, parse_constant=str, strict=False
)


def read(source: Source, out: Builder) -> None:
    text = clean(source.text())
    try:
        values = list(_values(text))
    except json.JSONDecodeError:  # comments, or a cut-off export: the words are still of use
        out.block(clean(_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)))
        return
    for value in values:
        for record in value if type(value) is list else [value]:
            out.paragraph("\n".join(_lines("", record, 0)))


def _values(text: str) -> Iterator[object]:
    end = 0
    while start := _VISIBLE.search(text, end):
        value, end = _DECODER.raw_decode(text, start.start())
        yield value


def _lines(label: str, value: object, depth: int) -> Iterator[str]:
    if depth > limits.MAX_NESTING:
        raise too_deep()
    indent = "  " * (depth - 1)
    if not isinstance(value, list):
        yield f"{indent}{label} {_scalar(value)}" if label else _scalar(value)
        return
    if label:
        yield indent + label
    if isinstance(value, _Members):
        for key, member in value:
            yield from _lines(f"{key}:", member, depth + 1)
    else:
        for item in value:
            yield from _lines("-", item, depth + 1)


def _scalar(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
