"""A worker reads a file from an object store through a copy on its own disk."""

import os
import resource
from pathlib import Path

import pytest
from django.conf import settings

from files import storage
from files.models import File


@pytest.fixture
def file(configure, upload):
    configure("files", storage_backend="django.core.files.storage.InMemoryStorage")
    return File.objects.get(pk=upload("Refunds take nine days.").id)


def test_a_full_disk_is_an_outage_and_no_fault_of_the_file(file):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(storage.StorageError) as refusal:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        try:
            with storage.local_copy(file):
                pass
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert refusal.value.retry
    assert not list(Path(settings.FILE_UPLOAD_TEMP_DIR).glob(f"{storage.COPY}*"))


def test_only_old_copies_are_removed(file):
    with storage.local_copy(file) as old, storage.local_copy(file) as new:
        os.utime(old, (0, 0))
        storage.remove_old_copies()
        assert (old.exists(), new.exists()) == (False, True)
