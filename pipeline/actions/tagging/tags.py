"""Adds tags to attachments and removes them. This raises no event and changes nothing at a mail provider."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from pipeline.actions.guard import Guard, WriteRequest
from pipeline.errors import InvalidArgument, NotFound, Unavailable
from pipeline.jobs.restore.tag_copies import save_tags
from pipeline.library.search.listing import load_existing
from pipeline.model import Caller, Scope
from pipeline.settings import Settings
from pipeline.store.catalog.database import Catalog, upsert, where_in
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.schema import attachment
from pipeline.store.catalog.schema.tags import attachment_tag
from pipeline.store.catalog.tables.records import could_be_id, visible_to
from pipeline.store.objects.bucket import Bucket
from pipeline.text.tag_names import parse_tag

MAX_FILES = 1000  # in one call
MAX_TAGS = 50  # on one attachment

_LOCKED_FILES = sa.select(*attachment.c["id", "message_id"]).with_for_update(key_share=True).order_by(attachment.c.id)


@dataclass(frozen=True)
class Tagged:
    changed: int
    unchanged: int
    dry_run: bool
    first_copies: tuple[str, ...]  # invoices that lack the change, although a duplicate of theirs has it

    @property
    def summary(self) -> str:
        start = "Dry run. Files whose tags would change" if self.dry_run else "Files whose tags changed"
        sentences = [f"{start}: {self.changed:,}."]
        if self.unchanged:
            sentences.append(f"Already as asked: {self.unchanged:,}.")
        if self.first_copies:
            sentences.append(
                "A duplicate's tags do not apply to the invoice's first copy, which lists and sums use. "
                f"Do the same for: {' '.join(self.first_copies)}"
            )
        return " ".join(sentences)


def parse_tags(typed: Iterable[str]) -> set[str]:
    if len(tags := set(map(parse_tag, typed))) > MAX_TAGS:
        raise InvalidArgument(f"An attachment takes up to {MAX_TAGS} tags.")
    return tags


class Tags:
    def __init__(self, catalog: Catalog, bucket: Bucket, guard: Guard, settings: Settings) -> None:
        self._catalog = catalog
        self._bucket = bucket
        self._guard = guard
        self._settings = settings

    def offered(self, caller: Caller) -> bool:
        return caller.has_scope(Scope.ORGANIZE) and not self._settings.read_only

    def change(
        self,
        caller: Caller,
        ids: Collection[str],
        *,
        add: Collection[str] = (),
        remove: Collection[str] = (),
        dry_run: bool = False,
        rate_limited: bool = True,
    ) -> Tagged:
        """Changes all the attachments or none. The audit row names no tag, so an erasure leaves none behind."""
        ids = sorted(set(ids))
        subject = ids[0] if len(ids) == 1 else f"{len(ids):,} files"
        action = "tag" if add or not remove else "untag"
        write = WriteRequest(action, subject, Scope.ORGANIZE, dry_run=dry_run, rate_limited=rate_limited)
        with self._guard.authorize(caller, write) as permit:
            added, removed = parse_tags(add), parse_tags(remove)
            if not (added or removed) or added & removed:
                raise InvalidArgument("Give at least one tag, and each either to add or to remove.")
            if not 0 < len(ids) <= MAX_FILES:
                raise InvalidArgument(f"Give between 1 and {MAX_FILES:,} attachment ids.")
            with self._catalog.write() as db:
                message_ids = _lock_files(db, caller, ids)
                changed = _ids_to_change(db, ids, added, removed)
                first_copies = _first_copies_without_change(db, caller, ids, added, removed)
                if permit.live:
                    _write_tags(db, changed, added, removed)
            permit.result["changed"] = changed
            if permit.live:
                self._save(message_ids)  # also if nothing changed, so that repeating a failed call completes it
        return Tagged(len(changed), len(ids) - len(changed), dry_run, first_copies)

    def _save(self, message_ids: set[str]) -> None:
        try:
            save_tags(self._catalog, self._bucket, message_ids)
        except Unavailable as error:
            raise Unavailable(f"{error} The tags changed, but a rebuild would lose that. Repeat the call.") from error


def _lock_files(db: sa.Connection, caller: Caller, ids: list[str]) -> set[str]:
    """Returns the ids of the attachments' messages."""
    rows = where_in(db, _LOCKED_FILES.where(visible_to(caller)), attachment.c.id, filter(could_be_id, ids))
    if missing := set(ids) - {row.id for row in rows}:
        raise NotFound(f"No attachment has the id {min(missing)[:60]!r}, so no tag was changed. Search to find its id.")
    return {row.message_id for row in rows}


def _ids_to_change(db: sa.Connection, ids: list[str], added: set[str], removed: set[str]) -> list[str]:
    current: dict[str, set[str]] = {id: set() for id in ids}
    for row in where_in(db, sa.select(attachment_tag), attachment_tag.c.attachment_id, ids):
        current[row.attachment_id].add(row.tag)
    wanted = {id: (tags | added) - removed for id, tags in current.items()}
    if full := next((id for id in ids if len(wanted[id]) > MAX_TAGS), None):
        raise InvalidArgument(f"{full} would have more than {MAX_TAGS} tags, so no tag was changed.")
    return [id for id in ids if wanted[id] != current[id]]


def _first_copies_without_change(
    db: sa.Connection, caller: Caller, ids: list[str], added: set[str], removed: set[str]
) -> tuple[str, ...]:
    """An invoice still looks unpaid if only its reminder is tagged `paid`, so the caller is told of the first copy."""
    invoices = (each.invoice for each in with_invoices(db, caller, load_existing(db, ids)) if each.invoice)
    others = sorted({each.duplicate_of for each in invoices if each.duplicate_of} - set(ids))
    return tuple(each.id for each in load_existing(db, others) if added - set(each.tags) or removed & set(each.tags))


def _write_tags(db: sa.Connection, ids: list[str], added: set[str], removed: set[str]) -> None:
    db.execute(
        attachment_tag.delete().where(attachment_tag.c.attachment_id.in_(ids), attachment_tag.c.tag.in_(removed))
    )
    if rows := [{"attachment_id": id, "tag": tag} for id in ids for tag in added]:
        db.execute(upsert(db, attachment_tag).on_conflict_do_nothing(), rows)
