"""What Word computes from styles: which paragraphs are headings, and their numbers."""

import re
from collections.abc import Iterator

from vector_stores.extraction.containers import Element, attribute

_HEADING_STYLE = re.compile(r"heading ([1-9])|title", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"%([1-9])")
_BODY_LEVEL = 9
_MAX_INHERITANCE = 20  # styles can be based on each other in a circle
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def _value(element: Element | None, path: str) -> str:
    return attribute(element.find(path), "val") if element is not None else ""


def _by(name: str, parts: list[Element], tag: str) -> dict[str, Element]:
    return {attribute(each, name): each for part in parts for each in part.iterfind("{*}" + tag)}


class Styles:
    def __init__(self, styles: list[Element], numbering: list[Element]) -> None:
        self._styles = _by("styleId", styles, "style")
        self._lists = _by("numId", numbering, "num")
        self._definitions = _by("abstractNumId", numbering, "abstractNum")
        self._counters: dict[str, dict[int, int]] = {}
        self._begun: set[str] = set()

    def heading_level(self, paragraph: Element) -> int:
        """0 for body text. A title is level 1, above Heading 1."""
        for element in self._with_styles(paragraph):
            if outline := _value(element, "{*}pPr/{*}outlineLvl"):
                return int(outline) + 2 if int(outline) < _BODY_LEVEL else 0
            if named := _HEADING_STYLE.fullmatch(_value(element, "{*}name")):
                return int(named[1] or 0) + 1
        return 0

    def label(self, paragraph: Element) -> str:
        """The bullet or number, as in "4.2 ". Call once for each paragraph, in order."""
        list_id = self._setting(paragraph, "{*}pPr/{*}numPr/{*}numId")
        if list_id not in self._lists:
            return ""
        definition = _value(self._lists[list_id], "{*}abstractNumId")
        if definition not in self._definitions:
            return ""
        levels = self._definitions[definition].findall("{*}lvl")
        depth = int(self._setting(paragraph, "{*}pPr/{*}numPr/{*}ilvl") or 0)
        if depth >= len(levels) or _value(levels[depth], "{*}numFmt") == "bullet":
            return "- "
        counters = self._count(list_id, definition, levels, depth)

        def number(placeholder: re.Match[str]) -> str:
            level = min(int(placeholder[1]) - 1, depth)
            return _spell(counters[level], _value(levels[level], "{*}numFmt"))

        return (_PLACEHOLDER.sub(number, _value(levels[depth], "{*}lvlText")) + " ").lstrip()

    def _count(
        self, list_id: str, definition: str, levels: list[Element], depth: int
    ) -> dict[int, int]:
        counters = self._counters.setdefault(definition, {})
        if list_id not in self._begun:
            self._begun.add(list_id)
            for override in self._lists[list_id].iterfind("{*}lvlOverride"):
                if start := _value(override, "{*}startOverride"):
                    counters[int(attribute(override, "ilvl"))] = int(start) - 1
        starts = [int(_value(level, "{*}start") or 1) for level in levels[: depth + 1]]
        current = {level: counters.get(level, 0) or starts[level] for level in range(depth)}
        current[depth] = counters.get(depth, starts[depth] - 1) + 1
        self._counters[definition] = current
        return current

    def _setting(self, paragraph: Element, path: str) -> str:
        values = (_value(element, path) for element in self._with_styles(paragraph))
        return next(filter(None, values), "")

    def _with_styles(self, paragraph: Element) -> Iterator[Element]:
        yield paragraph
        name = _value(paragraph, "{*}pPr/{*}pStyle")
        for _ in range(_MAX_INHERITANCE):
            if name not in self._styles:
                return
            yield self._styles[name]
            name = _value(self._styles[name], "{*}basedOn")


def _spell(number: int, style: str) -> str:
    if style.endswith("Letter") and 0 < number < 1000:
        repeats, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) * (repeats + 1)
    elif style.endswith("Roman") and 0 < number < 4000:
        text = ""
        for numeral, worth in _ROMAN.items():
            repeats, number = divmod(number, worth)
            text += numeral * repeats
    else:
        return str(number)
    return text.upper() if style.startswith("upper") else text
