import pytest

from vector_stores.extraction import ExtractionError, extract, formats, ocr, pool


@pytest.fixture
def read(tmp_path):
    def read(content, filename):
        path = tmp_path / "stored"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return extract(path, filename)

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, filename):
        with pytest.raises(ExtractionError) as caught:
            read(content, filename)
        return f"{caught.value.code}: {caught.value}"

    return refusal


@pytest.fixture
def in_process(monkeypatch):
    """Parse here, where a test's patches apply."""
    monkeypatch.setattr(pool, "read", formats.read)


@pytest.fixture
def without_ocr(monkeypatch, in_process):
    monkeypatch.setattr(ocr, "available", lambda: False)


@pytest.fixture
def with_ocr():
    if not ocr.available():
        pytest.skip("needs the ocr extra")


@pytest.fixture
def own_pool(monkeypatch):
    own = pool.Pool(size=1)
    monkeypatch.setattr(pool, "read", own.read)
    yield own
    own.close()
