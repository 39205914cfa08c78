"""Sends each request to any replica, judges the form of every reply, and retries as a client."""

import random
import time
from collections import Counter

import orjson
import urllib3

PATIENCE_SECONDS = 180
MULTIPART = "multipart/form-data; boundary=cut"


class Balancer:
    """Replicas have a `url`, and maybe `frozen`. Unless `faulty`, no request may fail."""

    def __init__(self, replicas, key, *, faulty=False):
        self.replicas = replicas
        self.faulty = faulty
        self.statuses = Counter()
        self.violations = []
        self._key = key
        self._pool = urllib3.PoolManager(maxsize=64, retries=False, timeout=PATIENCE_SECONDS)

    def call(self, method, path, body=None, *, via=None, or_status=None):
        """The body of the first 200. `or_status` also ends the attempts, and gives None."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            awake = [each for each in self.replicas if not getattr(each, "frozen", False)]
            reply = self._send(via or random.choice(awake or self.replicas), method, path, body)
            if reply is not None and reply.status < 500:
                if reply.status == or_status:
                    return None
                assert reply.status == 200, f"{method} {path}: {reply.status} {reply.data}"
                is_json = reply.headers["Content-Type"] == "application/json"
                return orjson.loads(reply.data) if is_json else reply.data
            time.sleep(0.2)
        raise AssertionError(f"{method} {path} did not succeed in {PATIENCE_SECONDS} s")

    def listing(self, path):
        after = ""
        while True:
            page = self.call("GET", f"{path}?limit=100{after}")
            yield from page["data"]
            if not page["has_more"]:
                return
            after = f"&after={page['last_id']}"

    def _send(self, replica, method, path, body):
        kind = MULTIPART if isinstance(body, bytes) else "application/json"
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": kind}
        body = orjson.dumps(body) if isinstance(body, dict) else body
        try:
            reply = self._pool.request(method, f"{replica.url}/v1{path}", body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            self.statuses["no reply"] += 1
            if not self.faulty:
                self.violations.append(f"{method} {path}: {error}")
            return None
        self.statuses[reply.status] += 1
        if not self._acceptable(reply):
            request_id = reply.headers.get("x-request-id")
            self.violations.append(f"{method} {path} ({request_id}): {reply.status} {reply.data}")
        return reply

    def _acceptable(self, reply):
        if reply.status == 200:
            return True
        enveloped = reply.data.startswith(b'{"error":{"message":')
        if reply.status < 500:
            return enveloped
        upstream = reply.status in (502, 504) and b"The embedding server" in reply.data
        busy = reply.status == 503 and "Retry-After" in reply.headers
        return self.faulty and enveloped and (upstream or busy)
