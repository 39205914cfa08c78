"""Requests that the SDK would not send."""

import urllib3


def send(url, method, path, body=None, *, key=None, form=False, headers=None):
    headers = dict(headers or {})
    if key:
        headers["Authorization"] = f"Bearer {key}"
    if form:
        headers["Content-Type"] = "multipart/form-data; boundary=cut"
    with urllib3.PoolManager(retries=False, timeout=30) as pool:
        return pool.request(method, url + path, body=body, headers=headers)


def multipart(*parts):
    """A form of (disposition parameters, content) pairs."""
    head = "--cut\r\nContent-Disposition: form-data; {}\r\n\r\n"
    body = b"".join(head.format(names).encode() + content + b"\r\n" for names, content in parts)
    return body + b"--cut--\r\n"
