"""Formats a comparison of two files. Each change has its own <untrusted> tags, so it cannot imitate another."""

import re

from mcp.types import CallToolResult

from mcp_server.size_limits.budget import DEFAULT_TOKENS, budget_bytes, byte_size, take_prefix
from mcp_server.untrusted import NOTICE, fence, sanitize
from mcp_server.wording import one_line, text_status, tool_result
from pipeline.errors import InvalidArgument
from pipeline.library.compare.comparison import Comparison
from pipeline.model import derive_id

_CLOSING_BYTES = 200  # reserved for the last line, which has the cursor
_MIN_PIECE_BYTES = 1_000  # A change that does not fit is split only if at least this many bytes are left.


def format_changes(comparison: Comparison, cursor: str) -> CallToolResult:
    first, offset = _parse_cursor(comparison, cursor)
    blocks = _format_opening(comparison, brief=bool(cursor))
    room = budget_bytes(DEFAULT_TOKENS) - byte_size("\n".join(blocks)) - _CLOSING_BYTES
    for index in range(first, len(comparison.changes)):
        change = comparison.changes[index]
        label = f"[change {index + 1}{', continued' if offset else ''}: {change.where}]"
        text = sanitize(f"old: {change.old.marked}\nnew: {change.new.marked}")[offset:]
        left = room - byte_size(f"\n{label}\n{fence('')}")
        piece = take_prefix(text, left) if left >= min(byte_size(text), _MIN_PIECE_BYTES) else ""
        if piece:
            blocks.append(f"{label}\n{fence(piece)}")
        if len(piece) < len(text):
            more = _make_cursor(comparison, index, offset + len(piece))
            blocks.append(f'More from change {index + 1}: call compare_attachments with these ids and cursor="{more}".')
            break
        room, offset = left - byte_size(piece), 0
    return tool_result("\n".join(blocks))


def _format_opening(comparison: Comparison, brief: bool) -> list[str]:
    sides = (("old", comparison.old, comparison.old_running), ("new", comparison.new, comparison.new_running))
    legend = " ⟦ ⟧ holds what differs." if comparison.changes else ""
    blocks = [f"{comparison.summary}{legend} {NOTICE}", *comparison.cautions]
    if comparison.order_note:
        blocks.append(comparison.order_note)
    if brief:
        return blocks
    blocks.append(
        fence("\n".join(f"{side}: {one_line(file.filename, 120)} | {text_status(file)}" for side, file, _ in sides))
    )
    if comparison.old_running or comparison.new_running:
        running = [f"{side}: {one_line(' / '.join(lines), 1_500) or '(none)'}" for side, _, lines in sides]
        blocks += ["[header or footer]", fence("\n".join(running))]
    return blocks


def _make_cursor(comparison: Comparison, index: int, offset: int) -> str:
    """Ends with a checksum, because a mistyped cursor or a file that was extracted again would skip changes."""
    files = (f"{each.id}.{each.revision}.{each.pages_pending}" for each in (comparison.old, comparison.new))
    return f"{index}.{offset}.{derive_id('', *files, str(index), str(offset))[-6:]}"


def _parse_cursor(comparison: Comparison, cursor: str) -> tuple[int, int]:
    if not cursor:
        return 0, 0
    match = re.match(r"(\d{1,12})\.(\d{1,12})\.", cursor)
    if not match or cursor != _make_cursor(comparison, int(match[1]), int(match[2])):
        raise InvalidArgument("This cursor is not for these files as they are now. Pass it unchanged, or leave it out.")
    return int(match[1]), int(match[2])
