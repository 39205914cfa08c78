from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from django.test import Client
from django.utils import timezone

from agentic.console import login
from agentic.core.models import LoginCount
from tests.console.helpers import PASSWORD

ACCEPTED, WRONG, LIMITED = 302, 200, 429


def attempt(password="guess", *, username="operator", address="192.0.2.1", browser=None):
    fields = {"username": username, "password": password}
    return (browser or Client()).post("/admin/login/", fields, REMOTE_ADDR=address).status_code


def test_guessing_stops_for_a_while(operator):
    assert [attempt() for _ in range(6)] == [WRONG] * 5 + [LIMITED]
    ends = list(LoginCount.objects.order_by("pk").values_list("expires_at"))
    assert attempt(PASSWORD) == LIMITED
    assert list(LoginCount.objects.order_by("pk").values_list("expires_at")) == ends

    LoginCount.objects.update(expires_at=timezone.now())

    assert attempt(PASSWORD) == ACCEPTED


def test_parallel_guesses_share_the_limit(operator):
    def guess(_):
        try:
            return attempt()
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(guess, range(16))) == [WRONG] * 5 + [LIMITED] * 11


def test_a_stranger_does_not_lock_out_another_address(operator):
    for _ in range(6):
        attempt()
    assert attempt(PASSWORD, address="192.0.2.2") == ACCEPTED


def test_a_known_browser_gets_in_during_any_attack(operator, monkeypatch):
    monkeypatch.setattr(login, "PER_USER", 8)
    browser = Client()
    assert attempt(PASSWORD, browser=browser) == ACCEPTED
    browser.post("/admin/logout/")

    assert [attempt(address=f"192.0.2.{n}") for n in range(9)] == [WRONG] * 8 + [LIMITED]

    assert attempt(PASSWORD, browser=browser) == ACCEPTED
    assert [attempt(browser=browser) for _ in range(6)] == [WRONG] * 5 + [LIMITED]


def test_a_browser_is_known_for_its_own_user_alone(operator):
    browser = Client()
    attempt(PASSWORD, browser=browser)
    for _ in range(5):
        attempt(username="boss")
    assert attempt(username="boss", browser=browser) == LIMITED


def test_one_network_cannot_try_many_users(operator, monkeypatch):
    monkeypatch.setattr(login, "PER_ADDRESS", 3)
    tries = [attempt(username=f"user{n}", address=f"2001:db8::{n}") for n in range(4)]
    assert tries == [WRONG] * 3 + [LIMITED]


def test_logins_that_succeed_are_not_counted(operator, monkeypatch):
    monkeypatch.setattr(login, "PER_ADDRESS", 3)
    assert {attempt(PASSWORD) for _ in range(7)} == {ACCEPTED}
