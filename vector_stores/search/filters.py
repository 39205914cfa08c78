"""Attribute filters: parsed once, then answered for all of a store's files at a time."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import orjson
from cachetools import LRUCache
from numpy.typing import NDArray

from agentic.core.schemas import invalid

MAX_DEPTH = 16
MAX_FILTERS = 512
MAX_VALUES = 10_000
_EXACT_FLOATS = 2**53

Mask = NDArray[np.bool_]
Scalar = str | int | float | bool

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_COMPARISONS = ("eq", "ne", *_ORDERINGS, "in", "nin")


@dataclass(frozen=True, slots=True)
class Comparison:
    type: str
    key: str
    values: list[Scalar]


@dataclass(frozen=True, slots=True)
class Compound:
    type: str
    filters: list["Filter"]


Filter = Comparison | Compound


def parse(data: Any, at: str = "filters") -> Filter:
    return _Parser(at).parse(data, at, 1)


class _Parser:
    def __init__(self, root: str) -> None:
        self.root = root
        self.filters = 0
        self.values = 0

    def parse(self, data: Any, at: str, depth: int) -> Filter:
        self.filters += 1
        if depth > MAX_DEPTH:
            raise invalid(self.root, f"filters nest at most {MAX_DEPTH} deep")
        if self.filters > MAX_FILTERS:
            raise invalid(self.root, f"a filter has at most {MAX_FILTERS} parts")
        if not isinstance(data, dict):
            raise invalid(at, "expected an object")
        kind = data.get("type")
        if kind in _COMPARISONS:
            self._only(data, ("type", "key", "value"), at)
            return self._comparison(data, at)
        if kind not in ("and", "or"):
            raise invalid(f"{at}.type", f"expected one of {', '.join(_COMPARISONS)}, and, or")
        self._only(data, ("type", "filters"), at)
        parts = data.get("filters")
        if not isinstance(parts, list) or not parts:
            raise invalid(f"{at}.filters", "expected a list of at least one filter")
        return Compound(
            kind,
            [self.parse(part, f"{at}.filters[{n}]", depth + 1) for n, part in enumerate(parts)],
        )

    def _only(self, data: dict[str, Any], names: tuple[str, ...], at: str) -> None:
        if extra := data.keys() - names:
            raise invalid(f"{at}.{min(extra)[:100]}", f"'{data['type']}' takes no such field")

    def _comparison(self, data: dict[str, Any], at: str) -> Comparison:
        kind, value = data["type"], data.get("value")
        if not isinstance(data.get("key"), str):
            raise invalid(f"{at}.key", "expected a string")
        takes_list = kind in ("in", "nin")
        values: list[Any] = value if isinstance(value, list) else [value]
        self.values += len(values)
        if self.values > MAX_VALUES:
            raise invalid(self.root, f"a filter holds at most {MAX_VALUES:,} values")
        if takes_list != isinstance(value, list) or not all(isinstance(v, Scalar) for v in values):
            expected = "a list of strings, numbers or booleans"
            if not takes_list:
                expected = "a string, a number or a boolean"
            raise invalid(f"{at}.value", f"'{kind}' takes {expected}")
        return Comparison(kind, data["key"], values)


def _typed(value: Any) -> tuple[bool, Any]:
    """A key under which 1 and 1.0 are one value, and True is another."""
    return isinstance(value, bool), tuple(value) if isinstance(value, list) else value


class _Column:
    """One attribute of every file, as codes into its distinct values. Code 0 is "missing"."""

    def __init__(self) -> None:
        self.codes: NDArray[np.intp] = np.zeros(0, np.intp)
        self._code_of: dict[tuple[bool, Any], int] = {}
        self._lists_with: dict[str, list[int]] = {}
        # By code. NaN and a false `_is_text` fail every ordering.
        self._numbers: NDArray[np.float64] = np.full(1, np.nan)
        self._texts: NDArray[Any] = np.array([""], np.dtypes.StringDType())
        self._is_text: Mask = np.zeros(1, bool)

    def assign(self, slots: Sequence[int], values: Sequence[Any], size: int) -> None:
        new: list[Any] = []
        codes = [0 if value is None else self._code(value, new) for value in values]
        if size > len(self.codes):
            self.codes = np.pad(self.codes, (0, size - len(self.codes)))
        self.codes[np.array(slots, np.intp)] = codes
        if new:
            numbers = [float(v) if type(v) in (int, float) else np.nan for v in new]
            texts = np.array([v if isinstance(v, str) else "" for v in new], self._texts.dtype)
            self._numbers = np.append(self._numbers, numbers)
            self._texts = np.append(self._texts, texts)
            self._is_text = np.append(self._is_text, [isinstance(v, str) for v in new])

    def _code(self, value: Any, new: list[Any]) -> int:
        key = _typed(value)
        if (code := self._code_of.get(key)) is None:
            code = self._code_of[key] = len(self._code_of) + 1
            new.append(value)
            for member in value if isinstance(value, list) else ():
                self._lists_with.setdefault(member, []).append(code)
        return code

    def matches(self, comparison: Comparison) -> Mask:
        if compare := _ORDERINGS.get(comparison.type):
            by_code = self._ordered(compare, comparison.values[0])
        else:
            by_code = np.zeros(len(self._numbers), bool)
            by_code[[self._code_of.get(_typed(value), 0) for value in comparison.values]] = True
            for value in self._lists_with.keys() & comparison.values:
                by_code[self._lists_with[value]] = True
            if comparison.type in ("ne", "nin"):
                by_code = ~by_code
        by_code[0] = False
        return by_code.take(self.codes)

    def _ordered(self, compare: Any, value: Scalar) -> Mask:
        if isinstance(value, str):
            return compare(self._texts, value) & self._is_text
        by_code = compare(self._numbers, np.nan if isinstance(value, bool) else float(value))
        if abs(value) >= _EXACT_FLOATS:  # such as times in nanoseconds, which round to one float
            exact = list(self._code_of)
            for code in np.flatnonzero(self._numbers == float(value)):
                by_code[code] = compare(exact[code - 1][1], value)
        return by_code


class AttributeTable:
    """Files' attributes by slot. A key's column is built when a filter first names it."""

    def __init__(self, rows: Sequence[str] = ()) -> None:
        self._rows = list(rows)  # JSON, which is a quarter of the size of its dict
        self._columns: LRUCache[str, _Column] = LRUCache(32)
        self._keys: set[str] | None = None
        self._stale: dict[str, list[int]] = {}

    def put(self, slot: int, attributes: str) -> None:
        """`slot` is an existing one, or the next."""
        if self._rows[slot : slot + 1] == [attributes]:
            return
        self._rows[slot : slot + 1] = [attributes]
        if self._keys is not None:
            self._keys.update(orjson.loads(attributes))
        for slots in self._stale.values():
            slots.append(slot)

    def matches(self, tree: Filter) -> Mask:
        if isinstance(tree, Compound):
            combine = operator.and_ if tree.type == "and" else operator.or_
            return reduce(combine, map(self.matches, tree.filters))
        if self._keys is None:
            self._keys = {key for row in set(self._rows) for key in orjson.loads(row)}
        if tree.key not in self._keys:
            return np.zeros(len(self._rows), bool)
        return self._column(tree.key).matches(tree)

    def _column(self, key: str) -> _Column:
        if key not in self._columns:
            self._columns[key] = _Column()
            self._stale = {name: self._stale[name] for name in self._columns if name != key}
            self._stale[key] = list(range(len(self._rows)))
        if slots := self._stale[key]:
            values = [orjson.loads(self._rows[slot]).get(key) for slot in slots]
            self._columns[key].assign(slots, values, len(self._rows))
            self._stale[key] = []
        return self._columns[key]
