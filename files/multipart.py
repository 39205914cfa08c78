"""Reads a form with one file as it arrives.

Django's own parser rewrites filenames, and takes a body that was cut off for a whole one.
"""

import re
from typing import Any

from django.http import HttpRequest
from django.utils.http import parse_header_parameters
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from agentic.core.bodies import declared_length
from agentic.core.errors import ApiError
from agentic.core.schemas import invalid
from files.storage import BLOCK_BYTES, Spool

# Everything but the file: boundaries, headers and text fields.
MAX_FORM_BYTES = 64 * 1024
UNNAMED = "upload"


class FileForm:
    """The part named `field` goes to `spool`, and the others to `fields`."""

    def __init__(self, field: str, spool: Spool, max_bytes: int, too_large: ApiError) -> None:
        self.fields: dict[str, Any] = {}
        self.filename: str | None = None
        self._field, self._spool = field, spool
        self._max_bytes, self._too_large = max_bytes, too_large
        self._header, self._value, self._text = bytearray(), bytearray(), bytearray()
        self._disposition: dict[str, str] = {}
        self._ended = False

    def read(self, request: HttpRequest) -> None:
        boundary = (request.content_params or {}).get("boundary")
        if request.content_type != "multipart/form-data" or not boundary:
            raise invalid(self._field, "send it in a multipart/form-data body")
        if declared_length(request) > self._max_bytes + MAX_FORM_BYTES:
            raise self._too_large
        try:
            self._parse(request, boundary)
        except (FormParserError, UnicodeError) as error:
            raise ApiError(f"The multipart body is malformed: {str(error)[:200]}") from None
        if not self._ended:
            raise ApiError("The multipart body ends before its closing boundary.")
        if self.filename is None:
            message = f"Missing required parameter: '{self._field}'."
            raise ApiError(message, param=self._field, code="missing_required_parameter")

    def _parse(self, request: HttpRequest, boundary: str) -> None:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._take,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )
        received = 0
        while block := request.read(BLOCK_BYTES):
            parser.write(block)
            received += len(block)
            if received - self._spool.size > MAX_FORM_BYTES:
                message = f"Apart from '{self._field}', a form may hold {MAX_FORM_BYTES:,} bytes."
                raise ApiError(message, status=413, code="request_too_large")

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            try:
                self._disposition = parse_header_parameters(self._value.decode())[1]
            except (ValueError, LookupError):
                raise invalid(self._field, "names in the form must be UTF-8") from None
        self._header.clear()
        self._value.clear()

    def _begin_part(self) -> None:
        if self._disposition.get("name") != self._field:
            return
        if self.filename is not None:
            raise invalid(self._field, "send one file in each request")
        if "filename" not in self._disposition:
            raise invalid(self._field, "expected a file, not text; with curl, write @ before it")
        # Browsers and the SDKs write a quotation mark as %22.
        self.filename = self._disposition["filename"].replace("%22", '"') or UNNAMED

    def _take(self, data: bytes, start: int, end: int) -> None:
        if self._disposition.get("name") != self._field:
            self._text += data[start:end]
        elif self._spool.size + end - start > self._max_bytes:
            raise self._too_large
        else:
            self._spool.write(data[start:end])

    def _end_part(self) -> None:
        name = self._disposition.get("name", "")
        if name != self._field:
            text = self._text.decode(errors="replace")
            if not (nested := re.fullmatch(r"(\w+)\[(\w+)\]", name)):
                self.fields[name] = text
            elif isinstance(group := self.fields.setdefault(nested[1], {}), dict):
                group[nested[2]] = text
        self._disposition = {}
        self._text.clear()

    def _end(self) -> None:
        self._ended = True
