"""The `reopen` job: unpacks the stored parts of a message again, after an upgrade, a raised limit or a failure."""

from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from pipeline import unpack
from pipeline.jobs.context import JobContext
from pipeline.jobs.erasure.scheduling import SubjectErased
from pipeline.jobs.ingestion.attachment_rows import DESCRIPTIVE_COLUMNS, record_parts, update_descriptions
from pipeline.jobs.ingestion.locked_files import unlock_parts
from pipeline.jobs.ingestion.messages import UnpackedMessage, store_content
from pipeline.jobs.ingestion.stored_parts import load_stored_message, sync_manifest
from pipeline.jobs.queue.claimed_job import Job
from pipeline.model import Origin, Status
from pipeline.store.catalog.outdated import NOT_DOWNLOADED_AS_FAILED, UNPACKED_BY_OLDER_VERSION
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema.passwords import file_password
from pipeline.store.catalog.tables.job_table import Lane
from pipeline.unpack.detect.media_types import ZIP
from pipeline.unpack.parts import Part

# `gap` says why some inner files were skipped. A final status without a `digest` was set by unpacking, not extraction.
NOT_FULLY_UNPACKED = NOT_DOWNLOADED_AS_FAILED | attachment.c.sha256.is_not(None) & (
    attachment.c.gap.is_not(None)
    | (attachment.c.digest.is_(None) & (attachment.c.status != Status.PENDING) & ~attachment.c.decoration)
)
MAY_UNLOCK = (
    (attachment.c.status == Status.LOCKED) & attachment.c.sha256.is_not(None) & sa.select(file_password).exists()
)
WORTH_REOPENING = MAY_UNLOCK | NOT_FULLY_UNPACKED | UNPACKED_BY_OLDER_VERSION


def reopen(context: JobContext, job: Job) -> None:
    with context.catalog.read() as db:
        query = sa.select(*attachment.c["id", "part", "revision", "status"], WORTH_REOPENING.label("incomplete"))
        rows = db.execute(query.where(attachment.c.message_id == job.subject).order_by(attachment.c.key)).all()
        if not rows:
            raise SubjectErased
        stored = load_stored_message(db, job.subject)
    before = stored.parts
    found: dict[str, Part] = {}
    internal: dict[str, Part] = {}
    with context.spool.folder() as spool:
        for row in rows:
            if row.status != Status.READY and _is_internal_file(before[row.part], before, found):
                internal[row.part] = replace(before[row.part], decoration=True)
            elif row.incomplete and row.part not in found:
                opened = _unpack_again(context, replace(before[row.part], unlocked=False), spool)
                opened = unlock_parts(context, stored.message.envelope, opened, spool)
                found |= {part.path: part for part in opened if _may_replace(part, before.get(part.path))}
        found |= {
            row.part: _keeping_text(found[row.part], before[row.part])
            for row in rows
            if row.status == Status.READY and row.part in found
        }
        changed = {path: part for path, part in found.items() if _outcome(part) != _outcome(before.get(path))}
        changed |= internal
        described = {
            path: part
            for path in found.keys() - changed.keys()
            if (part := _described_as(before[path], found[path])) != before[path]
        }
        if changed or described:
            job.check()
            parts = before | described | changed
            store_content(context, [UnpackedMessage(stored.message, list(parts.values()), stored.ingested_at)])
    with job.writing() as db:
        again = replace(stored.message, origin=Origin.REPROCESS)
        revisions = {row.id: row.revision for row in rows}
        record_parts(db, [(again, part) for part in changed.values()], Lane.BACKFILL_TEXT, revisions)
        update_descriptions(db, job.subject, described.values())
    if any(part.url for part in before.values()):  # a link may have been fetched meanwhile
        sync_manifest(context, job.subject)
    with job.writing() as db:
        job.finish(db)


def _unpack_again(context: JobContext, part: Part, spool: Path) -> tuple[Part, ...]:
    if part.sha256 is None:  # see NOT_DOWNLOADED_AS_FAILED
        return (replace(part, status=Status.LINKED),)
    return unpack.reopen(replace(part, file=context.store.blob_file(part.sha256, spool)), spool, context.sandbox)


def _is_internal_file(part: Part, before: dict[str, Part], found: dict[str, Part]) -> bool:
    """True for a member of a zip that is now read as one document, such as a Numbers file.

    The member keeps its id and bytes, but must not be reported as a file that could not be read.
    """
    if part.decoration or part.path in found or part.parent is None or part.parent not in found:
        return False
    document = found[part.parent]
    was_zip = before[part.parent].media_type == ZIP != document.media_type
    return was_zip and document.status == Status.PENDING and document.reason is None


def _may_replace(new: Part, old: Part | None) -> bool:
    """Stored bytes are never given up, and a bare link never replaces a known link, which may have been fetched."""
    if old and old.unlocked and not new.unlocked:  # its password was removed
        return False
    if old is None or new.sha256 is not None:
        return True
    return old.sha256 is None and (new.status != Status.LINKED or old.status == Status.FAILED)


def _keeping_text(new: Part, ready: Part) -> Part:
    """A file that has text keeps it if it can no longer be unpacked. After a failure it also stays outdated."""
    if new.status == Status.FAILED:
        return ready
    return _described_as(ready, new) if new.status == Status.TOO_LARGE else new


def _described_as(old: Part, new: Part) -> Part:
    return replace(old, **{name: getattr(new, name) for name in DESCRIPTIVE_COLUMNS})


def _outcome(part: Part | None) -> tuple[object, ...] | None:
    return (part.sha256, part.media_type, part.status, part.reason, part.unlocked) if part else None
