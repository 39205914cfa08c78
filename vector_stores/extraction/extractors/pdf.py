"""PDF: page text from PDFium, with the outline and form values of `pdf_structure`."""

from contextlib import closing

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from vector_stores.extraction import limits, ocr
from vector_stores.extraction.builder import Builder, clean
from vector_stores.extraction.document import invalid, needs_password, over_limit
from vector_stores.extraction.extractors import pdf_text
from vector_stores.extraction.extractors.pdf_structure import Bookmark, Structure, read_structure
from vector_stores.extraction.source import Source

# A scan often carries a little real text: a page number, a stamp, the scanner's name.
_STAMP_CHARACTERS = 100
# Courts and signing services print whole lines, but in the margins.
_MARGIN_CHARACTERS = 600
_MARGIN = 0.1  # of the page, on each side
# A page of this many shapes and no text probably has its letters drawn as outlines.
_OUTLINED_TEXT_SHAPES = 50
_MAX_SCALE = 300 / 72  # dots per inch, over points per inch


def read(source: Source, out: Builder) -> None:
    with closing(_open(source)) as pdf:
        if len(pdf) > limits.MAX_PAGES:
            raise over_limit(f"{limits.MAX_PAGES:,} pages")
        texts = _page_texts(pdf, out)
        structure = Structure()
        if pdf.get_formtype() or raw.FPDFBookmark_GetFirstChild(pdf, None):
            structure = read_structure(source.path, out)
    for index, text in enumerate(pdf_text.join_hyphenated(texts)):
        out.page()
        _write_page(clean(text).strip(), structure.bookmarks.get(index, []), out)
        out.paragraph("\n".join(structure.form_values.get(index, [])))


def _open(source: Source) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(source.path)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise needs_password() from None
        if error.err_code == raw.FPDF_ERR_SECURITY:
            raise invalid("The PDF is locked by DRM. Upload an unprotected copy.") from None
        raise invalid("The PDF is damaged or incomplete. Export or download it again.") from None


def _page_texts(pdf: pdfium.PdfDocument, out: Builder) -> list[str]:
    texts = []
    damaged, pictures = [], []
    characters = 0
    for index in range(len(pdf)):
        try:
            text, complete = _page_text(pdf, index, out)
        except pdfium.PdfiumError:
            text = ""
            damaged.append(index + 1)
        else:
            if not complete:
                pictures.append(index + 1)
        texts.append(text)
        characters += len(text)
        out.check_length(characters)
    out.warn_pages(damaged, "the PDF is damaged. Export it again.")
    out.warn_pages(pictures, ocr.why_unread())
    return texts


def _page_text(pdf: pdfium.PdfDocument, index: int, out: Builder) -> tuple[str, bool]:
    """A page's text, and whether that is all of it."""
    with closing(pdf[index]) as page:
        text = pdf_text.page_text(page)
        complete = not _is_scan(page, text)
        if not complete and ocr.available():
            scale = min(ocr.LONG_SIDE_PIXELS / max(page.get_size()), _MAX_SCALE)
            recognized = ocr.recognize(page.render(scale=scale, draw_annots=False).to_pil())
            out.on_progress()
            text, complete = max(text, recognized, key=len), bool(recognized)
        return "\n\n".join([text, *pdf_text.comments(page)]), complete


def _is_scan(page: pdfium.PdfPage, text: str) -> bool:
    if not _is_stamp(page, text):
        return False
    objects = list(page.get_objects())
    images = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    if not text.strip():
        return bool(images) or len(objects) >= _OUTLINED_TEXT_SHAPES
    width, height = page.get_size()
    bounds = (image.get_bounds() for image in images)
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return covered > width * height / 2


def _is_stamp(page: pdfium.PdfPage, text: str) -> bool:
    if not _STAMP_CHARACTERS < len(text) <= _MARGIN_CHARACTERS:
        return len(text) <= _STAMP_CHARACTERS
    left, bottom, right, top = page.get_bbox()
    across, up = (right - left) * _MARGIN, (top - bottom) * _MARGIN
    with closing(page.get_textpage()) as characters:
        body = characters.get_text_bounded(left + across, bottom + up, right - across, top - up)
    return not body.strip()


def _write_page(text: str, bookmarks: list[Bookmark], out: Builder) -> None:
    start = out.block(text) if text else out.length
    offset = 0
    for bookmark in bookmarks:
        offset = bookmark.find(text, offset)
        out.mark_heading(start + offset, bookmark.level, bookmark.title)
