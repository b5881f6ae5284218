"""Console sign-in. Each sign-in link and session cookie is a random secret, of which only the hash is stored."""

import hmac
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from pipeline.actions.access.tokens import active_caller
from pipeline.errors import Forbidden
from pipeline.model import OPERATOR, Caller, Scope, now
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import sign_in, token
from pipeline.store.catalog.tables.audit import record_audit
from pipeline.store.secrets.vault import hash_secret

LINK_LIFETIME = timedelta(hours=1)
SESSION_LIFETIME = timedelta(days=7)
SINGLE_SIGN_ON_LIFETIME = timedelta(hours=8)  # short, because the issuer cannot end the session
# An ended session's row and cookie are kept for this long, so that the sign-in page can say why it ended.
REMEMBERED_FOR = timedelta(days=30)

# Earlier versions stored sessions of the kind `cookie`, with the promise that they only read. These still only read.
_SESSION_KINDS = ("session", "sso", "cookie")


@dataclass(frozen=True)
class Session:
    caller: Caller
    may_write: bool
    cookie: str = field(repr=False)

    @property
    def csrf_token(self) -> str:
        return hmac.new(self.cookie.encode(), b"csrf", "sha256").hexdigest()


class ConsoleSessions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def new_code(self) -> str:
        """Returns the code for a single-use link that signs a browser in as the operator."""
        with self._catalog.write() as db:
            return _issue_secret(db, "link", LINK_LIFETIME)

    def with_code(self, code: str) -> str:
        """Invalidates the code and returns a session cookie."""
        is_valid = (sign_in.c.digest == hash_secret(code), sign_in.c.kind == "link", sign_in.c.expires_at > now())
        with self._catalog.write() as db:
            if not db.execute(sign_in.delete().where(*is_valid)).rowcount:
                raise Forbidden("This link has been used or has expired. For a new one, run `postroom console`.")
            return _start_session(db, OPERATOR, "session", SESSION_LIFETIME)

    def with_token(self, secret: str) -> str:
        with self._catalog.read() as db:
            caller = active_caller(db, hash_secret(secret))
        if caller is None:
            raise Forbidden("This token is unknown, expired or revoked.")
        if not caller.has_scope(Scope.READ):
            raise Forbidden("This token lacks the read scope.")
        with self._catalog.write() as db:
            return _start_session(db, caller, "session", SESSION_LIFETIME, token_digest=hash_secret(secret))

    def with_single_sign_on(self, caller: Caller) -> str:
        """Starts a session for a person whom the OpenID Connect issuer has identified."""
        if not caller.has_scope(Scope.READ):
            raise Forbidden("Your identity provider did not grant the read scope.")
        person = {"name": caller.name, "mailboxes": sorted(caller.mailboxes or ()), "scopes": sorted(caller.scopes)}
        with self._catalog.write() as db:
            return _start_session(db, caller, "sso", SINGLE_SIGN_ON_LIFETIME, person=person)

    def session(self, cookie: str) -> Session | None:
        """The token is looked up on every call, so the session ends when its token expires or is revoked."""
        with self._catalog.read() as db:
            row = db.execute(sa.select(sign_in).where(_is_session(cookie), sign_in.c.expires_at > now())).first()
            caller = _caller(db, row) if row else None
        return Session(caller, row.kind != "cookie", cookie) if row and caller else None

    def why_ended(self, cookie: str) -> str | None:
        """Takes a cookie that has no valid session. Returns None if this installation does not know it."""
        with self._catalog.read() as db:
            row = db.execute(sa.select(sign_in).where(_is_session(cookie))).first()
            if row is None:
                return None
            if row.token_digest and active_caller(db, row.token_digest) is None:
                revoked = db.scalar(sa.select(token.c.revoked_at).where(token.c.digest == row.token_digest))
                return f"Your session has ended, because its token {'was revoked' if revoked else 'has expired'}."
        hours = SINGLE_SIGN_ON_LIFETIME // timedelta(hours=1)
        lifetime = f"{hours} hours" if row.kind == "sso" else f"{SESSION_LIFETIME.days} days"
        return f"Your session has ended, because it expired after {lifetime}."

    def sign_out(self, cookie: str) -> bool:
        """Returns whether the cookie belonged to this installation."""
        with self._catalog.write() as db:
            return bool(db.execute(sign_in.delete().where(_is_session(cookie))).rowcount)


def _is_session(cookie: str) -> sa.ColumnElement[bool]:
    return sa.and_(sign_in.c.digest == hash_secret(cookie), sign_in.c.kind.in_(_SESSION_KINDS))


def _caller(db: sa.Connection, row: sa.Row[Any]) -> Caller | None:
    if row.kind == "sso":
        person = row.person
        return Caller(person["name"], frozenset(person["mailboxes"]), frozenset(map(Scope, person["scopes"])))
    return active_caller(db, row.token_digest) if row.token_digest else OPERATOR


def _start_session(db: sa.Connection, caller: Caller, kind: str, lifetime: timedelta, **columns: object) -> str:
    record_audit(db, caller, "sign_in", "console")
    return _issue_secret(db, kind, lifetime, **columns)


def _issue_secret(db: sa.Connection, kind: str, lifetime: timedelta, **columns: object) -> str:
    db.execute(sign_in.delete().where(sign_in.c.expires_at <= now() - REMEMBERED_FOR))
    secret = secrets.token_urlsafe(32)
    db.execute(
        sign_in.insert(), {"digest": hash_secret(secret), "kind": kind, "expires_at": now() + lifetime, **columns}
    )
    return secret
