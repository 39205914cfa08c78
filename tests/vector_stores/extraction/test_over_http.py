"""Documents from upload to search hit, through the `openai` SDK."""

import csv
import os
import signal
import unicodedata

import pytest

from tests.support.contract import SHARED
from tests.vector_stores.extraction import samples
from tests.vector_stores.extraction.test_pdf import encrypted
from vector_stores.extraction import limits, pool

DOCUMENTS = SHARED / "data" / "documents"
REFUSALS = {
    "password": ("invalid_file", "without the password"),
    "no-text": ("invalid_file", "`ocr` extra"),
    "unsupported": ("unsupported_file", "Save it as"),
}


def expected(*outcomes):
    if not DOCUMENTS.exists():
        return []
    with (DOCUMENTS / "expected.tsv").open(encoding="utf-8") as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [pytest.param(row, id=row["file"]) for row in rows if row["outcome"] in outcomes]


def folded(text):
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@pytest.fixture
def text_of(api):
    def text_of(file):
        # OCR can outlast the wait of an attachment.
        file = api.vector_stores.files.poll(file.id, vector_store_id=file.vector_store_id)
        assert file.status == "completed", file.last_error
        parts = api.vector_stores.files.content(file.id, vector_store_id=file.vector_store_id)
        return "".join(part.text for part in parts.data)

    return text_of


@pytest.mark.parametrize("row", expected("text", "no-text"))
def test_real_document_is_found_on_its_page(store, ingest, find, text_of, request, row):
    if row["outcome"] == "no-text":
        request.getfixturevalue("with_ocr")
    text = text_of(ingest(store, (DOCUMENTS / row["file"]).read_bytes(), row["file"]))

    hits = find(store, row["phrase"], max_num_results=3)

    hit = next(hit for hit in hits if folded(row["phrase"]) in folded(hit.content[0].text))
    assert hit.content[0].text == text[hit.start_char : hit.end_char]
    if row["page"]:
        assert hit.page_start <= int(row["page"]) <= hit.page_end
    assert "\ufeff" not in text and "document.documentElement" not in text


@pytest.mark.parametrize("row", expected(*REFUSALS))
def test_real_document_is_refused_with_a_remedy(store, ingest, without_ocr, row):
    error = ingest(store, (DOCUMENTS / row["file"]).read_bytes(), row["file"]).last_error
    code, remedy = REFUSALS[row["outcome"]]
    assert error.code == code
    assert remedy in error.message


def test_owner_password_does_not_stop_reading(store, ingest, text_of):
    assert text_of(ingest(store, encrypted(""), "a.pdf")) == "Restricted printing"
    assert ingest(store, encrypted("secret"), "b.pdf").last_error.code == "invalid_file"


def test_scan_fails_and_a_partial_scan_says_which_page(store, ingest, without_ocr):
    scan = ingest(store, samples.pdf(samples.PICTURE), "scan.pdf")
    assert (scan.status, scan.last_error.code) == ("failed", "invalid_file")
    assert "No text was found" in scan.last_error.message

    partial = ingest(store, samples.pdf("Typed", samples.PICTURE), "partial.pdf")
    assert partial.status == "completed"
    assert partial.warnings[0].startswith("Page 2 could not be read")


@pytest.mark.parametrize("filename", ["parts.csv", "parts.md", "parts.xlsx", "parts.html"])
def test_row_far_down_a_table_comes_with_its_column_names(store, ingest, find, filename):
    rows = [["sku", "warehouse"], *([f"item{n}", f"aisle {n} north"] for n in range(300))]
    bars = [f"| {' | '.join(row)} |" for row in rows]
    content = {
        "parts.csv": "\n".join(map(",".join, rows)),
        "parts.md": "\n".join([bars[0], "|---|---|", *bars[1:]]),
        "parts.xlsx": samples.xlsx(Parts=rows),
        "parts.html": "<table>" + "".join(f"<tr><td>{a}<td>{b}" for a, b in rows),
    }
    ingest(store, content[filename], filename)

    hit = find(store, "item250")[0]

    assert "item250 aisle 250 north" in folded(hit.content[0].text.replace("|", ""))
    assert hit.context.replace("|", "").split() == ["sku", "warehouse"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_that_is_not_utf8_is_found(store, ingest, find, encoding):
    ingest(store, "Café €5".encode(encoding))
    assert [hit.content[0].text for hit in find(store, "café")] == ["Café €5"]


def test_nul_and_lone_surrogates_do_not_fail_a_file(store, ingest, text_of):
    pdf = samples.pdf("nine$ days%", to_unicode={"$": "d800", "%": "0000"})
    assert text_of(ingest(store, pdf, "a.pdf")).startswith("nine days")
    assert text_of(ingest(store, '["nine\\ud800 days\\u0000"]', "a.json")) == "nine days"


def test_chunks_of_emoji_are_exact_slices(store, ingest, find):
    text = "smile 😀🧑🏽‍🚀😀😀" * 100
    static = {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 0}
    ingest(store, text, chunking_strategy={"type": "static", "static": static})

    hits = sorted(find(store, "smile", max_num_results=50), key=lambda hit: hit.start_char)

    assert all(hit.content[0].text == text[hit.start_char : hit.end_char] for hit in hits)
    assert text.startswith("".join(hit.content[0].text for hit in hits))
    assert "smile" not in text[hits[-1].end_char :]


@pytest.mark.parametrize(
    ("fault", "message"), [(signal.SIGSEGV, "crashed"), (signal.SIGSTOP, "seconds of reading")]
)
def test_parser_that_crashes_or_hangs_fails_its_file_alone(
    store, attach, step, refresh, own_pool, monkeypatch, fault, message
):
    read = pool._Child.read

    def read_with_fault(child, source):
        with monkeypatch.context() as patch:
            if source.filename == "bad.pdf":
                patch.setattr(limits, "PARSER_SECONDS", 1)
                os.kill(child._process.pid, fault)
            return read(child, source)

    monkeypatch.setattr(pool._Child, "read", read_with_fault)
    files = [attach(store, samples.pdf(name), name) for name in ("a.pdf", "bad.pdf", "z.pdf")]

    step()

    before, bad, after = map(refresh, files)
    assert (before.status, after.status) == ("completed", "completed")
    assert bad.last_error.code == "invalid_file"
    assert message in bad.last_error.message
