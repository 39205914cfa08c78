"""What one file may cost. docs/documents.md lists these for users."""

MIB = 2**20

MAX_TOKENS = 5_000_000
# Prose has under five characters a token, so only padding meets this before MAX_TOKENS.
MAX_CHARACTERS = 64_000_000
MAX_TEXT_BYTES = 64 * MIB  # formats that are all text, without markup or pictures
MAX_PAGES = 20_000
MAX_UNPACKED_BYTES = 1024 * MIB
MAX_ARCHIVE_MEMBERS = 50_000
MAX_NESTING = 200
MAX_HTML_NESTING = 10_000  # real pages leave tags open
MAX_ATTACHMENT_DEPTH = 10

PARSER_SECONDS = 180.0  # for a file, or for one page of OCR
PARSER_MEMORY_BYTES = 3072 * MIB
PARSER_IDLE_SECONDS = 60.0
