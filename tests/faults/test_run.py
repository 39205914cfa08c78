import pytest

from tests.faults.marks import with_peers
from tests.faults.run import run

pytestmark = with_peers


def test_every_promise_holds_after_one_fault_of_each_kind(tmp_path):
    pytest.importorskip("boto3")
    outcome = run(tmp_path, seed=1, faults=11)
    assert outcome.violations == []
    assert outcome.replies[503] and outcome.replies["no reply"] and outcome.store_files["completed"]
