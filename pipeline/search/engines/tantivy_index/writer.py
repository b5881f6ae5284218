"""Changes a tantivy index. The caller holds the lock that admits one writer.

The binding can neither ask for a merge nor set the merge policy. But tantivy drops a segment whose documents are all
deleted, so writing a segment's documents again from their stored fields has the same effect as merging it.
A purge does that to every segment with deletions, which took about 20 s of CPU for a segment of 150,000 pages.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate

import tantivy

from pipeline.errors import Unavailable
from pipeline.model import Json
from pipeline.search.engines.tantivy_index.folder import IndexFolder, Saved
from pipeline.search.engines.tantivy_index.schema import KEYWORDS, find_addresses, keyword_term, read_ids, to_tantivy
from pipeline.search.engines.tantivy_index.snapshot import Segment, Snapshot, open_index, open_snapshot
from pipeline.search.index.documents import Document

HEAP_BYTES = 128_000_000  # an upper limit, of which a small batch touches little
PURGE_COMMIT_CHARACTERS = 32_000_000  # tantivy queues 10,000 documents of any size, and a commit empties the queue
LOOKUP_DOCUMENTS = 1000

# Tantivy's merge policy merges all segments below this size as soon as there are eight of them.
MERGED_BELOW_DOCUMENTS, MERGED_AT_SEGMENTS = 16_800, 8
MAX_COMBINED_BYTES = 1_000_000  # of stored fields


class TantivyWriter:
    def __init__(self, folder: IndexFolder) -> None:
        """Keeps to the index that exists now. If that is deleted, a change fails and does not start a partial one."""
        self._folder = folder
        self._path = saved.path if (saved := folder.load()) else None
        self._writer: tantivy.IndexWriter | None = None

    def replace(self, ids: Sequence[str], documents: Sequence[Document], state: Json) -> None:
        with self._changing():
            self._path = self._path or self._folder.create_index()
            snapshot = open_snapshot(self._path)
            opstamp = snapshot.opstamp
            if ids or documents:
                writer = self._open(snapshot)
                added = {document.id: document for document in documents}
                changed = {*ids, *added}
                for attachment_id in changed:
                    _delete(writer, attachment_id)
                for attachment_id, stored in _live_documents(snapshot, _segments_to_combine(snapshot.segments)):
                    if attachment_id not in changed:
                        _delete(writer, attachment_id)
                        writer.add_document(stored)
                for document in added.values():
                    writer.add_document(to_tantivy(document))
                opstamp = writer.commit()
            self._folder.save(Saved(self._path, opstamp, state))

    def clear(self) -> None:
        with suppress(Unavailable):
            self.close()
        with self._changing():
            self._path = None
            self._folder.remove_indexes()

    def purge(self) -> None:
        self.close()
        with self._changing():
            self._folder.remove_indexes(keep=self._path)
            if self._path is None:
                return
            snapshot, queued = open_snapshot(self._path), 0
            writer = self._open(snapshot)
            with_deletions = [segment for segment in snapshot.segments if segment.has_deletions]
            for attachment_id, stored in _live_documents(snapshot, with_deletions):
                _delete(writer, attachment_id)
                writer.add_document(stored)
                queued += len(stored["pages"][0])
                if queued > PURGE_COMMIT_CHARACTERS:
                    writer.commit()
                    queued = 0
            writer.commit()
            self.close()
            del snapshot  # Windows cannot remove a file that is mapped into memory
            open_snapshot(self._path).remove_unused_files()

    def close(self) -> None:
        """Drops what is not committed. Waits for running merges, which tantivy discards without a writer."""
        writer, self._writer = self._writer, None
        if writer:
            with self._folder.translating_errors(self._path):
                writer.wait_merging_threads()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with self._folder.translating_errors(self._path):
                yield
        except BaseException:
            with suppress(Unavailable):
                self.close()
            raise

    def _open(self, snapshot: Snapshot) -> tantivy.IndexWriter:
        """Opens the index anew, because an open one does not know the files that other processes have added."""
        if self._writer is None:
            self._writer = open_index(snapshot.path).writer(HEAP_BYTES, num_threads=1)
            # A killed writer can leave a file of deletions under the name that the next commit needs.
            self._writer.garbage_collect_files()
            # A writer's first operation has the number of the last commit, so a merge would treat it as committed.
            _delete(self._writer, "")
        return self._writer


def _delete(writer: tantivy.IndexWriter, attachment_id: str) -> None:
    writer.delete_documents_by_term(KEYWORDS, keyword_term("id", attachment_id))


def _segments_to_combine(segments: Sequence[Segment]) -> list[Segment]:
    """Chooses the smallest segments if one more would start a merge.

    Each commit adds a segment. Without this, every seventh new file would cause a merge of thousands of files.
    """
    if sum(segment.documents < MERGED_BELOW_DOCUMENTS for segment in segments) < MERGED_AT_SEGMENTS - 1:
        return []
    by_size = sorted(segments, key=lambda segment: segment.stored_bytes)
    totals = accumulate(segment.stored_bytes for segment in by_size)
    return [segment for segment, total in zip(by_size, totals, strict=True) if total <= MAX_COMBINED_BYTES]


def _live_documents(snapshot: Snapshot, segments: Container[Segment]) -> Iterator[tuple[str, tantivy.Document]]:
    """Yields the id and the stored fields of each document in these segments that is not deleted."""
    searcher = snapshot.searcher
    for ordinal, segment in enumerate(snapshot.segments):
        for start in range(0, segment.documents if segment in segments else 0, LOOKUP_DOCUMENTS):
            numbers = range(start, min(start + LOOKUP_DOCUMENTS, segment.documents))
            ids = read_ids(searcher, [tantivy.DocAddress(ordinal, number) for number in numbers])
            live = {address.doc for address in find_addresses(searcher, ids) if address.segment_ord == ordinal}
            for number, attachment_id in zip(numbers, ids, strict=True):
                if number in live:
                    yield attachment_id, searcher.doc(tantivy.DocAddress(ordinal, number))
