"""The admin's login form, over plain HTTP."""

import re
from http.cookies import SimpleCookie
from urllib.parse import urlencode

from tests.support.raw import send


def cookies_of(reply):
    cookies = SimpleCookie()
    for header in reply.headers.getlist("set-cookie"):
        cookies.load(header)
    return cookies


def log_in(server, headers=None):
    """Submits the first credentials, and returns the reply."""
    form = send(server.url, "GET", "/admin/login/", headers=headers)
    assert form.status == 200
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.data.decode())[1]
    fields = {name: server.site.credentials[name] for name in ("username", "password")}
    body = urlencode(fields | {"csrfmiddlewaretoken": token, "next": "/admin/"})
    headers = (headers or {}) | {
        "Content-Type": "application/x-www-form-urlencoded",
        "Cookie": f"csrftoken={cookies_of(form)['csrftoken'].value}",
    }
    return send(server.url, "POST", "/admin/login/", body, headers=headers)
