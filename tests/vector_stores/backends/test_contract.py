import os
import subprocess
import sys

import pytest

from tests.support.process import CHECKOUT
from tests.vector_stores.backends.conftest import MEMORY
from vector_stores.search.backends import embedded
from vector_stores.search.backends.choice import BUILT_IN

pytest.register_assert_rewrite("vector_stores.search.backends.contract.suite")

from vector_stores.search.backends.contract import suite  # noqa: E402


@pytest.mark.parametrize("name", BUILT_IN)
class TestSearch(suite.TestSearch):
    @pytest.fixture(autouse=True)
    def _choose(self, name, use_backend, monkeypatch):
        monkeypatch.setattr(embedded, "SEGMENT_ROWS", 256)
        use_backend(name)


@pytest.mark.parametrize("name", ["sqlite-vec", "milvus", MEMORY])
class TestProtocol(suite.TestProtocol):
    @pytest.fixture(autouse=True)
    def _choose(self, name, use_backend):
        use_backend(name)


def test_recipe_finds_the_fault_of_a_users_backend(tmp_path):
    faulty = MEMORY.replace("Memory", "NeverRemoves")
    command = [sys.executable, "-m", "vector_stores.search.backends.contract", faulty, "-q"]
    env = os.environ | {"PYTHONPATH": str(CHECKOUT)}
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert "2 failed, 16 passed" in result.stdout
    assert "test_writes_can_be_repeated" in result.stdout
    assert list(tmp_path.iterdir()) == []
