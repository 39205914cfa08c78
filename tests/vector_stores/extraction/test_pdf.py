"""PDFs, scans and pictures."""

import pytest
from pypdf.annotations import FreeText, Link, Text
from pypdf.generic import ArrayObject, TextStringObject

from tests.vector_stores.extraction import samples
from vector_stores.extraction import limits, ocr


def pages(document):
    ends = [*document.page_starts[1:], None]
    return [document.text[a:b].strip() for a, b in zip(document.page_starts, ends, strict=True)]


@pytest.mark.parametrize("name", ["a.pdf", "A.PDF", "upload", "a.txt"])
def test_pages_keep_their_place_around_blank_ones(read, name):
    document = read(samples.pdf(b"", "First", b"", "Second"), name)
    assert pages(document) == ["", "First", "", "Second"]
    assert document.warnings == []


def test_outline_becomes_headings_at_their_lines(read):
    writer = samples.pdf_writer("Terms\nSee refunds below.\n1.1 Refunds\nNine days.")
    writer.add_outline_item(
        title="Refunds", page_number=0, parent=writer.add_outline_item(title="Terms", page_number=0)
    )
    document = read(samples.saved(writer.write), "a.pdf")
    found = [(h.level, h.title, document.text[h.start :][:5]) for h in document.headings]
    assert found == [(1, "Terms", "Terms"), (2, "Refunds", "1.1 R")]


def test_form_values_are_on_their_page(read):
    writer = samples.pdf_writer("Cover", "Application")
    field = samples.dictionary(
        Subtype="/Widget", FT="/Tx", T=TextStringObject("Surname"), V=TextStringObject("Okafor")
    )
    fields = ArrayObject([writer._add_object(field)])
    writer.pages[1].update(samples.dictionary(Annots=fields))
    writer.root_object.update(samples.dictionary(AcroForm=samples.dictionary(Fields=fields)))
    assert pages(read(samples.saved(writer.write), "a.pdf"))[1] == "Application\n\nSurname: Okafor"


def test_notes_and_text_typed_onto_a_page_follow_it(read):
    writer, box = samples.pdf_writer("Cover", "Surname:"), (72, 600, 200, 620)
    writer.add_annotation(1, FreeText(text="Ødegård", rect=box))
    writer.add_annotation(1, Link(rect=box, target_page_index=0))
    writer.add_annotation(1, Text(text="Check this", rect=box))
    document = read(samples.saved(writer.write), "a.pdf")
    assert pages(document) == ["Cover", "Surname:\n\nØdegård\n\nCheck this"]


def test_scan_under_a_long_stamp_is_not_taken_for_typed_text(read, without_ocr):
    stamp = "Case 24-1234, document 17-2, filed on 4 March, page 4 of 12"
    stamped = samples.PICTURE + samples.lines(f"{stamp}\n{stamp}")
    typed_on_a_backdrop = samples.PICTURE + samples.lines(f"{stamp}\n" * 5)
    [warning] = read(samples.pdf(typed_on_a_backdrop, stamped), "a.pdf").warnings
    assert warning.startswith("Page 2 could not be read")


def test_words_broken_at_a_line_end_are_joined_and_compounds_are_not(read):
    text = read(samples.pdf("A reim-\nbursement by e-\nmail, as e-mail is quick."), "a.pdf").text
    assert text == "A reimbursement by e-mail, as e-mail is quick."


def test_columns_are_read_one_after_the_other(read):
    page = samples.lines("Refunds take\nnine days.") + samples.lines("Shipping is\nfree.", left=330)
    assert read(samples.pdf(page), "a.pdf").text == "Refunds take\nnine days.\nShipping is\nfree."


def test_ligatures_become_letters_and_unstorable_characters_go(read):
    pdf = samples.pdf("#ne a$b c%d", to_unicode={"#": "fb01", "$": "d800", "%": "0000"})
    text = read(pdf, "a.pdf").text
    assert text.startswith("fine ab c")
    assert b"\0" not in text.encode()


def test_arabic_ligature_keeps_its_letters_in_order(read):
    pdf = samples.pdf("abc", to_unicode={"a": "0645", "b": "06440627", "c": "0633"})
    assert read(pdf, "a.pdf").text == "سلام"


def encrypted(user_password):
    writer = samples.pdf_writer("Restricted printing")
    writer.add_outline_item(title="Restricted", page_number=0)
    writer.encrypt(user_password, "owner", algorithm="AES-128")
    return samples.saved(writer.write)


def test_only_a_password_to_open_is_refused(read, refusal):
    document = read(encrypted(""), "a.pdf")
    assert (document.text, document.headings[0].title) == ("Restricted printing", "Restricted")
    assert refusal(encrypted("secret"), "a.pdf").startswith("invalid_file: The file needs a pass")


def test_damaged_pdf_is_named_as_such(refusal):
    assert "damaged" in refusal(samples.pdf("text")[:200], "a.pdf")
    assert "not a valid PDF" in refusal("<html>404 Not Found</html>", "a.pdf")


def test_too_many_pages_are_refused(refusal, monkeypatch, in_process):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    assert "limit of 2 pages" in refusal(samples.pdf("a", "b", "c"), "a.pdf")


def test_without_ocr_scans_and_pictures_name_the_extra(refusal, without_ocr):
    message = refusal(samples.pdf(samples.PICTURE), "a.pdf")
    assert message.startswith("invalid_file: No text was found")
    assert "`ocr` extra" in message
    assert "`ocr` extra" in refusal(samples.picture_of("Hello", "PNG"), "a.png")


def test_without_ocr_unread_pages_are_listed(read, without_ocr):
    stamped = samples.PICTURE + samples.lines("Received 4 May")
    scan = samples.PICTURE
    [warning] = read(samples.pdf("Typed", scan, scan, "Typed", stamped), "a.pdf").warnings
    assert warning.startswith("Pages 2-3, 5 could not be read")


@pytest.mark.parametrize("kind", ["PDF", "PNG"])
def test_ocr_reads_scans_and_pictures(read, with_ocr, kind):
    document = read(samples.picture_of("Refunds take nine days", kind), "upload")
    assert pages(document) == ["Refunds take nine days"]


def test_ocr_reads_prose_by_column_and_tables_by_row():
    def page(width):
        cells = [
            ocr.Line(row * 20, row * 20 + 15, left, left + width, f"{name}{row}")
            for name, left in (("a", 0), ("b", 520))
            for row in (1, 2, 3)
        ]
        return ocr.reading_order([ocr.Line(0, 15, 0, 1000, "Title"), *cells])

    assert page(width=480) == "Title\na1\na2\na3\nb1\nb2\nb3"
    assert page(width=80) == "Title\na1 b1\na2 b2\na3 b3"
