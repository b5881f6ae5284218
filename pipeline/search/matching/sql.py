"""Translates a query tree without words into an SQL condition on the attachment table. No condition is ever NULL."""

from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from pipeline.model import BODY_PATHS, Caller
from pipeline.search.matching.copies import is_copy_of
from pipeline.search.matching.folders import messages_in_folder
from pipeline.search.matching.invoices import invoice_condition
from pipeline.search.matching.tags import has_tag
from pipeline.search.query.tree import AllOf, AnyOf, Keyword, Node, Not, Range, asks_about_invoice
from pipeline.search.threads import thread_message_ids
from pipeline.store.catalog.schema import attachment, message

Condition = sa.ColumnElement[bool]

# Each has each parsed address between line breaks.
_SENDER, _RECIPIENTS = "\n" + message.c.sender_address + "\n", message.c.recipient_addresses
_FORWARDED = "\n" + sa.func.coalesce(attachment.c.forwarded_address, "") + "\n"


def _of_message(condition: Condition) -> Condition:
    return sa.exists().where(message.c.id == attachment.c.message_id, condition).correlate(attachment)


def has_address(lines: sa.ColumnElement[str], address: str) -> Condition:
    return lines.contains(f"\n{address}" if address.endswith("@") else f"\n{address}\n", autoescape=True)


def has_domain(lines: sa.ColumnElement[str], domain: str) -> Condition:
    return sa.or_(*(lines.contains(f"{start}{domain}\n", autoescape=True) for start in "@."))


# `pipeline/search/index/documents.py` gives the index the same keywords.
_KEYWORDS: dict[str, Callable[[str], Condition]] = {
    "from_address": lambda value: _of_message(has_address(_SENDER, value)),
    "from_domain": lambda value: _of_message(has_domain(_SENDER, value)),
    "to_address": lambda value: _of_message(has_address(_RECIPIENTS, value)),
    "to_domain": lambda value: _of_message(has_domain(_RECIPIENTS, value)),
    "forwarded_address": partial(has_address, _FORWARDED),
    "forwarded_domain": partial(has_domain, _FORWARDED),
    "media_type": lambda value: attachment.c.media_type == value,
    "media_family": lambda value: attachment.c.media_type.startswith(f"{value}/"),
    "extension": lambda value: sa.func.lower(attachment.c.filename).endswith(f".{value}", autoescape=True),
    "mailbox": lambda value: sa.func.lower(attachment.c.mailbox) == value,
    "tag": has_tag,
    "folder": lambda value: attachment.c.message_id.in_(messages_in_folder(value)),
    "status": lambda value: attachment.c.status == value,
    "auth": lambda value: _of_message(message.c.sender_auth == value),
    "direction": lambda value: _of_message(message.c.direction == value),
}


def to_sql(node: Node, caller: Caller) -> Condition:
    """`caller` only limits threads, copies and invoice checks. The result does not check access; add `visible_to`."""
    match node:
        case AllOf(parts):
            return sa.and_(sa.true(), *(to_sql(part, caller) for part in parts))
        case AnyOf(parts, 1):
            return sa.or_(sa.false(), *(to_sql(part, caller) for part in parts))
        case Not(part):
            return ~to_sql(part, caller)
        case Keyword("thread", (thread_id,)):
            return attachment.c.message_id.in_(thread_message_ids(thread_id, caller))
        case Keyword() | Range() if asks_about_invoice(node):
            return invoice_condition(node, caller)
        case Keyword("is", ("body",)):
            return attachment.c.part.in_(BODY_PATHS)
        case Keyword("is", ("decoration",)):
            return attachment.c.decoration
        case Keyword("copyof", (id,)):
            return is_copy_of(id, caller)
        case Keyword(name, values):
            return sa.or_(sa.false(), *map(_KEYWORDS[name], values))
        case Range(name, at_least, below):
            number = sa.type_coerce(attachment.c[name], sa.BigInteger)
            lower = sa.true() if at_least is None else number >= at_least
            return lower if below is None else lower & (number < below)
    raise TypeError(f"The catalog cannot evaluate {type(node).__name__}.")
