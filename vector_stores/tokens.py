"""The cl100k_base tokenizer, from the vocabulary in this package: nothing is downloaded."""

import base64
import functools
from importlib.resources import files

import tiktoken

# The published split pattern of cl100k_base; tiktoken only hands it out along with a download.
_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)


@functools.cache
def encoding() -> tiktoken.Encoding:
    lines = (files("vector_stores") / "data" / "cl100k_base.tiktoken").read_bytes().splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
    return tiktoken.Encoding(
        "cl100k_base", pat_str=_PATTERN, mergeable_ranks=ranks, special_tokens={}
    )


def count_tokens(text: str) -> int:
    return len(encoding().encode_to_numpy(text, disallowed_special=()))
