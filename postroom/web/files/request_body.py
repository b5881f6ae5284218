"""Streams an uploaded file from a request body. A thread reads it only as fast as it can write it to disk."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import anyio
from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from starlette.requests import ClientDisconnect

from pipeline.errors import InvalidArgument, TooLarge
from pipeline.unpack.mime import headers

IDLE_TIMEOUT_SECONDS = 60
MAX_FORM_OVERHEAD_BYTES = 64 * 1024  # the most that a form may contain apart from the file
FORM_HINT = "Send one file as the multipart field `file`, as in: curl -F file=@invoice.pdf"


class RawUpload:
    """An upload whose whole request body is the file."""

    def __init__(self, request: Request, filename: str = "") -> None:
        self.filename = filename
        self.least_size = int(request.headers.get("Content-Length", 0))  # a lower bound for the file's size
        self._stream = request.stream()

    def chunks(self) -> Iterator[bytes]:
        while chunk := anyio.from_thread.run(self._receive):
            yield chunk

    async def _receive(self) -> bytes:
        try:
            with anyio.fail_after(IDLE_TIMEOUT_SECONDS):
                return await anext(self._stream, b"")
        except (ClientDisconnect, TimeoutError):
            raise InvalidArgument("The upload broke off, so nothing was kept. Send the file again.") from None


class FormUpload:
    """An upload in the form field `file`. Starlette's parser would read the whole body before any limit applies."""

    def __init__(self, request: Request) -> None:
        self._body = RawUpload(request)
        self.filename = ""
        self.least_size = self._body.least_size - MAX_FORM_OVERHEAD_BYTES
        self._content_type = request.headers.get("Content-Type", "")
        self._part_headers = bytearray()
        self._file_chunks: list[bytes] = []
        self._in_file = self._in_nameless_file = self._ended = False
        self._part_name = ""
        self._leading_fields: defaultdict[str, bytes] = defaultdict(bytes)
        self._file_has_begun = False
        self._content = self._parse()

    def field_before_file(self, name: str) -> str:
        """Reads the body only up to the start of the file. The result is empty if there is no such field before it."""
        if is_form(self._content_type):
            for content in self._content:
                if self._file_has_begun or self._ended:
                    self._content = chain([content], self._content)
                    break
        return self._leading_fields[name].decode(errors="replace")

    def chunks(self) -> Iterator[bytes]:
        return self._content

    def _parse(self) -> Iterator[bytes]:
        overhead_bytes = 0
        try:
            parser = self._parser()
            for chunk in self._body.chunks():
                parser.write(chunk)
                content, self._file_chunks = b"".join(self._file_chunks), []
                overhead_bytes += len(chunk) - len(content)
                if overhead_bytes > MAX_FORM_OVERHEAD_BYTES:
                    raise TooLarge(
                        f"The form has more than {MAX_FORM_OVERHEAD_BYTES:,} bytes beside its file. {FORM_HINT}"
                    )
                yield content
        except FormParserError:
            raise InvalidArgument(f"The body is not a well-formed form. {FORM_HINT}") from None
        if not self._ended:
            raise InvalidArgument("The form is cut short, so nothing was kept. Send the file again.")
        if not self.filename:
            raise InvalidArgument(f"The form holds no file with a name. {FORM_HINT}")

    def _parser(self) -> MultipartParser:
        boundary = headers.parameters(self._content_type).get("boundary")
        if not (boundary and is_form(self._content_type)):
            raise InvalidArgument(FORM_HINT)
        return MultipartParser(
            boundary.encode("latin-1"),
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": lambda: self._part_headers.extend(b"\n"),
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_end": self._on_end,
            },
        )

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._part_headers += data[start:end]

    def _on_part(self) -> None:
        lines, self._part_headers = self._part_headers.decode("latin-1").split("\n"), bytearray()
        disposition = next((each for each in lines if each.lower().startswith("content-disposition")), "")
        found = headers.parameters(disposition)
        filename = headers.parameter_text(found, "filename")
        self._part_name = found.get("name", "")
        self._in_file = filename is not None
        self._file_has_begun |= self._in_file
        self._in_nameless_file = not filename and bool(re.search(r";\s*filename[*=]", disposition, re.IGNORECASE))
        if filename:
            # Reject a second file or one in another field. Skipping it would lose it silently.
            if self.filename or self._part_name != "file":
                raise InvalidArgument(FORM_HINT)
            self.filename = filename.replace("%22", '"')  # browsers and curl send a quotation mark as %22

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._file_chunks.append(data[start:end])
        elif self._in_nameless_file and end > start:  # browsers send an empty part for a blank file input
            raise InvalidArgument(f"The form holds a file without a name. {FORM_HINT}")
        elif not self._file_has_begun:
            self._leading_fields[self._part_name] += data[start:end]

    def _on_end(self) -> None:
        self._ended = True


def is_form(content_type: str) -> bool:
    return headers.keyword(content_type) == "multipart/form-data"
