"""Formats invoices: a row each for `list_invoices`, and one line for the answers of other tools."""

from mcp_server.untrusted import NOTICE, fence
from mcp_server.wording.reports import cell, count_fitting, format_notes
from pipeline.invoice_fields import Invoice
from pipeline.library.reports.results import Totals
from pipeline.library.results import Listing
from pipeline.library.search.cursors import listing_cursor
from pipeline.model import Attachment

MAX_ROWS = 40  # more than fit into one answer

_COLUMNS = "id|supplier|number|date|due|total|remarks"
_PAYMENTS_UNKNOWN = "Postroom sees no payments: this is what was billed, not what is owed, and receipts count too."
_NEW_IBAN_ADVICE = "iban_changed: tell the user to confirm the account with the supplier before paying."


def format_invoices(page: Listing, sums: Totals | None, query: str) -> str:
    """`sums` covers every page, and only the first page has it."""
    opening = [f"{sums.overall.summary} This covers all matches."] if sums else []
    opening += [_PAYMENTS_UNKNOWN] * bool(sums)
    opening += format_notes(sums.notes if sums else page.notes)
    if not page.attachments:
        return "\n".join([*opening, "No invoice to list."])
    opening += [f"Last received first; ? is unknown. {NOTICE}", _COLUMNS]
    rows = [_row(each, each.invoice) for each in page.attachments if each.invoice]
    count = count_fitting(rows, "\n".join([*opening, fence(_NEW_IBAN_ADVICE), _more(page.attachments[0], query)]))
    shown = page.attachments[:count]
    has_new_iban = any("iban_changed" in warning_codes(each.invoice) for each in shown if each.invoice)
    closing = _more(shown[-1], query) if page.next_cursor or count < len(rows) else "End of the list."
    return "\n".join([*opening, fence("\n".join(rows[:count])), *[_NEW_IBAN_ADVICE] * has_new_iban, closing])


def describe_invoice(invoice: Invoice) -> str:
    """The sender wrote these values, so the line belongs inside <untrusted> tags."""
    values = {"": invoice.supplier, "no. ": invoice.number, "dated ": invoice.date, "due ": invoice.due_date}
    facts = [label + cell(value, 60) for label, value in values.items() if value]
    return ", ".join([*facts, f"{'credit of' if invoice.kind == 'credit_note' else 'total'} {_total(invoice)}"])


def describe_checks(invoice: Invoice) -> str:
    """Returns the duplicate's first copy and the warning codes, which hold no text from mail."""
    facts = [f"duplicate of {invoice.duplicate_of}"] if invoice.duplicate_of else []
    return ", ".join(facts + [f"warning {code}" for code in warning_codes(invoice)])


def warning_codes(invoice: Invoice) -> list[str]:
    return list(dict.fromkeys(warning.code for warning in invoice.warnings))


def _row(found: Attachment, invoice: Invoice) -> str:
    remarks = [
        invoice.kind.replace("_", " ") if invoice.kind != "invoice" else "",
        "read by OCR" if invoice.source == "ocr" else "",
        describe_checks(invoice),
        cell(" ".join(f"tag:{each}" for each in found.tags), 80) if found.tags else "",
        "sender failed DMARC" if found.message.sender_auth == "fail" else "",
    ]
    values = [cell(value, 48) for value in (invoice.supplier, invoice.number, invoice.date, invoice.due_date)]
    return "|".join([found.id, *values, _total(invoice), ", ".join(filter(None, remarks))]).removesuffix("|")


def _total(invoice: Invoice) -> str:
    return f"{cell(invoice.total, 30)} {cell(invoice.currency, 8)}" if invoice.total else "?"


def _more(last: Attachment, query: str) -> str:
    return f'More follow: repeat the call with cursor="{listing_cursor(last, query)}".'
