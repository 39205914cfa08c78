import pytest


@pytest.fixture(autouse=True)
def storage_dir(configure, tmp_path):
    configure("files", storage_dir=tmp_path / "files")
    (tmp_path / "files").mkdir()
    return tmp_path / "files"
