"""The append-only index file of an export. A later export into the folder skips the attachments that it lists."""

import codecs
import csv
import io
import json
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

from pipeline.actions.export.invoice_columns import AMOUNT_COLUMNS, INVOICE_COLUMNS, invoice_columns
from pipeline.errors import InvalidArgument
from pipeline.model import Attachment
from pipeline.operating_system.open_folder import OpenFolder
from pipeline.unpack.charsets import decode_with_charset
from pipeline.unpack.filenames import without_invisible

# New columns go at the end, because programs read the others by position. The id follows the file's own columns, so
# that a row which is truncated within them does not mark its attachment as exported.
COLUMNS = (
    *("path", "received_at", "sender", "from", "subject", "filename", "mailbox"),
    *("media_type", "size", "status", "sender_auth", "sha256", "id", *INVOICE_COLUMNS),
)
SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_SAMPLE_LINES = 200
_ID = re.compile(r"att_[a-z2-7]{20}")
_UTF16_BY_BOM = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# In locales that separate with semicolons, Excel starts a cell at each one, even inside a quoted comma-separated cell.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')
# In other locales, Excel starts a cell at each comma, even if the file uses another separator.
_FORMULA_AFTER_COMMA = re.compile(r'(?<=,)(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class ExportIndex(ABC):
    """Consume all of `ids()` before the first `add`, because `ids()` detects the format of the existing file."""

    name: str

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._encoding = "utf-8"
        self._newline = "\n"
        self.warning: str | None = None

    @abstractmethod
    def ids(self) -> Iterator[str]: ...

    @abstractmethod
    def add(self, attachment: Attachment, path: str) -> None: ...

    @contextmanager
    def _text(self, encoding: str) -> Iterator[IO[str]]:
        self._file.seek(0)
        reader = io.TextIOWrapper(self._file, encoding, errors="replace", newline="")
        try:
            yield reader
        finally:
            reader.detach()

    def _utf16_encoding(self) -> str | None:
        self._file.seek(0)
        return _UTF16_BY_BOM.get(self._file.read(2))

    def _append(self, lines: str) -> None:
        """Appends the text, starting on a new line. If the write fails, the partial text is removed."""
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        ends = tuple(end.encode(self._encoding) for end in "\r\n")
        os.lseek(descriptor, max(size - 2, 0), os.SEEK_SET)
        if size and not os.read(descriptor, 2).endswith(ends):
            lines = self._newline + lines
        data = (lines + self._newline).encode(self._encoding, "backslashreplace")
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except BaseException:
            os.ftruncate(descriptor, size)
            raise

    def _unreadable(self, why: str) -> InvalidArgument:
        return InvalidArgument(
            f"Nothing was exported: {self.name} in the folder {why}. Repair it, or move it away to get a new one. "
            "Files that still lie where the template puts them will not be saved twice."
        )


class JsonIndex(ExportIndex):
    name = "index.jsonl"

    def ids(self) -> Iterator[str]:
        self._encoding = self._utf16_encoding() or "utf-8"
        with self._text(self._encoding) as lines:
            for number, line in enumerate(lines, 1):
                if line := line.strip("\ufeff \t\r\n"):
                    try:
                        yield _ID.findall(json.loads(line)["id"])[0]
                    except (ValueError, LookupError, TypeError):
                        raise self._unreadable(f"has no record with an id in line {number}") from None

    def add(self, attachment: Attachment, path: str) -> None:
        self._append(json.dumps({"path": path} | attachment.record()))


class CsvIndex(ExportIndex):
    """New rows use the encoding, separator and column order with which the file was last saved."""

    name = "index.csv"

    def __init__(self, file: IO[bytes], separator: str) -> None:
        super().__init__(file)
        self._separator = separator
        self._newline = "\r\n"
        self._columns: list[str] = []
        self._encoding_unknown = False

    def ids(self) -> Iterator[str]:
        if not self._file.seek(0, os.SEEK_END):
            return
        self._encoding = self._utf16_encoding() or self._detect_encoding()
        with self._text(self._encoding) as lines:
            header_at = self._read_header(lines)
            id_column = self._columns.index("id")
            rows = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                for row in rows:
                    if id_column < len(row) and _ID.fullmatch(id := row[id_column].strip().lower()):
                        yield id
                    elif any(map(_ID.search, row)):
                        raise self._unreadable(f"has an id outside the column `id` in line {header_at + rows.line_num}")
            except csv.Error as error:
                raise self._unreadable(f"is not CSV at line {header_at + rows.line_num} ({error})") from None

    def add(self, attachment: Attachment, path: str) -> None:
        values = attachment.message.record() | attachment.record() | invoice_columns(attachment)
        values["path"] = f"./{path}" if _FORMULA_START.match(path) else path
        values["sender"] = attachment.message.envelope.sender_address
        values["received_at"] = values["received_at"].replace("T", " ").removesuffix("Z")  # Excel's date format
        cells = {
            name: "" if values[name] is None else escape_cell(str(values[name]), self._separator) for name in COLUMNS
        }
        # An amount is not escaped, so that a negative one stays a number. Where Excel separates with semicolons, it
        # expects a decimal comma, and would read 12.05 as a date.
        cells |= {name: values[name].replace(".", "," if self._separator == ";" else ".") for name in AMOUNT_COLUMNS}
        row = self._format_row([cells.get(name, "") for name in self._columns or COLUMNS])
        if not self._columns:
            self._columns = list(COLUMNS)
            row = f"\ufeff{self._format_row(self._columns)}{self._newline}{row}"  # Excel needs the BOM to read UTF-8
        if row.encode(self._encoding, "replace").decode(self._encoding) != row:
            self.warning = f"{self.name} was saved as {self._encoding}, so some letters in new rows are written as "
            self.warning += 'codes such as \\u8acb. The files have their right names. Save it as "CSV UTF-8".'
        elif self._encoding_unknown and not row.isascii():
            self.warning = f"{self.name} was saved without naming its encoding. New rows are in UTF-8."
        self._append(row)

    def _detect_encoding(self) -> str:
        with self._text("latin-1") as lines:
            sample = "".join(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES)).encode("latin-1")
        self._encoding_unknown = not sample
        if sample.decode(errors="ignore").encode() == sample:
            return "utf-8"
        return decode_with_charset(sample, None)[1] or "cp1252"

    def _read_header(self, lines: IO[str]) -> int:
        for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
            for separator in SEPARATORS:
                names = [name.strip("\ufeff\"' \t\r\n\xa0").lower() for name in line.split(separator)]
                if "id" in names and "path" in names:
                    self._separator, self._columns = separator, names
                    self._newline = line[len(line.rstrip("\r\n")) :] or self._newline
                    return number
        raise self._unreadable("is not a CSV file with the columns `path` and `id`")

    def _format_row(self, cells: list[str]) -> str:
        csv.writer(line := io.StringIO(), delimiter=self._separator, lineterminator="").writerow(cells)
        return line.getvalue()


def escape_cell(value: str, separator: str = ",") -> str:
    """Returns the text of a CSV cell that a spreadsheet does not run as a formula."""
    text = _FORMULA_START.sub("'", without_invisible(_CONTROL.sub(" ", value)))
    return text if separator == "," else _FORMULA_AFTER_COMMA.sub("'", text)


def open_index(name: str, folder: OpenFolder | None, live: bool) -> IO[bytes]:
    if folder is None:
        return io.BytesIO()
    try:
        if not stat.S_ISREG(folder.status(name).st_mode):
            raise InvalidArgument(f"{name} in the folder is a symbolic link or no plain file. Move it away.")
    except FileNotFoundError:
        if not live:
            return io.BytesIO()
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT if live else os.O_RDONLY
    return os.fdopen(folder.open_file(name, flags), "rb")
