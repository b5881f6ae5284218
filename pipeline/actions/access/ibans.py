"""Accepts a supplier's new IBAN, which ends the `iban_changed` warning. No agent can do this."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pipeline.actions.access.administration import administering
from pipeline.actions.guard import Guard
from pipeline.errors import InvalidArgument, NotFound
from pipeline.library.lookup import find_attachment_row
from pipeline.model import OPERATOR, Caller, now
from pipeline.store.catalog.database import Catalog, upsert
from pipeline.store.catalog.invoices.keys import compact
from pipeline.store.catalog.schema.invoices import accepted_iban, invoice
from pipeline.store.catalog.tables.audit import record_audit


@dataclass(frozen=True)
class AcceptedIban:
    attachment_id: str
    iban: str
    supplier: str
    accepted_at: datetime


class AcceptedIbans:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def accept(self, id: str) -> AcceptedIban:
        """Accepts the IBAN on this invoice for all invoices of its supplier."""
        with self._catalog.write() as db:
            accepted = _store_acceptance(db, id)
            record_audit(db, OPERATOR, "iban.accept", id, iban=accepted.iban, supplier=accepted.supplier)
        return accepted

    def accept_shown(self, guard: Guard, caller: Caller, id: str, shown_iban: str) -> AcceptedIban:
        """Accepts for the console. The invoice may have been read again since its IBAN was shown to the caller."""
        with administering(guard, caller, "iban.accept", id) as record, self._catalog.write() as db:
            accepted = _store_acceptance(db, id)
            if accepted.iban != compact(shown_iban):  # the error rolls the acceptance back
                raise InvalidArgument("This invoice has another IBAN than the one that you confirmed. Open it again.")
            record(db, {"iban": accepted.iban, "supplier": accepted.supplier})
        return accepted

    def records(self) -> list[AcceptedIban]:
        query = sa.select(*accepted_iban.c["attachment_id", "iban", "supplier", "accepted_at"])
        with self._catalog.read() as db:
            return [AcceptedIban(*row) for row in db.execute(query.order_by(accepted_iban.c.accepted_at))]

    def revoke(self, iban: str) -> None:
        """Takes back every acceptance of this IBAN."""
        delete = accepted_iban.delete().where(accepted_iban.c.iban == compact(iban)).returning(accepted_iban)
        with self._catalog.write() as db:
            if not (rows := db.execute(delete).all()):
                raise NotFound("This IBAN was not accepted. `postroom iban list` shows those that were.")
            for row in rows:
                record_audit(db, OPERATOR, "iban.revoke", row.attachment_id, iban=row.iban, supplier=row.supplier)


def _store_acceptance(db: sa.Connection, id: str) -> AcceptedIban:
    find_attachment_row(db, OPERATOR, id)
    row = db.execute(sa.select(invoice).where(invoice.c.attachment_id == id)).first()
    if row is None:
        raise InvalidArgument(f"{id} is no invoice. `postroom invoices is:warned` lists those with a warning.")
    if not row.iban or not (key := row.supplier_key or row.vat_key):
        raise InvalidArgument(f"No IBAN or no supplier was read from {id}, so there is nothing to accept.")
    accepted = AcceptedIban(id, row.iban, row.supplier or row.vat_key, now())
    values = vars(accepted) | {"supplier_key": key}
    insert = upsert(db, accepted_iban).values(values)
    db.execute(insert.on_conflict_do_update(index_elements=["attachment_id"], set_=values))
    return accepted
