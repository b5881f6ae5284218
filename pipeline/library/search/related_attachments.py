"""Adds related data to search hits: copies, later versions, the containing file, and which pages came from OCR."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from pipeline.library.results import Hit, RelatedFiles, SearchResults
from pipeline.library.versions.candidates import RELATED_FILES, VALUES, to_related_file
from pipeline.library.versions.finder import find_later_files, find_versions
from pipeline.model import Attachment, Caller
from pipeline.search.index.search_index import SearchIndex
from pipeline.store.catalog.invoices.loading import with_invoices
from pipeline.store.catalog.schema import attachment, blob, page
from pipeline.store.catalog.tables.records import page_row_key, visible_to

COPIES_PER_HIT = 3
COPIES_LISTED = 20

_FILES = sa.select(*attachment.c["id", "filename", "blob_key"]).where(attachment.c.id.in_(VALUES))
_SCANNED_PAGES = sa.select(page.c.key).where(page.c.key.in_(VALUES), page.c.ocr)


def annotate_hits(
    db: sa.Connection, index: SearchIndex | None, caller: Caller, results: SearchResults
) -> SearchResults:
    """The number of statements does not depend on the number of hits. A search without words passes no index."""
    if not results.hits:
        return results
    files = with_invoices(db, caller, (hit.attachment for hit in results.hits))
    ids = [id for found in files for id in (found.id, found.parent_id) if id]
    rows = {row.id: row for row in db.execute(_FILES, {"values": ids}).all()}
    keys = {
        (hit.attachment.id, passage.page): page_row_key(rows[hit.attachment.id].blob_key, passage.page)
        for hit in results.hits
        for passage in hit.passages
    }
    scanned = set(db.scalars(_SCANNED_PAGES, {"values": list(keys.values())}))
    occurrences = _attachments_by_hash(db, caller, files, COPIES_PER_HIT)
    first_arrivals = {
        each.id: min([each.message.received_at, *(row.received_at for row in occurrences[each.sha256])])
        for each in files
    }
    later = find_later_files(db, index, caller, files, first_arrivals)

    def annotated(hit: Hit, found: Attachment) -> Hit:
        same = occurrences[found.sha256]
        return replace(
            hit,
            attachment=found,
            passages=tuple(replace(each, ocr=keys[found.id, each.page] in scanned) for each in hit.passages),
            copies=tuple(to_related_file(row) for row in same if row.id != found.id)[:COPIES_PER_HIT],
            copy_count=same[0].total - 1 if same else 0,
            later=later[found.id],
            container=rows[found.parent_id].filename if found.parent_id in rows else None,
        )

    return replace(results, hits=tuple(map(annotated, results.hits, files)))


def find_related_files(db: sa.Connection, index: SearchIndex, caller: Caller, found: Attachment) -> RelatedFiles:
    same = _attachments_by_hash(db, caller, [found], COPIES_LISTED)[found.sha256]
    copies = tuple(to_related_file(row) for row in same if row.id != found.id)
    return RelatedFiles(copies, same[0].total - 1 if same else 0, find_versions(db, index, caller, found))


def _attachments_by_hash(
    db: sa.Connection, caller: Caller, files: Sequence[Attachment], most: int
) -> dict[str | None, list[sa.Row[Any]]]:
    """Maps each file's hash to the earliest attachments with that hash. Each row has the count of all in `total`."""
    values = {"values": [each.sha256 for each in files if each.sha256], "most": most + 1}
    found = defaultdict(list)
    for row in db.execute(_earliest_by_hash(caller), values).all():
        found[row.sha256].append(row)
    return found


@lru_cache(maxsize=64)
def _earliest_by_hash(caller: Caller) -> sa.Select[Any]:
    order = (attachment.c.received_at, attachment.c.id)
    ranked = (
        RELATED_FILES.add_columns(
            sa.func.row_number().over(partition_by=blob.c.sha256, order_by=order).label("place"),
            sa.func.count().over(partition_by=blob.c.sha256).label("total"),
        )
        .join(blob, blob.c.key == attachment.c.blob_key)
        .where(blob.c.sha256.in_(VALUES), visible_to(caller, attachment.c.mailbox + ""))  # + "" avoids its index
        .subquery()
    )
    return sa.select(ranked).where(ranked.c.place <= sa.bindparam("most")).order_by(ranked.c.place)
