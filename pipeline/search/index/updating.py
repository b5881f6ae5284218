"""Writes the catalog's changes to an index. Each write is one commit that includes the state, so a crash loses none."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from pipeline.search.engines.protocol import Writer
from pipeline.search.index.documents import GROUP_PAGES, Analyzer, Document, load_documents
from pipeline.search.index.state import IndexState
from pipeline.store.catalog.database import Catalog
from pipeline.store.catalog.tables.index_log import changes_after, erased_ids_after

BATCH_CHANGES = 2000
BATCH_CHARACTERS = 30_000_000


def apply_batch(catalog: Catalog, writer: Writer, state: IndexState, seconds: float, analyzer: Analyzer) -> IndexState:
    """Applies the changes that can be analyzed in about this time, and at least one."""
    deadline, position, characters = time.monotonic() + seconds, state.position, 0
    ids: list[str] = []
    documents: list[Document] = []
    with catalog.read() as db:
        for group in _groups(changes_after(db, position, BATCH_CHANGES)):
            latest = [change.attachment_id for change in group if not change.superseded]
            loaded = list(load_documents(db, latest, analyzer))
            ids += latest
            documents += loaded
            characters += sum(len(text) for each in loaded for text in each.texts.values())
            position = group[-1].position
            if characters > BATCH_CHARACTERS or time.monotonic() > deadline:
                break
        state = state.after_reading(db, position)
    writer.replace(ids, documents, state.to_json())
    return state


def purge_erased(catalog: Catalog, writer: Writer, state: IndexState, reload: Callable[[], IndexState | None]) -> None:
    """Applies the erasures ahead of all other changes, so that a backlog does not delay them, and then purges."""
    with catalog.read() as db:
        if not (ids := sorted(set(erased_ids_after(db, state.purged)))):
            return
        emptied = list(load_documents(db, ids))
        state = state.after_reading(db, state.position)
    writer.replace(ids, emptied, state.to_json())
    writer.purge()
    # OpenSearch lets others write during a purge.
    if (latest := reload()) and latest.build == state.build:
        writer.replace([], [], replace(latest, purged=max(latest.purged, state.read_at)).to_json())


def _groups(changes: Sequence[sa.Row[Any]]) -> Iterator[Sequence[sa.Row[Any]]]:
    """A batch's time and size are checked after each group."""
    start = pages = 0
    for end, change in enumerate(changes, 1):
        pages += 0 if change.superseded else change.pages or 1
        if pages >= GROUP_PAGES or end == len(changes):
            yield changes[start:end]
            start, pages = end, 0
