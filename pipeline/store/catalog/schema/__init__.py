"""The catalog's tables of mail and its events; the other tables are in this package's modules.

A change to any table needs a migration, and a test checks that the two match.

The migrations give each partial index the same condition on PostgreSQL. It is not repeated here, because
`postgresql_where` would make every command import that dialect.
"""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, false, text

from pipeline.store.catalog.schema import (  # noqa: F401
    embeddings,
    invoices,
    journal,
    locations,
    passwords,
    rules,
    sending,
    tags,
    uploads,
)
from pipeline.store.catalog.schema.access import audit as audit
from pipeline.store.catalog.schema.access import sign_in as sign_in
from pipeline.store.catalog.schema.access import token as token
from pipeline.store.catalog.schema.columns import Json, RowKey, Text, Timestamp, metadata
from pipeline.store.catalog.schema.jobs import job as job
from pipeline.store.catalog.schema.jobs import notification as notification
from pipeline.store.catalog.schema.jobs import worker as worker

# A page's key is `blob.key * PAGES_PER_BLOB + number`, so a blob's pages are one range of keys.
PAGES_PER_BLOB = 2**20

mailbox = Table(
    "mailbox",
    metadata,
    Column("name", Text, primary_key=True),
    Column("provider", Text),  # null for a mailbox that only holds imported files
    Column("credentials", Text),  # encrypted; null once it is disconnected
    Column("grant_id", Text),  # changes with each `connect`, so that workers drop their old sessions
    Column("since", Timestamp),
    Column("folders", Json),
    Column("bodies", Boolean, nullable=False, server_default=false()),  # true to keep mail without attachments
    Column("connected_at", Timestamp),  # the first `connect`; mail received after it is live
    Column("cursor", Json),
    Column("subscription_id", Text, index=True),
    Column("subscription", Json),
    Column("subscription_problem", Text),
    Column("listener_problem", Text),
    Column("state", Text, nullable=False),
    Column("problem", Text),
    Column("paused_until", Timestamp, index=True),  # no job calls the provider before then
    Column("last_sync", Timestamp),
    Column("backfill_paused_until", Timestamp, index=True),  # set when the backfill has used its share of the quota
    Column("backfill_listed", Integer),  # how many messages the latest backfill has listed
    Column("backfill_reached", Timestamp),  # the date of the oldest message that it has fetched
    Column("gaps_since", Timestamp),  # mail ingested before then has no `thread_gap` rows; null if all of it has
)

# How much of a mailbox's provider quota recent jobs have used.
spending = Table(
    "spending",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("mailbox", Text, nullable=False),
    Column("at", Timestamp, nullable=False),
    Column("units", Integer, nullable=False),
    Index("spending_by_time", "mailbox", "at", "units"),
)

# The id of every ingested message.
seen = Table("seen", metadata, Column("message_id", Text, primary_key=True), sqlite_with_rowid=False)

message = Table(
    "message",
    metadata,
    Column("id", Text, primary_key=True),
    Column("mailbox", Text, ForeignKey("mailbox.name"), nullable=False),
    Column("source", Text, nullable=False),
    Column("thread_id", Text, nullable=False, index=True),
    Column("sender", Text),
    Column("sender_address", Text),
    Column("to", Json, nullable=False),
    Column("recipient_addresses", Text, nullable=False),  # one per line, so that LIKE can match them
    Column("subject", Text),
    Column("date", Timestamp),
    Column("internet_id", Text),
    Column("references", Json, nullable=False),
    Column("received_at", Timestamp, nullable=False),
    Column("origin", Text, nullable=False),
    Column("direction", Text, nullable=False),
    Column("sender_auth", Text, nullable=False),
    Column("ingested_at", Timestamp, nullable=False),
    Column("note", Text, nullable=False),  # the cover note: the message's body as plain text
)

# A message without attachments, reduced to what places it in a thread. It has no row in `message`.
thread_gap = Table(
    "thread_gap",
    metadata,
    Column("id", Text, primary_key=True),  # the message's id
    Column("mailbox", Text, ForeignKey("mailbox.name"), nullable=False),
    Column("thread_id", Text, nullable=False, index=True),
    Column("internet_key", Text),  # the thread id that derives from its Message-ID
    Column("sender", Text),
    Column("sender_address", Text, index=True),
    Column("date", Timestamp),
    Column("received_at", Timestamp, nullable=False),
    Column("origin", Text, nullable=False),
    Column("direction", Text, nullable=False),
    Column("ingested_at", Timestamp, nullable=False),
)

# Links a message's thread id to the thread ids derived from its own Message-ID and from each of its References.
# Queries follow these links to join threads whose References headers were truncated.
thread_link = Table(
    "thread_link",
    metadata,
    Column("message_id", Text, primary_key=True),  # of a `message` or a `thread_gap`
    Column("other_id", Text, primary_key=True),
    Column("thread_id", Text, nullable=False),
    Column("mailbox", Text, nullable=False),
    Index("thread_link_by_thread", "thread_id", "other_id", "mailbox"),
    Index("thread_link_by_other", "other_id", "thread_id", "mailbox"),
)

TEXT_NOT_EMBEDDED = text(
    "status = 'ready' AND pages > 0 AND (embedded_digest IS NULL OR embedded_digest != coalesce(digest, ''))"
)

