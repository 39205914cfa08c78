"""An OpenAI-compatible embedding server with a predictable model and faults on demand."""

import base64
import re
import threading
import time
import zlib

import numpy as np
import orjson
from werkzeug.wrappers import Request, Response


def reply(body, status=200, headers=None):
    return Response(orjson.dumps(body), status, headers, mimetype="application/json")


def refusal(status, message, headers=None):
    return reply({"error": {"message": message}}, status, headers)


class FakeEmbedder:
    """A WSGI app. A token is a word, and texts that share words have close vectors."""

    def __init__(self, dimensions=64):
        self.url = None  # with /v1, once it is served
        self.dimensions = dimensions
        self.requests = []  # the inputs of each request, refused ones too
        self.models = []  # and the model that each named
        self.vectors = None  # text -> vector, in place of the hashing
        self.down = False
        self.delay = 0  # seconds for each request
        self.key = None  # the bearer key to demand
        self.base64 = True  # False: refuses that format
        self.max_inputs = None
        self.max_tokens = None
        self.truncates = False  # past max_tokens: cuts in silence rather than refusing
        self.poison = None  # a text that holds this is refused
        self.script = []  # replies to give first, made by `refusal`
        self.mangle = None  # changes the reply's `data` list
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()

    @property
    def texts(self):
        return [text for inputs in self.requests for text in inputs]

    def vector(self, text):
        if self.vectors:
            return np.asarray(self.vectors(text), dtype="<f4")
        words = re.findall(r"\w+", text.lower())[: self.max_tokens]
        slots = [zlib.crc32(word.encode()) % self.dimensions for word in words]
        return np.bincount(slots, minlength=self.dimensions).astype("<f4")

    def __call__(self, environ, start_response):
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return self._answer(Request(environ))(environ, start_response)
        finally:
            with self._lock:
                self._at_once -= 1

    def _answer(self, request):
        if request.path != "/v1/embeddings":
            return refusal(404, "No such route.")
        body = orjson.loads(request.get_data())
        inputs = [body["input"]] if isinstance(body["input"], str) else body["input"]
        self.requests.append(inputs)
        self.models.append(body["model"])
        if self.delay:
            time.sleep(self.delay)
        packed = body.get("encoding_format") == "base64"
        if (fault := self._fault(request, inputs, packed)) is not None:
            return fault
        encode = (lambda v: base64.b64encode(v.tobytes()).decode()) if packed else np.ndarray.tolist
        data = [
            {"object": "embedding", "index": index, "embedding": encode(self.vector(text))}
            for index, text in enumerate(inputs)
        ]
        data = self.mangle(data) if self.mangle else data
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(" ".join(inputs).split()))
        return reply({"object": "list", "model": body["model"], "data": data, "usage": usage})

    def _fault(self, request, inputs, packed):
        with self._lock:
            if self.script:
                return self.script.pop(0)
        if self.down:
            return refusal(503, "The model is not loaded.")
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return refusal(401, "Wrong key.")
        if packed and not self.base64:
            return refusal(400, "Only floats are supported.")
        if self.max_inputs and len(inputs) > self.max_inputs:
            return refusal(413, f"batch size {len(inputs)} > maximum allowed {self.max_inputs}")
        if self.poison and any(self.poison in text for text in inputs):
            return refusal(400, "This text cannot be embedded.")
        if self.max_tokens and not self.truncates:
            longest = max(len(re.findall(r"\w+", text)) for text in inputs)
            if longest > self.max_tokens:
                return refusal(400, f"This model's maximum context length is {self.max_tokens}.")
        return None
