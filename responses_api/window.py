"""Fitting a conversation into the model's context window."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import orjson

from agentic.config import config
from agentic.core.errors import ApiError
from responses_api import catalog
from responses_api.citations import Sources
from responses_api.conversation import Item, hits_of
from responses_api.prompt import Message, Prompt
from responses_api.schemas import CreateResponse
from responses_api.tools import Offer
from vector_stores.search.results import Hit

ANSWER_TOKENS = 1024
MESSAGE_TOKENS = 8
IMAGE_TOKENS = 1000
# The model's tokenizer is not the one that counts here.
MARGIN = 0.9
SHRINK = 0.7
# A prompt that looks this far below the budget, from a part of each text, is not counted whole.
ROOMY = 0.7
SAMPLE_EVERY = 2048
SAMPLE_CHARS = 256


def too_long(reason: str) -> ApiError:
    return ApiError(reason, param="input", code="context_length_exceeded")


class Window:
    """Drops the weakest passages, earlier responses' first; with `truncation`, then old turns."""

    def __init__(self, request: CreateResponse, sources: Sources, earlier: Sequence[Item]) -> None:
        self._request = request
        self._sources = sources
        self._earlier = earlier
        self._learned: int | None = None  # the budget, once the server has refused a prompt
        self._count = functools.cache(_count_tokens)

    def fit(self, current: Sequence[Item], offer: Offer) -> list[Message]:
        """`current` is what this response has added to the conversation."""
        items = [*self._earlier, *current]
        fresh = _strongest_first(current)
        ranked = fresh + [hit for item in self._earlier[::-1] for hit in item.get("_hits", ())]
        tools = offer.definitions()
        write = functools.partial(self._write, offer, ranked)
        whole = write(items, len(ranked))
        truncates = self._request.truncation == "auto"
        budget = self._budget() if ranked or truncates else None
        if budget is None or self._fits(whole, tools, budget):
            return whole

        def overflows(start: int, count: int) -> bool:
            return not self._fits(write(items[start:], count), tools, budget)

        least, start = min(1, len(fresh)), 0
        if truncates:
            starts = [0, *(n for n, item in enumerate(items) if item.get("role") == "user")]
            first = bisect.bisect(starts, False, key=lambda start: not overflows(start, least))
            start = starts[min(first, len(starts) - 1)]
            items = [item for item in items[:start] if _is_system(item)] + items[start:]
        count = bisect.bisect(range(1, len(ranked) + 1), False, key=lambda n: overflows(0, n))
        if count < least:
            raise too_long(
                f"Not even one passage fits beside the conversation in the {budget:,} tokens that "
                "the model's context window leaves for its input. Shorten the input, use smaller "
                "chunks, or raise the model's window (and model.context_tokens, if it is set)."
            )
        return write(items, count)

    def shrink(self, refused: list[Message], offer: Offer, stated: int | None) -> None:
        """The server found this prompt too long; `stated` is its window, if it said."""
        self._learned = int(sum(_sizes(refused, offer.definitions(), self._count)) * SHRINK)
        if stated:
            self._learned = min(self._learned, self._input_share(stated))

    def _write(
        self, offer: Offer, ranked: list[Hit], items: list[Item], count: int
    ) -> list[Message]:
        shown = set(map(id, ranked[:count]))
        prompt = Prompt(items, self._sources, offer, lambda hit: id(hit) in shown)
        return prompt.write(self._request.instructions)

    def _budget(self) -> int | None:
        if self._learned is not None:
            return self._learned
        tokens = config().model.context_tokens or catalog.window_of(self._request.model or "")
        return self._input_share(tokens) if tokens else None

    def _input_share(self, tokens: int) -> int:
        answer = self._request.max_output_tokens or min(ANSWER_TOKENS, tokens // 4)
        return int((tokens - min(answer, tokens // 2)) * MARGIN)

    def _fits(self, messages: list[Message], tools: list[Any], budget: int) -> bool:
        # No token is shorter than a byte, which settles most prompts without the tokenizer.
        return (
            _within(budget, _sizes(messages, tools, lambda text: len(text.encode())))
            or _within(budget * ROOMY, _sizes(messages, tools, self._estimate))
            or _within(budget, _sizes(messages, tools, self._count))
        )

    def _estimate(self, text: str) -> int:
        # From the end, since a passage opens with IDs that take far more tokens than its text.
        ends = range(len(text), 0, -SAMPLE_EVERY)
        sample = "".join(text[max(end - SAMPLE_CHARS, 0) : end] for end in ends)
        return self._count(sample) * len(text) // max(len(sample), 1)


def _strongest_first(items: Sequence[Item]) -> list[Hit]:
    return sorted(hits_of(items), key=lambda hit: -hit.score)


def _is_system(item: Item) -> bool:
    return item.get("role") in ("system", "developer")


def _count_tokens(text: str) -> int:
    from vector_stores.tokens import count_tokens

    return count_tokens(text)


def _within(budget: float, sizes: Iterable[int]) -> bool:
    """Stops counting once it is over."""
    return all(total <= budget for total in itertools.accumulate(sizes))


def _sizes(messages: list[Message], tools: list[Any], count: Callable[[str], int]) -> Iterator[int]:
    yield count(orjson.dumps(tools).decode()) + MESSAGE_TOKENS * len(messages)
    for message in messages:
        yield from (IMAGE_TOKENS if text is None else count(text) for text in _texts(message))


def _texts(message: Message) -> Iterator[str | None]:
    """None for an image. Passages come one by one, so that each is tokenized only once."""
    for name, value in message.items():
        if isinstance(value, str):
            first, *passages = value.split("\n\n<passage ")
            yield first
            yield from (f"\n\n<passage {passage}" for passage in passages)
        elif name == "content":
            yield from (part.get("text") for part in value)
        else:
            yield orjson.dumps(value).decode()
