"""IDs that sort by time of creation, so that a deleted object's ID is still a place in its list."""

import re
import secrets
import threading
import time

_lock = threading.Lock()
_latest = 0


def new_id(prefix: str) -> str:
    global _latest
    with _lock:
        _latest = moment = max(_latest + 1, time.time_ns() // 1000)
    return f"{prefix}{moment:014x}{secrets.token_hex(9)}"


def is_id(value: str, prefix: str) -> bool:
    return value.startswith(prefix) and bool(re.fullmatch("[0-9a-f]{32}", value[len(prefix) :]))
