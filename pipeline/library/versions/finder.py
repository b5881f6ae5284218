"""Finds the other versions of an attachment, and the later files of search hits."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cmp_to_key

import sqlalchemy as sa

from pipeline.library.lookup import find_attachment_row
from pipeline.library.results import FileVersion, LaterFile
from pipeline.library.versions.candidates import Candidate, find_candidates, to_related_file
from pipeline.library.versions.evidence import Evidence, load_evidence
from pipeline.library.versions.likeness import is_version
from pipeline.library.versions.names import read_name
from pipeline.library.versions.order import Order, order_of
from pipeline.model import Attachment, Caller
from pipeline.search.index.search_index import SearchIndex

MAX_VERSIONS = 20
_PER_CRITERION = 2  # of a hit's candidates, so many are read for each reason to prefer one


def find_order(db: sa.Connection, caller: Caller, first_id: str, second_id: str) -> Order:
    first, second = (find_attachment_row(db, caller, id).id for id in (first_id, second_id))
    evidence = load_evidence(db, caller, {first, second})
    return order_of(evidence[first], evidence[second])


def find_versions(db: sa.Connection, index: SearchIndex, caller: Caller, found: Attachment) -> tuple[FileVersion, ...]:
    """Returns one version for each distinct content, the latest first."""
    candidates = find_candidates(db, index, caller, [found], {})[found.id]
    evidence = load_evidence(db, caller, [found.id, *(each.row.id for each in candidates)] if candidates else [])
    versions = []
    for each in _latest_first(candidates, evidence):
        own, other = evidence[found.id], evidence[each.row.id]
        if is_version(own, found.message.envelope, other, each):
            direction, sure = order_of(own, other)
            versions.append(FileVersion(to_related_file(each.row), direction >= 0, sure, other.has_text))
    return tuple(versions[:MAX_VERSIONS])


def find_later_files(
    db: sa.Connection,
    index: SearchIndex | None,
    caller: Caller,
    files: Sequence[Attachment],
    since: Mapping[str, datetime],
) -> dict[str, tuple[LaterFile, ...]]:
    """Maps each file's id to its latest version, and also its own sender's, so that no other sender can hide it.

    `since` has the time at which each file's content first arrived.
    """
    candidates = find_candidates(db, index, caller, files, since)
    shortlists = {found.id: _shortlist(found, candidates[found.id]) for found in files}
    ids = {id for own, shortlist in shortlists.items() for each in shortlist for id in (own, each.row.id)}
    evidence = load_evidence(db, caller, ids)
    return {found.id: _later_files(found, shortlists[found.id], evidence) for found in files}


def _later_files(
    found: Attachment, candidates: Sequence[Candidate], evidence: Mapping[str, Evidence]
) -> tuple[LaterFile, ...]:
    envelope = found.message.envelope
    later: list[LaterFile] = []
    orders = {each.row.id: order_of(evidence[found.id], evidence[each.row.id]) for each in candidates}
    following = (each for each in candidates if orders[each.row.id].direction > 0)
    for each in sorted(_latest_first(following, evidence), key=lambda each: not each.same_name):
        own, other, is_own_sender = evidence[found.id], evidence[each.row.id], _is_from_same_sender(found, each)
        if (is_own_sender or not later) and is_version(own, envelope, other, each):
            other_sender, sure = each.row.sender_address != envelope.sender_address, orders[each.row.id].sure
            later.append(
                LaterFile(to_related_file(each.row), "name" if each.same_name else "thread", other_sender, sure)
            )
            if is_own_sender:
                break
    return tuple(later)


def _shortlist(found: Attachment, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Limits the texts that a search reads. The candidates are newest first, and so is the result."""
    if len(candidates) <= _PER_CRITERION:
        return list(candidates)
    chosen: set[str] = set()
    for same_name in (True, False):
        group = [each for each in candidates if each.same_name == same_name]
        for preferred in (
            group,
            [each for each in group if _is_from_same_sender(found, each)],
            sorted(group, key=_marks, reverse=True) if same_name else [],
            sorted(group, key=lambda each: abs(each.row.size - found.size)),
            group[::-1],
        ):
            chosen.update(each.row.id for each in preferred[:_PER_CRITERION])
    return [each for each in candidates if each.row.id in chosen]


def _marks(candidate: Candidate) -> tuple[object, ...]:
    name = read_name(candidate.row.filename)
    return name.stage > 1, name.number, name.dates, name.revised


def _is_from_same_sender(found: Attachment, candidate: Candidate) -> bool:
    return bool(
        candidate.row.sender_address == found.message.envelope.sender_address and candidate.row.sender_auth != "fail"
    )


def _latest_first(candidates: Iterable[Candidate], evidence: Mapping[str, Evidence]) -> list[Candidate]:
    def compare(first: Candidate, second: Candidate) -> int:
        return order_of(evidence[first.row.id], evidence[second.row.id]).direction

    return sorted(candidates, key=cmp_to_key(compare))
