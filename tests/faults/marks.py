import os

import pytest

from tests.support.contract import needs_shared

once = pytest.mark.skipif(
    bool(os.environ.get("TEST_DATABASE_URL")),
    reason="it has a database of its own, so the pass without TEST_DATABASE_URL covers it",
)
with_peers = [once, needs_shared]
