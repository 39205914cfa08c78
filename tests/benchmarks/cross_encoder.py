"""cross-encoder/ms-marco-MiniLM-L6-v2 in NumPy, so that a real reranker needs no other server."""

from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"
LAYERS, HEADS, WINDOW = 6, 12, 512


class CrossEncoder:
    def __init__(self):
        wanted = ["tokenizer.json", "model.safetensors"]
        folder = Path(snapshot_download(REPOSITORY, allow_patterns=wanted))
        self.weights = load_file(folder / "model.safetensors")
        self.tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()

    def __call__(self, query, text):
        """The logit. Like most servers, it drops what is past its window."""
        first, second = self.tokenizer.encode(query).ids, self.tokenizer.encode(text).ids[1:]
        ids = (first + second)[:WINDOW]
        places = np.arange(len(ids))
        rows = {"word": ids, "position": places, "token_type": (places >= len(first)).astype(int)}
        states = sum(
            self.weights[f"bert.embeddings.{name}_embeddings.weight"][index]
            for name, index in rows.items()
        )
        states = self.norm("bert.embeddings", states)
        for number in range(LAYERS):
            # Only the first token's state is read from the last layer.
            asking = states[:1] if number == LAYERS - 1 else states
            states = self.layer(f"bert.encoder.layer.{number}", asking, states)
        pooled = np.tanh(self.linear("bert.pooler.dense", states[0]))
        return float(self.linear("classifier", pooled)[0])

    def layer(self, name, asking, states):
        def heads(part, inputs):
            projected = self.linear(f"{name}.attention.self.{part}", inputs)
            return projected.reshape(len(inputs), HEADS, -1).transpose(1, 0, 2)

        queries, keys = heads("query", asking), heads("key", states)
        logits = (queries * keys.shape[2] ** -0.5) @ keys.transpose(0, 2, 1)
        shares = np.exp(logits - logits.max(axis=2, keepdims=True))
        mixed = shares @ heads("value", states) / shares.sum(axis=2, keepdims=True)
        mixed = mixed.transpose(1, 0, 2).reshape(len(asking), -1)
        states = self.add(f"{name}.attention.output", mixed, asking)
        wide = self.linear(f"{name}.intermediate.dense", states)
        gelu = 0.5 * wide * (1 + np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide)))
        return self.add(f"{name}.output", gelu, states)

    def add(self, name, inputs, residual):
        return self.norm(name, self.linear(f"{name}.dense", inputs) + residual)

    def linear(self, name, inputs):
        return inputs @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, states):
        states = states - states.mean(axis=1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(axis=1, keepdims=True) + 1e-12)
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return states * scale + shift
