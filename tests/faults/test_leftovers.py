"""`verify` raises no alarm over what a running worker is about to clean up."""

import pytest
from django.core.files.base import ContentFile

from agentic.core import presence
from files import ledger, storage
from files.models import LedgerEntry
from vector_stores.verification.service import verify


@pytest.mark.parametrize(("sweeps", "kinds"), [(True, []), (False, ["orphaned"])])
def test_bytes_that_await_the_sweep(project, configure, tmp_path, monkeypatch, sweeps, kinds):
    configure("files", storage_dir=tmp_path)
    storage.current().save("file-left", ContentFile(b"text"))
    LedgerEntry.objects.create(name="file-left")
    presence.Beacon().beat()
    monkeypatch.setattr(presence, "TIDYING_SECONDS", 0.5)
    monkeypatch.setattr(presence.time, "sleep", lambda _: sweeps and ledger.sweep())
    assert [finding.kind for finding in verify() if finding.area == "bytes"] == kinds
