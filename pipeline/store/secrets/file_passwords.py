"""Finds the stored passwords that may be tried on a file."""

import logging
from collections.abc import Collection

import sqlalchemy as sa

from pipeline.errors import NeedsAuth
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import attachment, message
from pipeline.store.catalog.schema.passwords import file_password
from pipeline.store.secrets.vault import Vault

log = logging.getLogger(__name__)

_ALL = sa.select(file_password).order_by(file_password.c.name)


def applies_to(named: Collection[str], sender: str | None) -> bool:
    """`named` has a password's addresses and domains. Without any, it also applies to files that have no sender."""
    from pipeline.addresses import is_listed

    return not named or (sender is not None and is_listed(sender, named))


class FilePasswords:
    def __init__(self, catalog: Catalog, vault: Vault) -> None:
        self._catalog = catalog
        self._vault = vault

    def for_senders(self, *senders: str | None) -> list[str]:
        with self._catalog.read() as db:
            rows = db.execute(_ALL).all()
        found = []
        for row in rows:
            if any(applies_to(row.senders, sender) for sender in senders):
                try:
                    found.append(self._vault.unseal(row.sealed)["password"])
                except NeedsAuth:
                    log.warning("The secret key does not open the password %s. Remove it and add it again.", row.name)
        return found

    def for_blob(self, key: int) -> list[str]:
        senders = sa.select(message.c.sender_address).join(attachment).where(attachment.c.blob_key == key).distinct()
        with self._catalog.read() as db:
            found = db.scalars(senders).all()
        return self.for_senders(*found)
