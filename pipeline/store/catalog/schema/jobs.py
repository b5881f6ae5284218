"""The job queue, the notifications that make jobs due, and the workers."""

from sqlalchemy import Boolean, Column, Index, Integer, Table, text

from pipeline.store.catalog.schema.columns import Json, RowKey, Text, Timestamp, metadata

_PUBLISHED = text("published_at IS NOT NULL")

job = Table(
    "job",
    metadata,
    Column("id", Text, primary_key=True),  # kind and subject, so that the same work is never queued twice
    Column("kind", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("mailbox", Text),  # set if the job calls that mailbox's provider
    Column("payload", Json, nullable=False),
    Column("state", Text, nullable=False),
    Column("due", Timestamp, nullable=False),
    Column("woken", Boolean, nullable=False),  # true if the job was requested again since its last claim
    Column("attempts", Integer, nullable=False),
    Column("delays", Integer, nullable=False),  # consecutive outages, for the backoff
    Column("lease", Text),
    Column("lease_until", Timestamp),
    Column("worker", Text),
    Column("error", Text),
    Column("published_at", Timestamp),  # when a waiting job was sent to the broker; null if it has not been
    Column("woken_before_claim", Boolean),  # the value that the latest claim found in `woken`
    Column("claimed_at", Timestamp),  # when the job was last claimed
    Index("job_by_due", "state", "lane", "due"),
    Index("job_by_mailbox", "mailbox", "kind", "state"),
    Index("job_by_publication", "published_at", sqlite_where=_PUBLISHED),
)

# A provider's notifications that have not yet made their mailbox's sync job due. An insert here waits for no lock.
notification = Table(
    "notification",
    metadata,
    Column("key", RowKey, primary_key=True),
    Column("mailbox", Text, nullable=False),
    Column("renew", Boolean, nullable=False),  # true if the provider dropped or challenged the subscription
)

# The worker processes, each of which updates its row every few seconds.
worker = Table(
    "worker",
    metadata,
    Column("name", Text, primary_key=True),  # the host's name and the process id
    Column("lanes", Json, nullable=False),  # for each lane that it consumes, the seconds since its last claim
    Column("seen_at", Timestamp, nullable=False),
)
