"""What EML and Outlook messages share: headers, and attachments of any format."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from vector_stores.extraction import formats, limits
from vector_stores.extraction.builder import Builder, one_line
from vector_stores.extraction.document import ExtractionError
from vector_stores.extraction.source import Source


def write_headers(subject: str, headers: Mapping[str, object], out: Builder) -> None:
    out.heading(1, subject)
    out.paragraph("\n".join(f"{name}: {value}" for name, value in headers.items() if value))


def write_attachment(message: Source, filename: str, data: bytes, out: Builder) -> None:
    """An attachment that cannot be read is a warning: the message is still of use."""
    filename = one_line(filename)[:200]
    if message.depth >= limits.MAX_ATTACHMENT_DEPTH:
        out.warn(
            f"Attachment {filename} was not read: it is over the limit of "
            f"{limits.MAX_ATTACHMENT_DEPTH} messages within messages. Upload it on its own."
        )
        return
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        try:
            attached = Source(Path(file.name), filename, message.depth + 1)
            document = formats.read(attached, out.on_progress)
        except ExtractionError as error:
            out.warn(f"Attachment {filename} was not read. {error}")
            return
    out.heading(2, f"Attachment: {filename}")
    out.include(document, under_level=2)
    for warning in document.warnings:
        out.warn(f"Attachment {filename}: {warning}")
