"""Writes the CSV file or the workbook of `postroom invoices -o` and of the console's export."""

import codecs
import csv
import shutil
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from mcp_server.untrusted import strip_invisible
from pipeline.actions.export.index_file import escape_cell
from pipeline.errors import InvalidArgument
from pipeline.model import Attachment

Cell = str | Decimal | date | None

# Each column with its width in a workbook.
COLUMNS = {
    **{"supplier": 32, "supplier_vat_id": 17, "kind": 12, "number": 18, "date": 11, "due_date": 11, "currency": 10},
    **{"net": 13, "tax": 13, "total": 13, "total_for_sum": 15, "iban": 30, "warnings": 24, "duplicate_of": 26},
    **{"source": 9, "received_at": 19, "sender": 30, "filename": 30, "mailbox": 24, "id": 26, "tags": 20},
}
_FIRST_EXCEL_YEAR = 1900


def save_invoices(invoices: Iterable[Attachment], path: Path) -> None:
    """An existing file is replaced only after every invoice has been read."""
    if (extension := path.suffix[1:].lower()) not in _WRITERS:
        raise InvalidArgument(f"The name after -o must end in .csv or .xlsx, and {path.name!r} does not.")
    with TemporaryFile() as complete:
        write_invoices(invoices, extension, complete)
        complete.seek(0)
        with path.open("wb") as target:
            shutil.copyfileobj(complete, target)


def write_invoices(invoices: Iterable[Attachment], extension: str, file: IO[bytes]) -> None:
    _WRITERS[extension](map(_row, invoices), file)


def _row(found: Attachment) -> list[Cell]:
    record = found.record()
    invoice = record["invoice"]
    values = record | invoice | {name: Decimal(invoice[name]) for name in ("net", "tax", "total") if invoice[name]}
    values |= {name: date.fromisoformat(invoice[name]) for name in ("date", "due_date") if invoice[name]}
    total = None if invoice["duplicate_of"] else values["total"]
    values |= {
        "total_for_sum": -total if total and invoice["kind"] == "credit_note" else total,
        "warnings": " ".join(warning["code"] for warning in invoice["warnings"]) or None,
        "received_at": found.message.received_at.replace(tzinfo=None, microsecond=0),
        "sender": found.message.envelope.sender_address,
        "mailbox": found.message.mailbox,
        "tags": " ".join(found.tags) or None,
    }
    cells = (values[name] for name in COLUMNS)
    return [" ".join(strip_invisible(cell).split()) if isinstance(cell, str) else cell for cell in cells]


def _write_csv(rows: Iterator[list[Cell]], file: IO[bytes]) -> None:
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))  # Excel needs the BOM to read UTF-8
    writer.writerow(COLUMNS)
    writer.writerows([escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _write_workbook(rows: Iterator[list[Cell]], file: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("Invoices")
        patterns = {str: "@", Decimal: "#,##0.00#", date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss"}
        formats = {kind: workbook.add_format({"num_format": pattern}) for kind, pattern in patterns.items()}
        for column, width in enumerate(COLUMNS.values()):
            sheet.set_column(column, column, width)
        sheet.write_row(0, 0, list(COLUMNS), workbook.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        number = 0
        for number, row in enumerate(rows, 1):
            if number >= sheet.xls_rowmax:
                raise InvalidArgument(f"A sheet holds at most {number - 1:,} invoices. Write a .csv file instead.")
            for column, cell in enumerate(row):
                if isinstance(cell, str) and cell.startswith("<r>"):
                    # `write_string` would take this text for formatting and write it as XML, without escaping it.
                    sheet.write_rich_string(number, column, cell[0], cell[1], cell[2:], formats[str])
                elif isinstance(cell, str) or (isinstance(cell, date) and cell.year < _FIRST_EXCEL_YEAR):
                    sheet.write_string(number, column, str(cell), formats[str])
                elif cell is not None:
                    sheet.write(number, column, cell, formats[type(cell)])
        sheet.autofilter(0, 0, number, len(COLUMNS) - 1)


_WRITERS: dict[str, Callable[[Iterator[list[Cell]], IO[bytes]], None]] = {"csv": _write_csv, "xlsx": _write_workbook}
