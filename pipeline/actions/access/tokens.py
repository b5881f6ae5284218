"""Bearer tokens. Only a hash is stored; a token is random enough that a fast hash is safe."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pipeline.actions.access.administration import administering
from pipeline.actions.guard import Guard
from pipeline.errors import InvalidArgument, NotFound
from pipeline.model import Caller, Scope, now
from pipeline.store.catalog.database import Catalog, advisory_lock
from pipeline.store.catalog.schema import token
from pipeline.store.catalog.tables.mailboxes import parse_mailbox_name
from pipeline.store.secrets.vault import hash_secret

TOKEN_PREFIX = "prt_"

TokenState = Literal["active", "expired", "revoked"]


@dataclass(frozen=True)
class TokenRecord:
    name: str
    state: TokenState
    mailboxes: list[str] | None
    scopes: list[str]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class Tokens:
    def __init__(self, catalog: Catalog, guard: Guard) -> None:
        self._catalog = catalog
        self._guard = guard

    def create(
        self,
        name: str,
        mailboxes: frozenset[str] | None,
        scopes: frozenset[Scope],
        expires_at: datetime | None = None,
        *,
        caller: Caller | None = None,
    ) -> str:
        """`caller` is None for the command line."""
        if not (name.strip() and name.isprintable()):
            raise InvalidArgument("Give the token a name that says who uses it, such as billing-agent.")
        if expires_at and expires_at <= now():
            raise InvalidArgument(f"{expires_at:%Y-%m-%d %H:%M} UTC has passed. Give an expiry in the future.")
        secret = f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}"
        grant = {
            "mailboxes": None if mailboxes is None else sorted(map(parse_mailbox_name, mailboxes)),
            "scopes": sorted(scopes),
        }
        with administering(self._guard, caller, "token.create", name) as record, self._catalog.write() as db:
            advisory_lock(db, "tokens")
            if db.scalar(sa.select(token.c.name).where(token.c.name == name)):
                raise InvalidArgument(f"A token named {name!r} exists or was revoked. Choose another name.")
            times = {"created_at": now(), "expires_at": expires_at}
            db.execute(token.insert(), {"name": name, "digest": hash_secret(secret), **times, **grant})
            record(db, grant | {"expires_at": expires_at and expires_at.isoformat()})
        return secret

    def records(self) -> list[TokenRecord]:
        with self._catalog.read() as db:
            return [
                TokenRecord(
                    row.name, _state(row), row.mailboxes, row.scopes, row.created_at, row.expires_at, row.revoked_at
                )
                for row in db.execute(sa.select(token).order_by(token.c.created_at))
            ]

    def revoke(self, name: str, *, caller: Caller | None = None) -> None:
        """The row is kept, so that a name in the audit trail always means the same token."""
        named = token.c.name == name
        with administering(self._guard, caller, "token.revoke", name) as record, self._catalog.write() as db:
            if not (name.isprintable() and db.scalar(sa.select(token.c.name).where(named))):
                raise NotFound("No token has that name. `postroom token list` shows the names.")
            if db.execute(token.update().where(named, token.c.revoked_at.is_(None)), {"revoked_at": now()}).rowcount:
                record(db, {})

    def caller(self, secret: str) -> Caller | None:
        """The result is never cached, so a revocation applies on every replica from the next request on."""
        with self._catalog.read() as db:
            return active_caller(db, hash_secret(secret))


def active_caller(db: sa.Connection, token_digest: str) -> Caller | None:
    row = db.execute(sa.select(token).where(token.c.digest == token_digest)).first()
    if row is None or _state(row) != "active":
        return None
    mailboxes = None if row.mailboxes is None else frozenset(row.mailboxes)
    return Caller(f"token:{row.name}", mailboxes, frozenset(map(Scope, row.scopes)))


def _state(row: sa.Row[Any]) -> TokenState:
    if row.revoked_at:
        return "revoked"
    return "expired" if row.expires_at and row.expires_at <= now() else "active"
