"""Outlook MSG messages, with their attachments."""

from oxmsg import Message

from vector_stores.extraction.attachments import write_attachment, write_headers
from vector_stores.extraction.builder import Builder
from vector_stores.extraction.extractors import html
from vector_stores.extraction.source import Source


def read(source: Source, out: Builder) -> None:
    message = Message.load(str(source.path))
    recipients = ", ".join(f"{each.name} <{each.email_address}>" for each in message.recipients)
    headers = {"From": message.sender, "To": recipients, "Date": message.sent_date}
    write_headers(message.subject or "", headers, out)
    if message.html_body:
        html.write(message.html_body, out)
    elif message.body is not None:
        out.paragraph(message.body)
    else:
        out.warn("The message has no text or HTML body. Save it as EML or PDF.")
    for attachment in message.attachments:
        filename = attachment.file_name or "unnamed"
        if attachment.attached_by_value and attachment.file_bytes:
            write_attachment(source, filename, attachment.file_bytes, out)
        else:
            out.warn(f"Attachment {filename} is an Outlook item or a link. Upload it on its own.")
