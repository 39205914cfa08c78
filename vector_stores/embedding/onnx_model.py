"""A sentence-embedding model on ONNX Runtime, pooled as its own files say."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from vector_stores.embedding.base import Vectors

# For a model that does not say what it was trained on. Longer windows cost more for each token.
DEFAULT_WINDOW = 256
LONGEST_WINDOW = 2048

_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}
_ACTIVATIONS: dict[str, Callable[[Vectors], Vectors]] = {"Tanh": np.tanh, "Identity": np.asarray}


class OnnxModel:
    def __init__(self, folder: Path, weights: Path, max_tokens: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # windows run side by side instead
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._inputs = self._session.get_inputs()
        self._steps = [_POOLINGS[_pooling(folder)], *map(_dense, sorted(folder.glob("*_Dense")))]

        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        marked, (word, *_) = self._tokenizer.encode("a").ids, self.tokens("a")
        start = marked.index(word)
        self._opening, self._closing = marked[:start], marked[start + len(self.tokens("a")) :]
        self.window = _window(folder, max_tokens) - len(self._opening) - len(self._closing)

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def embed(self, tokens: list[int]) -> Vectors:
        """One window. In a batch, 8-bit weights would make its vector depend on its neighbours."""
        ids = np.array([self._opening + tokens + self._closing], dtype=np.int64)
        feed = {wanted.name: _input(wanted, ids) for wanted in self._inputs}
        vector = self._session.run([self._output], feed)[0][0].astype(np.float32, copy=False)
        if vector.ndim > 1:
            for step in self._steps:
                vector = step(vector)
        return vector


def _input(wanted: Any, ids: np.ndarray) -> np.ndarray:
    match wanted.name.partition(".")[0]:
        case "input_ids":
            return ids
        case "attention_mask":
            return np.ones_like(ids)
        case "position_ids":
            return np.arange(ids.shape[1])[None]
        case "past_key_values":
            return np.empty((1, wanted.shape[1], 0, wanted.shape[3]), dtype=np.float32)
    return np.zeros_like(ids)


def _settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _window(folder: Path, max_tokens: int | None) -> int:
    trained = _settings(folder / "sentence_bert_config.json").get("max_seq_length")
    limits = (
        max_tokens or min(trained or DEFAULT_WINDOW, LONGEST_WINDOW),
        _settings(folder / "tokenizer_config.json").get("model_max_length"),
        _settings(folder / "config.json").get("max_position_embeddings"),
    )
    return int(min(filter(None, limits)))


def _pooling(folder: Path) -> str:
    settings = _settings(folder / "1_Pooling" / "config.json")
    chosen = [key.split("_")[2] for key, on in settings.items() if on and "_mode_" in key]
    if named := settings.get("pooling_mode") or chosen:
        return named if isinstance(named, str) else named[0]
    # Exports for Transformers.js state their pooling only in the model card's example.
    card = folder / "README.md"
    example = card.exists() and re.search(rb"pooling: *['\"](cls|last_token)", card.read_bytes())
    return example[1].decode().replace("_", "") if example else "mean"


def _dense(folder: Path) -> Callable[[Vectors], Vectors]:
    layer = load_file(folder / "model.safetensors")
    name = _settings(folder / "config.json")["activation_function"].rpartition(".")[2]
    activation = _ACTIVATIONS[name]
    return lambda vector: activation(layer["linear.weight"] @ vector + layer.get("linear.bias", 0))
