"""EPUB books: their chapters in reading order."""

from vector_stores.extraction.builder import Builder
from vector_stores.extraction.containers import Package, attribute, resolve
from vector_stores.extraction.decoding import decode
from vector_stores.extraction.document import invalid
from vector_stores.extraction.extractors import html
from vector_stores.extraction.source import Source


def read(source: Source, out: Builder) -> None:
    with Package(source.path) as package:
        root = package.xml("META-INF/container.xml").find(".//{*}rootfile")
        index_name = attribute(root, "full-path")
        index = package.xml(index_name)
        names = {
            item.get("id"): resolve(index_name, item.get("href")) for item in index.iter("{*}item")
        }
        chapters = dict.fromkeys(names[entry.get("idref")] for entry in index.iter("{*}itemref"))
        if _encrypted(package).intersection(chapters):
            raise invalid("The book is locked by DRM. Upload an unprotected copy.")
        for name in chapters:
            if package.has(name):
                html.write(decode(package.read(name)), out)
            else:
                out.warn(f"The chapter {name} is missing from the book.")


def _encrypted(package: Package) -> set[str]:
    listing = "META-INF/encryption.xml"
    references = package.xml(listing).iter("{*}CipherReference") if package.has(listing) else ()
    return {resolve("", reference.get("URI")) for reference in references}
