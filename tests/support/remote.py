"""A server of vector stores whose replies a test chooses."""

import threading

import orjson
from werkzeug.wrappers import Request, Response

from tests.support.embedder import reply


def hit(text, score, file_id="file-far", **fields):
    content = [{"type": "text", "text": text}]
    return {"file_id": file_id, "filename": "far.txt", "score": score, "content": content} | fields


class FakeRemote:
    """A WSGI app. `answer(store_id, body)` gives a list of hits, or any Response."""

    def __init__(self):
        self.answer = lambda store_id, body: [hit("Refunds go to the card.", 0.7)]
        self.requests = []  # the raw path, the body and the headers of each
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()

    def __call__(self, environ, start_response):
        request = Request(environ)
        if request.method == "GET":
            return reply({"data": []})(environ, start_response)
        body = orjson.loads(request.get_data())
        with self._lock:
            self.requests.append((environ["RAW_URI"], body, request.headers))
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            answer = self.answer(request.path.split("/")[-2], body)
        finally:
            with self._lock:
                self._at_once -= 1
        response = answer if isinstance(answer, Response) else reply({"data": answer})
        return response(environ, start_response)
