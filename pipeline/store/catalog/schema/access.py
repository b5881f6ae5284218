"""Tokens, sign-ins to the console, and the audit trail."""

from sqlalchemy import Column, Table

from pipeline.store.catalog.schema.columns import Json, RowKey, Text, Timestamp, metadata

token = Table(
    "token",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("mailboxes", Json),  # null for all
    Column("scopes", Json, nullable=False),
    Column("created_at", Timestamp, nullable=False),
    Column("expires_at", Timestamp),
    Column("revoked_at", Timestamp),
)

sign_in = Table(
    "sign_in",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),  # link, session, sso, or cookie for a session that only reads
    Column("token_digest", Text),  # null for the operator and for single sign-on
    Column("person", Json),  # the name, mailboxes and scopes that single sign-on gave
    Column("expires_at", Timestamp, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("at", Timestamp, nullable=False),
    Column("caller", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", Json, nullable=False),
)
