"""An embedding that costs microseconds and is laid out like a real one.

A text is the sum of its words' vectors, with frequent words weighted down. A word's vector is part
random and part the mean of the passages that use it, so texts on one topic lie close together
though they share few words, and all share a common direction. Recall measured on independent
random vectors would say little about real ones.
"""

import functools

import numpy as np

from tests.benchmarks.corpus import NEIGHBOURHOOD, sentences

DIMENSIONS = 384
BITS = 15
_LETTERS = bytes(c if chr(c).isalnum() or c > 127 else 32 for c in range(256)).lower()
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(8)], np.uint64)
_MIXER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(64 - BITS)


def _words(text):
    """Each word's row of the table: a hash of its first seven letters, which also stems it."""
    data = b" " + text.encode(errors="replace").translate(_LETTERS) + b" " * 8
    inside = np.frombuffer(data, np.uint8) != 32
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    starts = edges[::2]
    eight_bytes_on = np.ndarray(len(data) - 8, "<u8", data, 1, (1,))
    heads = eight_bytes_on[starts] & _MASKS.take(edges[1::2] - starts, mode="clip")
    return (heads * _MIXER >> _SHIFT).view(np.int64)


def _unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


@functools.cache
def table():
    """The words' vectors as int8, which sum fastest, and which words carry any weight."""
    pool = sentences()
    starts = range(0, len(pool), NEIGHBOURHOOD)
    passages = [_words(" ".join(pool[at : at + NEIGHBOURHOOD])) for at in starts]
    counts = np.bincount(np.concatenate(passages), minlength=1 << BITS)
    weights = (1 / (1 + counts / counts.sum() / 1e-3)).astype(np.float32)
    own = _unit(np.random.default_rng(0).standard_normal((1 << BITS, DIMENSIONS), np.float32))
    usage = np.zeros_like(own)
    for words in map(np.unique, passages):
        usage[words] += _unit(weights[words] ** 3 @ own[words])
    weighty = weights > 0.2
    shares = counts * weights * weighty
    shares = (shares / shares.sum()).astype(np.float32)
    usage = _unit(usage)
    vectors = _unit(_unit(usage - shares @ usage) + 0.7 * own)
    # Left alone, the direction that all words share would be nearly all of a long text's vector.
    vectors = (vectors - 0.3 * shares @ vectors) * weights[:, None]
    return np.rint(vectors * 150).astype(np.int8), weighty


def embed(texts):
    vectors, weighty = table()
    rows = np.zeros((len(texts), DIMENSIONS), np.float32)
    for row, text in zip(rows, texts, strict=True):
        words = _words(text)
        words = words[weighty[words]]
        for start in range(0, len(words), 500):  # few enough for their sum to fit an int16
            block = vectors.take(words[start : start + 500], axis=0)
            row += np.add.reduce(block, axis=0, dtype=np.int16)
    rows[:, 0] += 0.5  # a text with no words still has a direction
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows
