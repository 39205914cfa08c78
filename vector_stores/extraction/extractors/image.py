"""Pictures of text, through OCR. Each frame of a TIFF is a page."""

from typing import TYPE_CHECKING

from vector_stores.extraction import limits, ocr
from vector_stores.extraction.builder import Builder
from vector_stores.extraction.document import over_limit, unsupported
from vector_stores.extraction.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image


def read(source: Source, out: Builder) -> None:
    if not ocr.available():
        raise unsupported(f"The file is an image, and {ocr.why_unread()}")
    from PIL import Image, ImageSequence  # it comes with the extra

    unread = []
    with Image.open(source.path) as image:
        paged = image.format == "TIFF"
        if paged and getattr(image, "n_frames", 1) > limits.MAX_PAGES:
            raise over_limit(f"{limits.MAX_PAGES:,} pages")
        for number, frame in enumerate(ImageSequence.Iterator(image) if paged else [image], 1):
            out.page()
            text = ocr.recognize(_as_seen(frame))
            out.on_progress()
            out.paragraph(text)
            if not text:
                unread.append(number)
    out.warn_pages(unread, ocr.why_unread())


def _as_seen(frame: "Image") -> "Image":
    """Upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(frame).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
