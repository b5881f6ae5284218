"""Formats search results. Postroom's own facts are outside the <untrusted> tags, and the sender's text is inside."""

from collections.abc import Iterator

from mcp.types import CallToolResult

from mcp_server.size_limits.budget import byte_size, shorten
from mcp_server.size_limits.hard_cap import render_within_cap
from mcp_server.untrusted import NOTICE, fence, sanitize
from mcp_server.wording import one_line, pluralize, text_status, tool_result
from mcp_server.wording.citations import page_link
from mcp_server.wording.reports.invoices import describe_checks, describe_invoice
from pipeline.library.results import Hit, SearchResults

FORGERY_WARNING = "Warning: this mail failed its sender check (DMARC), so the sender may be forged."
FORWARDED_LABEL = "originally from (unverified)"
_MIN_PASSAGE_BYTES = 120
_MIN_FIELD_BYTES = 40
_LIST_COPIES_BYTES = 2_000  # A hit lists its copies only if it may use more bytes than this. Otherwise it counts them.
_LATER_FILE_LABELS = {"name": "Later file with a like name", "thread": "Later file with like text in the same thread"}


def format_hits(results: SearchResults, console: str | None) -> CallToolResult:
    notes = (
        [shorten("\n".join(f"Note: {one_line(note, 600)}" for note in results.notes), 3_000)] if results.notes else []
    )
    if not results.hits:
        return tool_result("\n".join(["0 hits. An empty query lists the newest attachments.", *notes]))
    rest = "and more follow" if results.next_cursor else "and no more"
    if results.total > len(results.hits):
        rest += f" ({results.written_total} in all)"
    opening = "\n".join([f"{pluralize(len(results.hits), 'hit')}, {rest}. {NOTICE}", *notes])
    closing = page_link(console, "{id}", "{page}") + "For the full text of a page, call read_attachment(id, pages)."
    if results.next_cursor:
        closing += f' For more hits, repeat this search with cursor="{results.next_cursor}".'

    def render(room: int) -> str:
        share = (room - byte_size(opening + closing) - 2) // len(results.hits) - 2
        return "\n\n".join([opening, *(_format_hit(hit, share) for hit in results.hits), closing])

    return tool_result(render_within_cap(render))


def _format_hit(hit: Hit, room: int) -> str:
    """Fits one hit into about `room` bytes. `hit.later` lists newer files that may be versions of this one."""
    attachment, message = hit.attachment, hit.attachment.message
    date = message.received_at  # the date that after: and before: compare
    heading = f"{attachment.id} | {date.date()} | {one_line(message.mailbox, 80)} | {text_status(attachment)}\n"
    if hit.by_meaning:
        heading += "Found by meaning, not by your words. Check that the passage answers the question.\n"
    if hit.missing:
        heading += f"Lacks: {one_line(', '.join(hit.missing), 100)}\n"
    if hit.by_envelope:
        heading += f"Only its name or its email matches{'; the passage is its opening' * bool(hit.passages)}.\n"
    if attachment.parent_id:
        heading += f"Contained in {attachment.parent_id}\n"
    if message.sender_auth == "fail":
        heading += f"{FORGERY_WARNING}\n"
    if attachment.invoice and (checks := describe_checks(attachment.invoice)):
        heading += f"Invoice: {checks}\n"
    heading += "".join(f"{fact}\n" for fact in _related_files(hit, list_copies=room > _LIST_COPIES_BYTES))
    fields = {
        "file": attachment.filename,
        "folder": attachment.folder,
        "inside": hit.container,
        "from": message.envelope.sender,
        FORWARDED_LABEL: attachment.forwarded_from,
        "subject": message.envelope.subject,
        "invoice": describe_invoice(attachment.invoice) if attachment.invoice else None,
        "tags": " ".join(attachment.tags),
        "link": attachment.url,
        "problem": attachment.reason,
    }
    for later in hit.later:
        sender = f"from {later.file.sender_address or 'an unknown sender'}: " if later.other_sender else ""
        if sender or later.file.filename != attachment.filename:
            fields[f"later {later.file.id}"] = sender + later.file.filename
    given = {name: value for name, value in fields.items() if value}
    width = min((room - byte_size(heading + fence("".join(f"{name}: \n" for name in given)))) // (len(given) + 2), 300)
    width = max(width, _MIN_FIELD_BYTES)
    # A truncated URL is useless, so a link gets twice the width.
    lines = [f"{name}: {one_line(value, width * (2 if name == 'link' else 1))}" for name, value in given.items()]
    for passage in hit.passages:
        left = room - byte_size(heading + fence("\n".join(lines))) - 1
        if left < _MIN_PASSAGE_BYTES:
            break
        # Continuation lines are indented, so that a passage cannot imitate a field or another page.
        label = f"page {passage.page}{', read by OCR' if passage.ocr else ''}"
        lines.append(shorten(sanitize(f"[{label}] {passage.text.strip()}").replace("\n", "\n  "), left))
    return heading + fence("\n".join(lines))


def _related_files(hit: Hit, list_copies: bool) -> Iterator[str]:
    if hit.copy_count:
        copies = hit.copies if list_copies else ()
        named = [f"{copy.id} ({copy.received_at.date()}, {one_line(copy.mailbox, 60)})" for copy in copies]
        more = [f"{hit.copy_count - len(named):,} more"] if hit.copy_count > len(named) else []
        yield f"Same bytes also in: {', '.join(named + more)}"
    for later in hit.later:
        facts = [str(later.file.received_at.date())]
        if later.other_sender:
            facts.append("from another sender")
        if later.file.sender_auth == "fail":
            facts.append("failed its sender check")
        if not later.order_sure:
            facts.append("order not sure: it may be the older version")
        label = _LATER_FILE_LABELS[later.match]
        yield f"{label}: {later.file.id} ({', '.join(facts)}). Its bytes differ; it may replace this one."
