"""How much text a remote model reads at once, and text cut to fit.

Its tokenizer is unknown, so sizes are estimates that err on the high side.
"""

import math
import re
from collections.abc import Callable, Sequence
from itertools import cycle, islice

import numpy as np

from vector_stores.embedding.base import Vectors
from vector_stores.embedding.endpoint import Rejected

ALWAYS_FITS = 64  # tokens
SMALLEST = 12  # a text this short is not refused for its length
_SPECIAL_TOKENS = 4

# Tokens for each UTF-8 byte. Some tokenizers spend one on every digit, sign and foreign letter.
_COST = np.ones(256, dtype=np.float32)
_COST[ord("a") : ord("z") + 1] = 0.2
_COST[ord("A") : ord("Z") + 1] = 0.5
_COST[ord(" ")] = 0.8
_COST[0x80:0xC0] = 0

# Each is one token for any tokenizer.
_HEAD = ("the", "old", "man", "and", "his", "son", "had", "one", "day", "off")
_TAILS = (" war gun law tax oil" * 3, " cat sea art joy tea" * 3)
_GAP = re.compile(r"\s")


def estimate(text: str) -> int:
    return math.ceil(_COST.take(np.frombuffer(text.encode(), dtype=np.uint8)).sum())


def halves(text: str) -> list[str]:
    return _cut(text, 2)


def _cut(text: str, count: int) -> list[str]:
    """About equal parts, between words where there are any."""
    step = len(text) / count
    edges = [0]
    for number in range(1, count):
        edge = round(number * step)
        gap = _GAP.search(text, edge, edge + min(40, int(step / 2)))
        edges.append(gap.start() if gap else edge)
    parts = (text[start:end].strip() for start, end in zip(edges, [*edges[1:], None], strict=True))
    return [part for part in parts if part] or [" "]


def fit(text: str, room: int) -> list[str]:
    if len(text.encode()) <= room:
        return [text]
    from vector_stores.tokens import count_tokens

    # A real tokenizer catches what the estimate misses: rare words, hashes, emoji.
    size = max(estimate(text), count_tokens(text) * 1.1)
    if size <= room:
        return [text]
    parts = _cut(text, math.ceil(size * 1.1 / room))
    return [window for part in parts for window in fit(part, room)]


class Window:
    """A model's limit: as configured, or found by trial once a text is long enough to matter."""

    def __init__(self, tokens: int | None) -> None:
        self._limit = tokens
        self._proven = ALWAYS_FITS

    def split(
        self, texts: Sequence[str], prefix: str, embed: Callable[[list[str]], Vectors]
    ) -> list[list[str]]:
        """The windows of each text, each leaving room for `prefix`."""
        spare = _SPECIAL_TOKENS + (estimate(prefix) if prefix else 0)
        if self._limit is None:
            doubtful = (text for text in texts if len(text) + spare > self._proven)
            longest = max(map(estimate, doubtful), default=0) + spare
            if longest > self._proven:
                self._explore(2 ** math.ceil(math.log2(longest)), prefix, embed)
        if self._limit is None:
            return [[text] for text in texts]
        return [fit(text, max(self._limit - spare, SMALLEST)) for text in texts]

    def _explore(self, tokens: int, prefix: str, embed: Callable[[list[str]], Vectors]) -> None:
        def reads_past(length: int) -> bool:
            # A server that cuts in silence gives one vector for two texts that differ at the end.
            head = prefix + " ".join(islice(cycle(_HEAD), length))
            try:
                first, second = embed([head + tail for tail in _TAILS])
            except Rejected:
                return False
            return float(np.square(first - second).sum()) > 2e-5

        # A model that cannot tell the tails apart at all shows nothing by this test.
        if reads_past(tokens) or not reads_past(1):
            self._proven = tokens
            return
        low, high = 0, tokens
        while high - low > max(8, low // 16):
            middle = (low + high) // 2
            low, high = (middle, high) if reads_past(middle) else (low, middle)
        self._limit = low