# One row per SHA-256, media type and charset. Text has several if senders label the same bytes differently.
# A locked file has a second row once it is unlocked, so that a copy from another sender stays locked.
blob = Table(
    "blob",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("sha256", Text, nullable=False, index=True),
    Column("size", BigInteger, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("charset", Text),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("pages", Integer),
    Column("pages_pending", Integer, nullable=False),
    Column("truncated", Boolean, nullable=False),
    Column("reader_version", Text),  # null until the text has been extracted
    Column("digest", Text),  # a hash of the extraction result, to detect whether reprocessing changed it
    Column("embedded_digest", Text),  # a copy of `embedding.digest`, so that the index below can compare the two
    Column("unlocked", Boolean, nullable=False, server_default=false()),  # true if its text is read with a password
    Column("invoice", Json),  # the record of its InvoiceFields; null for any other document
    Column("invoice_version", Integer, nullable=False, server_default="0"),
    Index("blob_text_not_embedded", "key", sqlite_where=TEXT_NOT_EMBEDDED),
)

PARTLY_READ = text("status = 'ready' AND (truncated OR reason IS NOT NULL)")

attachment = Table(
    "attachment",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("message_id", Text, ForeignKey("message.id"), nullable=False, index=True),
    Column("part", Text, nullable=False),
    Column("parent_id", Text),
    Column("blob_key", BigInteger, ForeignKey("blob.key")),
    # These two are copied from the message, so that permission checks and sorting need no join.
    Column("mailbox", Text, nullable=False),
    Column("received_at", Timestamp, nullable=False),
    Column("filename", Text, nullable=False),
    Column("original_filename", Text),
    Column("media_type", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Text),
    Column("inline", Boolean, nullable=False),
    Column("decoration", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("pages", Integer),
    Column("pages_pending", Integer, nullable=False),
    Column("truncated", Boolean, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("origin", Text, nullable=False),  # what caused this revision
    Column("url", Text),
    Column("gap", Text),  # why some files inside it were not unpacked
    Column("digest", Text),  # the blob's digest when its outcome was copied here; null if unpacking set the status
    Column("folder", Text),  # inside the archive that holds it
    Column("forwarded_from", Text),  # the From header of the attached mail that holds it; never authenticated
    Column("forwarded_address", Text),  # the address in that header: parsed, in lower case
    Column("unpack_version", Integer, nullable=False, server_default="0"),
    Index("attachment_by_blob", "blob_key"),
    Index("attachment_by_time", "received_at", "id", "mailbox", "decoration"),  # covers a search's count query
    Index("attachment_by_status", "mailbox", "status"),
    Index("attachment_partly_read", "mailbox", sqlite_where=PARTLY_READ),
)

page = Table(
    "page",
    metadata,
    Column("key", RowKey, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("title", Text),
    Column("ocr", Boolean, nullable=False),
    Column("text", Text, nullable=False),
)

# The ids of erased attachments.
tombstone = Table(
    "tombstone",
    metadata,
    Column("attachment_id", Text, primary_key=True),
    Column("message_id", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Index("tombstone_by_stage", "stage", "message_id"),
)

# Blobs that the blob collector must check. A row stays after the blob's row is deleted, until its objects are too.
garbage = Table(
    "garbage",
    metadata,
    Column("blob_id", Text, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("listed_at", Timestamp),  # changes if the blob is listed again, so that it is checked again
)

# A blob collector's claim on bytes that it may be deleting from the store. An ingest of those bytes waits.
deletion = Table(
    "deletion",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("collector", Text, primary_key=True),  # random, so that a collector releases only its own claims
    Column("expires_at", Timestamp, nullable=False),
)

# Stored bytes that a message being ingested needs, and that none of its attachment rows refers to yet.
pin = Table(
    "pin",
    metadata,
    Column("message_id", Text, primary_key=True),
    Column("sha256", Text, primary_key=True),
    Column("at", Timestamp, nullable=False),
    sqlite_with_rowid=False,
)

event = Table(
    "event",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("type", Text, nullable=False),
    Column("attachment_id", Text, nullable=False, index=True),
    Column("mailbox", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("outcome", Json, nullable=False),  # the fields of the record that a later revision may change
    Column("at", Timestamp, nullable=False),
    Column("position", BigInteger),  # the position in the feed; null until `assign_positions` sets it
    Index("event_by_position", "position", unique=True),
)

# The changes to what is searchable, which every search index follows.
index_log = Table(
    "index_log",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("attachment_id", Text, nullable=False),
    Column("erased", Boolean, nullable=False),  # true if the attachment's earlier words must leave the disk
    Column("at", Timestamp, nullable=False),
    Column("position", BigInteger),  # in commit order; on PostgreSQL, null until `assign_positions` sets it
    Index("index_log_by_position", "position", unique=True),
    Index("index_log_by_attachment", "attachment_id", "position"),
    Index("index_log_by_erasure", "erased", "position"),
)

# This table has one row, which is created when the feed is first read.
feed = Table(
    "feed",
    metadata,
    Column("id", Text, primary_key=True),  # random, to tell this database's cursors from another's
    Column("position", BigInteger, nullable=False),  # the last position that was assigned
)
