"""A /rerank server whose model is a function."""

import orjson
from werkzeug.wrappers import Request

from tests.support.embedder import refusal, reply


class FakeReranker:
    """A WSGI app."""

    def __init__(self):
        self.score = lambda query, text: 0.5
        self.requests = []
        self.down = False
        self.mangle = lambda results: results

    def __call__(self, environ, start_response):
        return self._answer(Request(environ))(environ, start_response)

    def _answer(self, request):
        if self.down or request.path != "/v1/rerank":
            return refusal(503, "The model is not loaded.")
        body = orjson.loads(request.get_data())
        self.requests.append(body)
        results = [
            {"index": index, "relevance_score": self.score(body["query"], text)}
            for index, text in enumerate(body["documents"])
        ]
        results.sort(key=lambda result: -result["relevance_score"])
        return reply({"results": self.mangle(results)})
