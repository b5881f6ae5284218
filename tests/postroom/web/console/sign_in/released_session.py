"""A console session as it was stored while the console could only read."""

import hashlib
import secrets
from datetime import timedelta

from pipeline.model import now
from pipeline.store.catalog.schema import sign_in


def released_session(site):
    """Returns a client that holds such a session of the operator."""
    cookie = secrets.token_urlsafe(32)
    row = {"digest": hashlib.sha256(cookie.encode()).hexdigest(), "kind": "cookie"}
    with site.postroom.program.catalog.write() as db:
        db.execute(sign_in.insert(), row | {"expires_at": now() + timedelta(days=7)})
    client = site.stranger()
    client.cookies.set("postroom", cookie, "127.0.0.1")
    return client
