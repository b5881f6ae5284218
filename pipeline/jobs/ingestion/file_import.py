"""Imports files in batches. Message ids derive from content, so repeating an interrupted import resumes it."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import sqlalchemy as sa

from pipeline.jobs.ingestion.locked_files import unlock_parts
from pipeline.jobs.ingestion.messages import (
    UnpackedMessage,
    message_id,
    record_messages,
    store_content,
    thread_id,
)
from pipeline.jobs.ingestion.partial_messages import merge_into_earlier_import
from pipeline.jobs.passed_over import already_done, for_storing, record_with_bodies
from pipeline.jobs.queue.inline_runner import InlineRunner
from pipeline.jobs.queue.worker import Worker
from pipeline.locations import Location
from pipeline.model import BODY_PATHS, MB, Message, Origin, Status, from_unix_time, now
from pipeline.operating_system.processes.cores import usable_cores
from pipeline.search.index.during_import import indexing_meanwhile
from pipeline.sources.files.apple_mail import EmlxItem
from pipeline.sources.files.item import ImportItem, UnreadableItem
from pipeline.sources.files.walk import find_files, items_in
from pipeline.store.catalog.database import is_one_of
from pipeline.store.catalog.locations import add_locations
from pipeline.store.catalog.schema import attachment, message
from pipeline.store.catalog.tables.job_table import Lane
from pipeline.store.catalog.tables.mailboxes import ensure_mailbox, parse_mailbox_name
from pipeline.unpack.bodies import with_body
from pipeline.unpack.locked.unlocking import unlock

BATCH_ITEMS = 32
BATCH_BYTES = 32 * MB
# Postroom's own files are skipped, because its home folder may be inside an imported folder.
OWN_FILES = ("store", "index", "spool", ".env", "secret.*", "serve.*", "mcp.*", "catalog.db*")


@dataclass
class ImportProgress:
    total_bytes: int = 0
    done_bytes: int = 0
    known: int = 0  # imported before
    new: int = 0
    pending: int = 0
    statuses: Counter[str] = field(default_factory=Counter)  # set at the end, for the new attachments
    unreadable: list[tuple[Path, str]] = field(default_factory=list)

    def share_done(self) -> float:
        return self.done_bytes / self.total_bytes if self.total_bytes else 0


class FileImport:
    def __init__(
        self,
        worker: Worker,
        mailbox: str,
        report: Callable[[ImportProgress], None] = lambda _: None,
        bodies: bool = False,
    ) -> None:
        self._context = worker.context
        self._runner = InlineRunner(worker)
        self._mailbox = parse_mailbox_name(mailbox)
        self._report = report
        self._bodies = bodies
        self._progress = ImportProgress()
        self._completed: list[list[str]] = []  # for each partly downloaded message that gained files, their ids
        self._lock = threading.Lock()

    def run(self, paths: Sequence[Path]) -> ImportProgress:
        """Returns once every attachment has its final status or needs OCR that this process cannot do."""
        started = now()
        own = {path for pattern in OWN_FILES for path in self._context.settings.home.glob(pattern)}
        if files := list(find_files(paths, own, self._skip_file)):
            self._progress.total_bytes = sum(size for _, size in files)
            with self._context.catalog.write() as db:
                ensure_mailbox(db, self._mailbox)
            self._run_threads(self._items(files))
            with self._context.catalog.read() as db:
                is_completed = is_one_of(db, attachment.c.id, [id for ids in self._completed for id in ids])
            self._progress.statuses = self._statuses((message.c.ingested_at >= started) | is_completed)
        return self._progress

    def indexing(self) -> AbstractContextManager[None]:
        """Around `run`, it does most of the indexing on the way, if there is a second core for that."""
        if min(self._context.settings.concurrency, usable_cores()) == 1:
            return nullcontext()
        return indexing_meanwhile(self._context.index, self._context.settings.limits, self._progress.share_done)

    def _items(self, files: list[tuple[Path, int]]) -> Iterator[ImportItem]:
        for path, size in files:
            try:
                yield from items_in(path, size, self._context.sandbox)
            except OSError as error:
                self._skip_file(path, error)

    def _run_threads(self, items: Iterator[ImportItem]) -> None:
        """If each thread has a core to itself, that core is idle while the thread waits for the disk.

        A spare thread then fills in. It does no OCR, which needs much memory, so the others wait for its last batch.
        """
        has_spare = 1 < self._context.settings.concurrency <= usable_cores()
        spare_ended = threading.Event()

        def spare() -> None:
            if has_spare:
                self._ingest(items)
            spare_ended.set()

        def work() -> None:
            self._ingest(items)
            self._runner.read_while(lambda: (has_spare and not spare_ended.is_set()) + self._count_pending())

        self._runner.run(work, spare)

    def _ingest(self, items: Iterator[ImportItem]) -> None:
        while not self._runner.stopped.is_set() and (batch := self._next_batch(items)):
            self._ingest_batch(batch)
            self._add_progress(done_bytes=sum(item.size for item in batch))
            self._runner.read_what_is_due()

    def _next_batch(self, items: Iterator[ImportItem]) -> list[ImportItem]:
        batch, size = [], 0
        with self._lock:
            for item in items:
                batch.append(item)
                size += item.size
                if len(batch) == BATCH_ITEMS or size >= BATCH_BYTES:
                    break
        return batch

    def _ingest_batch(self, batch: list[ImportItem]) -> None:
        by_id: dict[str, tuple[ImportItem, float]] = {}
        locations: defaultdict[str, list[Location]] = defaultdict(list)
        readable = 0
        for item in batch:
            try:
                id = message_id(self._mailbox, *item.identity())
                locations[id] += [Location(f"imported:{path}", "", path) for path in item.folders()]
                by_id.setdefault(id, (item, item.path.stat().st_mtime))
                readable += 1
            except OSError as error:
                self._skip_file(item.path, error)
        with self._context.catalog.read() as db:
            known = already_done(db, by_id, self._bodies)
        with self._context.spool.folder() as spool:
            arrivals = []
            for id in (id for id in by_id if id not in known):
                try:
                    arrivals.append(self._unpack(id, *by_id[id], spool / id))
                except UnreadableItem as error:
                    self._skip_file(by_id[id][0].path, error)
                    readable -= 1
            arrivals = self._unlock(arrivals, spool)
            unpacked = [each.message.id for each in arrivals]
            if self._bodies:
                arrivals = for_storing(self._context, arrivals)
            merged = {
                each.message.id: merge_into_earlier_import(self._context, each)
                for each in arrivals
                if each.parts
                and each.parts[0].path not in BODY_PATHS
                and isinstance(by_id[each.message.id][0], EmlxItem)
            }
            self._completed.extend(completed := [ids for ids in merged.values() if ids])
            arrivals = [each for each in arrivals if merged.get(each.message.id) is None]
            store_content(self._context, arrivals)
        with self._context.catalog.write() as db:
            ensure_mailbox(db, self._mailbox)  # it may have been removed since the import began
            if self._bodies:
                recorded = record_with_bodies(db, arrivals, Lane.BACKFILL_TEXT, unpacked)
            else:
                recorded = record_messages(db, arrivals, Lane.BACKFILL_TEXT)
            new = len(recorded) + len(completed)
            add_locations(db, self._mailbox, locations)
        self._add_progress(known=readable - new, new=new)

    def _unpack(self, id: str, item: ImportItem, modified: float, spool: Path) -> UnpackedMessage:
        spool.mkdir()
        unpacked = item.unpack(spool, self._context.sandbox)
        if self._bodies:
            unpacked = with_body(unpacked, spool, self._context.sandbox)
        envelope = unpacked.envelope
        date = envelope.date or from_unix_time(int(modified))
        mail = Message(id, self._mailbox, item.source, thread_id(id, envelope), envelope, date, Origin.IMPORT)
        return UnpackedMessage(mail, unpacked.parts)

    def _unlock(self, arrivals: list[UnpackedMessage], spool: Path) -> list[UnpackedMessage]:
        """One query finds out whether any sender has a password. Most batches need no more than that."""
        context, unlocked = self._context, []
        senders = [each.message.envelope.sender_address for each in arrivals if each.parts]
        has_passwords = bool(senders and context.passwords.for_senders(*senders))
        for each in arrivals:
            folder = spool / each.message.id
            if has_passwords:
                parts = unlock_parts(context, each.message.envelope, each.parts, folder)
            else:
                parts = unlock(each.parts, [], folder, context.sandbox)
            unlocked.append(replace(each, parts=parts))
        return unlocked

    def _count_pending(self) -> int:
        awaited = attachment.c.status == Status.PENDING
        if self._context.ocr_engine is None:  # OCR needs another process, and none may be running
            awaited &= attachment.c.pages_pending == 0
        pending = self._progress.pending = self._statuses(awaited).total()
        self._add_progress()
        return pending

    def _statuses(self, which: sa.ColumnElement[bool]) -> Counter[str]:
        query = (
            sa.select(attachment.c.status, sa.func.count())
            .join_from(attachment, message)
            .where(attachment.c.mailbox == self._mailbox, message.c.origin == Origin.IMPORT, which)
            .group_by(attachment.c.status)
        )
        with self._context.catalog.read() as db:
            return Counter(dict(db.execute(query).all()))

    def _skip_file(self, path: Path, error: OSError) -> None:
        self._progress.unreadable.append((path, error.strerror or str(error)))

    def _add_progress(self, done_bytes: int = 0, known: int = 0, new: int = 0) -> None:
        with self._lock:
            self._progress.done_bytes += done_bytes
            self._progress.known += known
            self._progress.new += new
            self._report(self._progress)
