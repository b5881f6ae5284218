"""Replaces the operators that the index cannot answer, because their results change later, by lists of ids."""

from dataclasses import replace

import sqlalchemy as sa

from pipeline.model import Caller
from pipeline.search.matching.copies import is_copy_of
from pipeline.search.matching.folders import messages_in_folder
from pipeline.search.matching.invoices import invoice_condition
from pipeline.search.matching.tags import has_tag
from pipeline.search.query.tree import AllOf, AnyOf, Keyword, Node, Not, Range, asks_about_invoice
from pipeline.search.threads import thread_message_ids
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema.invoices import invoice
from pipeline.store.catalog.schema.locations import location
from pipeline.store.catalog.tables.records import visible_to

MAX_VALUES = 50_000  # OpenSearch refuses a clause with more than 65,536 terms


def resolve_in_catalog(db: sa.Connection, caller: Caller, node: Node) -> Node:
    match node:
        case Keyword("thread", (thread_id,)):
            return Keyword("message", tuple(db.scalars(thread_message_ids(thread_id, caller))))
        case Keyword() | Range() if asks_about_invoice(node):
            invoices = sa.select(attachment.c.id).join(invoice).where(visible_to(caller, invoice.c.mailbox))
            ids = tuple(db.scalars(invoices.where(invoice_condition(node, caller))))
            return _any_value("id", ids)
        case Keyword("tag", (tag,)):
            ids = tuple(db.scalars(sa.select(attachment.c.id).where(visible_to(caller), has_tag(tag))))
            return _any_value("id", ids)
        case Keyword("copyof", (id,)):
            ids = tuple(db.scalars(sa.select(attachment.c.id).where(visible_to(caller), is_copy_of(id, caller))))
            return _any_value("id", ids)
        case Keyword("folder", (name,)):
            ids = tuple(db.scalars(messages_in_folder(name).where(visible_to(caller, location.c.mailbox))))
            return _any_value("message", ids)
        case AllOf(parts) | AnyOf(parts):
            return replace(node, parts=tuple(resolve_in_catalog(db, caller, part) for part in parts))
        case Not(part):
            return Not(resolve_in_catalog(db, caller, part))
    return node


def _any_value(name: str, values: tuple[str, ...]) -> AnyOf:
    return AnyOf(tuple(Keyword(name, values[at : at + MAX_VALUES]) for at in range(0, len(values), MAX_VALUES)))
