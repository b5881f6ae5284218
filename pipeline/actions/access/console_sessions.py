"""Console sign-in. Each sign-in link and session cookie is a random secret, of which only the hash is stored."""

import hmac
import secrets
from dataclasses import dataclass, field
from datetime import timedelta

import sqlalchemy as sa

from pipeline.actions.access.tokens import active_caller
from pipeline.errors import Forbidden
from pipeline.model import OPERATOR, Caller, Scope, now
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.schema import sign_in
from pipeline.store.catalog.tables.audit import record_audit
from pipeline.store.secrets.vault import hash_secret

LINK_LIFETIME = timedelta(hours=1)
COOKIE_LIFETIME = timedelta(days=7)

# Earlier versions stored sessions of the kind `cookie`, with the promise that they only read. These still only read.
_SESSION_KINDS = ("session", "cookie")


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
            return _issue_secret(db, "link", None, LINK_LIFETIME)

    def with_code(self, code: str) -> str:
        """Invalidates the code and returns a session cookie."""
        with self._catalog.write() as db:
            if not db.execute(sign_in.delete().where(_is_valid(code, "link"))).rowcount:
                raise Forbidden("This link has been used or has expired. For a new one, run `postroom console`.")
            return _start_session(db, OPERATOR, None)

    def with_token(self, token: str) -> str:
        with self._catalog.read() as db:
            caller = active_caller(db, hash_secret(token))
        if caller is None:
            raise Forbidden("This token is unknown, expired or revoked.")
        if not caller.has_scope(Scope.READ):
            raise Forbidden("This token lacks the read scope.")
        with self._catalog.write() as db:
            return _start_session(db, caller, hash_secret(token))

    def session(self, cookie: str) -> Session | None:
        """The token is looked up on every call, so the session ends when its token expires or is revoked."""
        with self._catalog.read() as db:
            row = db.execute(sa.select(sign_in).where(_is_valid(cookie, *_SESSION_KINDS))).first()
            if row is None:
                return None
            caller = active_caller(db, row.token_digest) if row.token_digest else OPERATOR
        return Session(caller, row.kind == "session", cookie) if caller else None

    def sign_out(self, cookie: str) -> None:
        with self._catalog.write() as db:
            db.execute(sign_in.delete().where(_is_valid(cookie, *_SESSION_KINDS)))


def _is_valid(secret: str, *kinds: str) -> sa.ColumnElement[bool]:
    return sa.and_(sign_in.c.digest == hash_secret(secret), sign_in.c.kind.in_(kinds), sign_in.c.expires_at > now())


def _start_session(db: sa.Connection, caller: Caller, token_digest: str | None) -> str:
    record_audit(db, caller, "sign_in", "console")
    return _issue_secret(db, "session", token_digest, COOKIE_LIFETIME)


def _issue_secret(db: sa.Connection, kind: str, token_digest: str | None, lifetime: timedelta) -> str:
    db.execute(sign_in.delete().where(sign_in.c.expires_at <= now()))
    secret = secrets.token_urlsafe(32)
    row = {"digest": hash_secret(secret), "kind": kind, "token_digest": token_digest, "expires_at": now() + lifetime}
    db.execute(sign_in.insert(), row)
    return secret
