"""Just enough HTTP/1.1 for the load generator and the instant models.

They share the machine with the server being measured, and http.client alone would spend a good part
of a search's time on parsing headers.
"""

import socket
import ssl
import time
from urllib.parse import urlsplit

import orjson

BLOCK = 1 << 20
BOUNDARY = "benchmark-7d1f0c55e2b94a63"


class WrongReply(Exception):
    """The server did not do the work, so there is nothing to time."""


def expect(condition, problem):
    if not condition:
        raise WrongReply(problem)


def read_head(reader):
    """The first line's words and the headers (as name, value pairs), or None at the end."""
    first, headers = reader.readline(), []
    if not first:
        return None
    while (line := reader.readline()) not in (b"\r\n", b""):
        name, _, value = line.partition(b":")
        headers.append((name.lower(), value.strip()))
    return first.split(), headers


def read_body(reader, headers):
    """Yields the body's pieces as they arrive."""
    if headers.get(b"transfer-encoding") == b"chunked":
        while size := int(reader.readline() or b"cut short", 16):
            yield reader.read(size)
            reader.readline()
        reader.readline()
        return
    left = int(headers.get(b"content-length", 0))
    while left:
        piece = reader.read(min(left, BLOCK))
        expect(piece, "the body was cut short")
        left -= len(piece)
        yield piece


class Connection:
    """One keep-alive connection, for one thread. Any status but 2xx is an error."""

    def __init__(self, url, key="", timeout=300):
        self.url, self.timeout = urlsplit(url), timeout
        self.headers = f"Host: {self.url.netloc}\r\n"
        self.headers += f"Authorization: Bearer {key}\r\n" if key else ""
        self.socket, self.used_at, self.reply_headers = None, 0, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.socket:
            self.reader.close()
            self.socket.close()
        self.socket, self.used_at = None, 0

    def open(self):
        self.close()
        host, secure = self.url.hostname, self.url.scheme == "https"
        plain = socket.create_connection((host, self.url.port or (443 if secure else 80)))
        plain.settimeout(self.timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wrap = ssl.create_default_context().wrap_socket if secure else None
        self.socket = wrap(plain, server_hostname=host) if wrap else plain
        self.reader = self.socket.makefile("rb", 1 << 16)
        return self

    def stream(self, method, path, parts=(b"",), kind="application/json"):
        """Sends the body's parts and yields the reply's."""
        if time.monotonic() - self.used_at > 2:  # servers drop a connection that has been idle
            self.open()
        self.used_at = 0
        head = (
            f"{method} {self.url.path}{path} HTTP/1.1\r\n{self.headers}Content-Type: {kind}\r\n"
            f"Content-Length: {sum(map(len, parts))}\r\n\r\n"
        )
        self.socket.sendall(head.encode() + parts[0])
        for part in parts[1:]:
            self.socket.sendall(part)
        if not (reply := read_head(self.reader)):
            raise ConnectionError(f"{method} {path}: the server hung up")
        status, self.reply_headers = int(reply[0][1]), reply[1]
        headers = dict(self.reply_headers)
        body = read_body(self.reader, headers)
        if status >= 300:
            raise WrongReply(f"{method} {path}: {status} {b''.join(body)[:300]!r}")
        yield from body
        if headers.get(b"connection") != b"close":
            self.used_at = time.monotonic()

    def call(self, method, path, *request):
        return orjson.loads(b"".join(self.stream(method, path, *request)))

    def get(self, path):
        return self.call("GET", path)

    def delete(self, path):
        return self.call("DELETE", path)

    def post(self, path, **body):
        return self.call("POST", path, [orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)])

    def upload(self, filename, *blocks):
        """The new file's ID."""
        field = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
        head = f'{field}"purpose"\r\n\r\nassistants\r\n{field}"file"; filename="{filename}"\r\n\r\n'
        parts = [head.encode(), *blocks, f"\r\n--{BOUNDARY}--\r\n".encode()]
        parts = [b"".join(parts)] if len(blocks) == 1 else parts
        file = self.call("POST", "/files", parts, f"multipart/form-data; boundary={BOUNDARY}")
        expect(file["bytes"] == sum(map(len, blocks)), f"{filename} arrived with another size")
        return file["id"]
