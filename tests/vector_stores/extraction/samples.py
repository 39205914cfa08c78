"""Small documents, made on the spot."""

import io
import struct
import zipfile

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

# A page that is one grey picture and has no text.
PICTURE = b"q 612 0 0 792 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G ID \x80\x80\x80\x80 EI Q\n"


def dictionary(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(value) if type(value) is str else value
            for key, value in entries.items()
        }
    )


def lines(text, left=72):
    shown = " ".join(f"({line}) Tj T*" for line in text.split("\n"))
    return f"BT /F1 11 Tf 14 TL {left} 740 Td {shown} ET\n".encode("cp1252")


def pdf_writer(*pages, to_unicode=None):
    """A page is its text, or the bytes of its content stream."""
    writer = PdfWriter()
    font = dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
    font.update(dictionary(Encoding="/WinAnsiEncoding"))
    if to_unicode:
        pairs = " ".join(f"<{ord(code):02x}> <{text}>" for code, text in to_unicode.items())
        table = DecodedStreamObject()
        table.set_data(
            f"begincmap {len(to_unicode)} beginbfchar {pairs} endbfchar endcmap".encode()
        )
        font.update(dictionary(ToUnicode=writer._add_object(table)))
    resources = writer._add_object(dictionary(Font=dictionary(F1=font)))
    for content in pages:
        page = writer.add_blank_page(612, 792)
        stream = DecodedStreamObject()
        stream.set_data(lines(content) if isinstance(content, str) else content)
        page.update(dictionary(Resources=resources, Contents=writer._add_object(stream)))
    return writer


def pdf(*pages, **options):
    return saved(pdf_writer(*pages, **options).write)


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def xlsx(**sheets):
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "d mmm yyyy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def xlsb(name, rows):
    """One sheet of short texts. The numbers are the record types of [MS-XLSB]."""

    def record(kind, body=b""):
        head = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
        return bytes([*head, len(body)]) + body

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(129) + record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1))
    sheet += record(145)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        for column, text in enumerate(row):
            sheet += record(6, struct.pack("<I4x", column) + string(text))
    listing = record(156, struct.pack("<2I", 0, 1) + string("rId1") + string(name))
    base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="rId1" Type="{base}/%s" Target="%s"/></Relationships>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": link % ("officeDocument", "xl/workbook.bin"),
            "xl/workbook.bin": record(131) + record(143) + listing + record(144) + record(132),
            "xl/_rels/workbook.bin.rels": link % ("worksheet", "worksheets/sheet1.bin"),
            "xl/worksheets/sheet1.bin": sheet + record(146) + record(130),
        }
    )


def opendocument(kind, body, **members):
    names = ("office", "text", "table", "draw", "presentation")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    content = (
        f"<office:document-content {spaces}><office:body><office:{kind}>{body}"
        f"</office:{kind}></office:body></office:document-content>"
    )
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": media_type, "content.xml": content, **members})


def picture_of(text, kind):
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (700, 120), "white")
    ImageDraw.Draw(image).text((20, 30), text, fill="black", font_size=44)
    return saved(lambda buffer: image.save(buffer, kind))
