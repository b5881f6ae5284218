"""Loads what decides whether two files are versions of one document, and which of them is the later one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from pipeline.library.versions.candidates import VALUES, rows_for
from pipeline.library.versions.names import RECURRING_KIND, VersionName, read_name
from pipeline.model import Caller, has_text
from pipeline.store.catalog.schema import PAGES_PER_BLOB, attachment, blob, message, page
from pipeline.store.catalog.schema.invoices import invoice
from pipeline.store.catalog.tables.records import visible_to
from pipeline.text.dates import find_dates

_OPENING_CHARACTERS = 2_000
_HEADING_CHARACTERS = 400  # where a document states its kind and its date
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u9fff])")  # Thai, Lao, Japanese and Chinese are compared by character
_SEPARATORS = bytes.maketrans(b"|;:", b"   ")
_FORWARD_SUBJECT = re.compile(r"\s*(?:\[[^]]*\]\s*)?(?:fwd?|wg|tr|rv|enc|doorst)\s*:", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    name: VersionName
    first_arrival: datetime  # of these bytes, in the mail that the caller may see
    forwarded: bool  # True if the bytes first came in a forwarded mail, so that they may be much older
    has_text: bool
    opening: str
    invoice_kind: str | None
    invoice_number: str | None

    @cached_property
    def word_pairs(self) -> set[tuple[bytes, bytes]]:
        """Unrelated texts in one language share many words, but few pairs of neighbouring words."""
        text = self.opening if self.opening.isascii() else " ".join(_UNSPACED.split(self.opening))
        return set(pairwise(text.lower().encode().translate(_SEPARATORS).split()))  # faster than a regular expression

    @cached_property
    def is_recurring(self) -> bool:
        """A contract may mention invoices, so the word must stand in a short line, as a title does."""
        titles = "\n".join(line for line in self.opening[:_HEADING_CHARACTERS].splitlines()[:5] if _is_title(line))
        return bool(self.invoice_kind or self.name.recurring or RECURRING_KIND.search(titles.lower()))

    @cached_property
    def heading_dates(self) -> set[str]:
        return {date.keys[0] for date in find_dates(self.opening[:_HEADING_CHARACTERS])}


def _is_title(line: str) -> bool:
    return len(line.split()) <= 6 and not line.rstrip().endswith(".")


def load_evidence(db: sa.Connection, caller: Caller, ids: Iterable[str]) -> dict[str, Evidence]:
    """The caller must be allowed to see these attachments."""
    found = {}
    for row in rows_for(db, _statement(caller), ids):
        first, readable = row.first_arrival or row.received_at, has_text(row.status, row.pages)
        forwarded = bool(row.forwarded_from or _FORWARD_SUBJECT.match(row.subject or ""))
        opening = f"{row.page_1 or ''}\n{row.page_2 or ''}"[:_OPENING_CHARACTERS] if readable else ""
        found[row.id] = Evidence(
            name=read_name(row.filename),
            first_arrival=first,
            forwarded=forwarded and first == row.received_at,
            has_text=readable,
            opening=opening,
            invoice_kind=row.kind,
            invoice_number=row.number_key,
        )
    return found


@lru_cache(maxsize=64)
def _statement(caller: Caller) -> sa.Select[Any]:
    copy = attachment.alias("copy")
    first_arrival = (
        sa.select(sa.func.min(copy.c.received_at))
        .join_from(blob, copy, copy.c.blob_key == blob.c.key)
        .where(blob.c.sha256 == attachment.c.sha256, visible_to(caller, copy.c.mailbox + ""))  # + "" avoids its index
    )
    pages = (
        sa.select(sa.func.substr(page.c.text, 1, _OPENING_CHARACTERS))
        .where(page.c.key == attachment.c.blob_key * PAGES_PER_BLOB + number)
        .label(f"page_{number}")
        for number in (1, 2)
    )
    return (
        sa.select(
            *attachment.c["id", "filename", "received_at", "forwarded_from", "status", "pages"],
            *invoice.c["kind", "number_key"],
            message.c.subject,
            first_arrival.label("first_arrival"),
            *pages,
        )
        .join_from(attachment, message)
        .outerjoin(invoice, invoice.c.attachment_id == attachment.c.id)
        .where(attachment.c.id.in_(VALUES))
    )
