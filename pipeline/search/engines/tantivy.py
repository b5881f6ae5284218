"""The embedded search engine: a tantivy index in a local folder, which any number of processes read."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from tantivy import Occur, Query, Searcher

from pipeline.model import Json
from pipeline.operating_system.files import OPEN_FILES_CAN_BE_DELETED
from pipeline.search.engines.protocol import Boost, Match, Writer
from pipeline.search.engines.tantivy_index.folder import DAMAGE_MARKER, Damaged, IndexFolder, Saved
from pipeline.search.engines.tantivy_index.queries import Translator, any_of
from pipeline.search.engines.tantivy_index.schema import SCHEMA, find_addresses, read_ids, read_numbers
from pipeline.search.engines.tantivy_index.snapshot import Snapshot, open_snapshot
from pipeline.search.engines.tantivy_index.writer import TantivyWriter
from pipeline.search.index.documents import TEXT_FIELDS
from pipeline.search.query.tree import SEARCHED_FIELDS, AllOf, Node

# On Windows no process can erase the files of a snapshot that another one keeps, so it is kept only this long.
KEEP_SNAPSHOT_SECONDS = 1


class TantivyEngine:
    def __init__(self, folder: Path) -> None:
        self._folder = IndexFolder(folder)
        self._snapshot: Snapshot | None = None

    def __str__(self) -> str:
        return f"tantivy in {self._folder.path}"

    def close(self) -> None:
        """Unmaps the index's files. The next call opens them again."""
        self._snapshot = None

    def state(self) -> Json | None:
        try:
            with self._folder.translating_errors():
                if (snapshot := self._snapshot) and not snapshot.is_intact():
                    self._snapshot = None
            return self._latest()[0].state
        except Damaged:
            return None

    @contextmanager
    def writing(self) -> Iterator[Writer | None]:
        with ExitStack() as stack:
            with self._folder.translating_errors():
                self._folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self._folder.path / "writer.lock", blocking=False))
                except Timeout:
                    writer = None
                else:
                    stack.callback(self.close)  # a removed file keeps its place on the disk while it is mapped
                    writer = stack.enter_context(closing(TantivyWriter(self._folder)))
            yield writer

    def ids(self, node: Node) -> list[str]:
        with self._searching() as (searcher, translator):
            query = translator.matching(node)
            hits = searcher.search(query, translator.count(node) or 1, count=False, order_by_field="key").hits
            return read_ids(searcher, [address for _, address in hits])

    def top(self, node: Node, boosts: Sequence[Boost], limit: int) -> list[Match]:
        with self._searching() as (searcher, translator):
            limit = min(limit, searcher.num_docs)
            if limit <= 0:
                return []
            query = translator.ranked(node, boosts)
            hits = searcher.search(query, limit, count=False, order_by_field=None if boosts else "received_at").hits
            addresses = [address for _, address in hits]
            columns = (read_numbers(searcher, field, addresses) for field in ("content", "received_at"))
            scores = [score if boosts else 0.0 for score, _ in hits]
            return list(map(Match, read_ids(searcher, addresses), *columns, scores))

    def counts(self, scope: Node, nodes: Sequence[Node]) -> list[int]:
        with self._searching() as (_, translator):
            return [translator.count(AllOf((scope, node))) for node in nodes]

    def count_contents(self, node: Node) -> int:
        with self._searching() as (searcher, translator):
            return round(searcher.cardinality(translator.matching(node), "content"))

    def with_similar_term(self, scope: Node, term: str, edits: int, limit: int) -> list[str]:
        with self._searching() as (searcher, translator):
            similar = any_of(Query.fuzzy_term_query(SCHEMA, field, term, edits) for field in SEARCHED_FIELDS)
            query = Query.boolean_query([(Occur.Must, translator.matching(scope)), (Occur.Must, similar)])
            hits = searcher.search(query, limit, count=False).hits if limit > 0 else []
            return read_ids(searcher, [address for _, address in hits])

    def texts(self, ids: Sequence[str]) -> dict[str, Mapping[str, str]]:
        with self._searching() as (searcher, _):
            addresses = find_addresses(searcher, ids)
            found = zip(read_ids(searcher, addresses), map(searcher.doc, addresses), strict=True)
            return {each: {field: stored[field][0] for field in TEXT_FIELDS} for each, stored in found}

    @contextmanager
    def _searching(self) -> Iterator[tuple[Searcher, Translator]]:
        """Keeps a snapshot that has the commit of the saved state. Only `state` checks its files."""
        with self._folder.translating_errors():
            saved, snapshot = self._folder.load(), self._snapshot
        if not (saved and snapshot and snapshot.path == saved.path and snapshot.opstamp >= saved.opstamp):
            saved, snapshot = self._latest()
        with self._folder.translating_errors(saved.path):
            yield snapshot.searcher, snapshot.translator

    def _latest(self) -> tuple[Saved, Snapshot]:
        """The state is read first, so the snapshot has every change that the state describes."""
        snapshot = self._snapshot
        with self._folder.translating_errors():
            saved = self._folder.load()
            if saved is None or (saved.path / DAMAGE_MARKER).exists():
                self._snapshot = None
                raise Damaged(
                    f"The search index in {self._folder.path} is missing or damaged, and will be built again."
                )
        with self._folder.translating_errors(saved.path):
            if not (snapshot and snapshot.path == saved.path and snapshot.is_latest()):
                snapshot = open_snapshot(saved.path)
            if snapshot.opstamp < saved.opstamp:
                raise ValueError("It is corrupt, since its files are older than its state.")
        is_new, self._snapshot = snapshot is not self._snapshot, snapshot
        if is_new and not OPEN_FILES_CAN_BE_DELETED:
            timer = threading.Timer(KEEP_SNAPSHOT_SECONDS, self.close)
            timer.daemon = True
            timer.start()
        return saved, snapshot
