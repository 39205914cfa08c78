"""The instant models, as a server: python -m tests.benchmarks.instant PORT

Beside /v1/embeddings and /v1/chat/completions, /v1/control slows the models down or records what
is embedded, and /v1/exact searches that record exhaustively, which is what recall is judged by.
"""

import base64
import socketserver
import sys
import threading
import time

import numpy as np
import orjson

from tests.benchmarks import corpus, instant_chat, vectors
from tests.benchmarks.wire import read_body, read_head

EMBEDDER, CHAT_MODEL = "instant-embedder", "instant-chat"
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
state = {"recording": False, "texts_per_second": 0, "seconds_per_token": 0, "embedded": 0}
recorded = {}
device = threading.Lock()


def models(_):
    entries = [{"id": name, "object": "model", "created": 1} for name in (EMBEDDER, CHAT_MODEL)]
    return {"object": "list", "data": [entry | {"owned_by": "benchmark"} for entry in entries]}


def embeddings(request):
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    rows = vectors.embed(texts)
    if rate := state["texts_per_second"]:
        with device:  # like one GPU: a batch at a time
            time.sleep(len(texts) / rate)
    state["embedded"] += len(texts)
    if state["recording"]:
        recorded.update(zip(texts, rows, strict=True))
    if request.get("encoding_format") == "base64":
        rows = [base64.b64encode(row).decode() for row in rows]
    data = [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(rows)]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}


def control(request):
    if request.get("recording"):
        recorded.clear()
    elif "recording" in request:
        # A server may also embed texts of its own, to learn the model's window.
        known = set(corpus.sentences())
        for text in [text for text in recorded if known.isdisjoint(corpus.split(text))]:
            del recorded[text]
    state.update(request)
    return state | {"recorded": len(recorded)}


def exact(request):
    """The ten recorded texts nearest to each query. The API scores all cosines below 0 alike."""
    texts = list(recorded)
    scores = vectors.embed(request["queries"]) @ np.stack(list(recorded.values())).T
    return [[texts[n] for n in np.argsort(-row)[:10] if row[n] > 0] for row in scores]


ROUTES = {f"/v1/{view.__name__}".encode(): view for view in (models, embeddings, control, exact)}


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    rbufsize = 1 << 16

    def handle(self):
        try:
            while head := read_head(self.rfile):
                body = b"".join(read_body(self.rfile, dict(head[1])))
                self.answer(head[0][1], orjson.loads(body or b"{}"))
        except ConnectionError:
            pass  # a server that is stopped, or whose client left, hangs up

    def answer(self, path, request):
        if path == b"/v1/chat/completions" and request.get("stream"):
            return self.stream(instant_chat.frames(request))
        view = ROUTES.get(path)
        reply = view(request) if view else {"error": {"message": "Not a route of this server."}}
        body = orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
        head = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        return self.wfile.write(head % (b"200 OK" if view else b"404 Not Found", len(body)) + body)

    def stream(self, frames):
        parts = [STREAM_HEAD, *(b"%x\r\n%s\r\n" % (len(frame), frame) for frame in [*frames, b""])]
        is_answer = b'"tool_calls"' not in frames[0]
        while parts and is_answer and (pause := state["seconds_per_token"]):
            self.wfile.write(parts.pop(0))
            time.sleep(pause)
        self.wfile.write(b"".join(parts))


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024


if __name__ == "__main__":
    sys.setswitchinterval(0.0002)  # a query must not wait for a batch of documents
    vectors.table()
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
