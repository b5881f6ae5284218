"""The Jinja filters and functions of the console's templates."""

import re
import shlex
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from urllib.parse import urlencode

from markupsafe import Markup

from mcp_server.wording import pluralize
from pipeline.library.document.rendering import can_render
from pipeline.model import Attachment, now, timestamp
from pipeline.search.query.ranking_terms import RankingTerm
from pipeline.search.snippets.highlights import highlighted
from postroom.web.console.document.marks import mark_url
from postroom.web.console.document.passages import passage_html
from postroom.web.console.invoices import formats

STATUS_LABELS = {
    "pending": "Being read",
    "ready": "Ready",
    "no_text": "No text",
    "needs_ocr": "Needs OCR",
    "locked": "Locked",
    "corrupt": "Corrupt",
    "unsupported": "Unsupported",
    "too_large": "Too large",
    "linked": "Only linked",
    "failed": "Failed",
    "ok": "OK",
    "backfilling": "Backfilling",
    "throttled": "Throttled",
    "needs_auth": "Signed out",
    "error": "Error",
}


def url(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def page_url(id: str, page: int | None = None, q: str = "") -> str:
    return url(f"/attachments/{id}/pages/{page}" if page else f"/attachments/{id}", q=q)


def highlight(text: str, wanted: Sequence[RankingTerm]) -> Markup:
    pieces = highlighted(text, wanted)
    return Markup().join(Markup("<mark>%s</mark>") % piece if matches else piece for piece, matches in pieces)


def format_commands(text: object) -> Markup:
    """Renders text between backticks as <code>. Postroom's messages mark commands that way."""
    pieces = enumerate(str(text).split("`"))
    return Markup().join(Markup("<code>%s</code>") % piece if at % 2 else piece for at, piece in pieces)


def format_advice(text: object) -> Markup:
    """Like `format_commands`, but a command with arguments gets a line of its own, without the sentence's full stop."""
    pieces = enumerate(re.split(r"`((?:[^`\s]+=\S+ )?postroom \S+ [^`]+)`[.,]?", str(text)))
    command = Markup('<code class="command">%s</code>')
    return Markup().join(command % piece if at % 2 else format_commands(piece) for at, piece in pieces)


def mailbox_query(name: str) -> str:
    """A query has no way to escape a quotation mark, so a name that holds one is not quoted."""
    return f"mailbox:{name}" if '"' in name or re.fullmatch(r"[\w@.+/:-]+", name) else f'mailbox:"{name}"'


def format_day(moment: datetime) -> Markup:
    return _time_element(moment, f"{moment.day} {moment:%b %Y}")


def format_minute(moment: datetime) -> Markup:
    return _time_element(moment, f"{moment.day} {moment:%b %Y, %H:%M} UTC")


def format_relative_time(moment: datetime) -> Markup:
    ago = (now() - moment).total_seconds()
    for unit, seconds, least in (("day", 86_400, 2), ("hour", 3_600, 2), ("minute", 60, 1)):
        if abs(ago) >= least * seconds:
            span = pluralize(round(abs(ago) / seconds), unit)
            return _time_element(moment, f"{span} ago" if ago > 0 else f"in {span}")
    return _time_element(moment, "just now" if ago >= 0 else "in a moment")


def _time_element(moment: datetime, text: str) -> Markup:
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(timestamp(moment), text)


def extension(found: Attachment) -> str:
    return PurePosixPath(found.filename).suffix[1:5] or "file"


FILTERS: dict[str, Callable[..., object]] = {
    "marked": highlight,
    "passage": passage_html,
    "commands": format_commands,
    "advice": format_advice,
    "mailbox_query": mailbox_query,
    "counted": pluralize,
    "number": "{:,}".format,
    "day": format_day,
    "minute": format_minute,
    "relative": format_relative_time,
    "extension": extension,
    "display_name": lambda sender: sender.rpartition(" <")[0],  # the name is unquoted, so it is not parsed
    "label": STATUS_LABELS.__getitem__,
    "shell": shlex.quote,
    **formats.FILTERS,
}
GLOBALS: dict[str, Callable[..., object]] = {
    "url": url,
    "page_url": page_url,
    "mark_url": mark_url,
    "can_be_drawn": can_render,
}
