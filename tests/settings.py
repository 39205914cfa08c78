"""The product's settings, in a throwaway home. TEST_DATABASE_URL selects PostgreSQL."""

import atexit
import os
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("AGENTIC_")]:
    del os.environ[_name]
_home = os.environ["AGENTIC_API_HOME"] = tempfile.mkdtemp(prefix="agentic-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
if _url := os.environ.get("TEST_DATABASE_URL"):
    os.environ["AGENTIC_DATABASE_URL"] = _url

from agentic.settings import *  # noqa: E402, F403
from agentic.settings import DATABASES  # noqa: E402

DATABASES["default"]["TEST"] = {"NAME": f"test_{os.getpid()}" if _url else f"{_home}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
