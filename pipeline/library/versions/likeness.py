"""Decides whether a candidate is a version of a file, or another document."""

import re

from pipeline.library.versions.candidates import Candidate
from pipeline.library.versions.evidence import Evidence
from pipeline.library.versions.names import is_distinctive
from pipeline.model import Envelope
from pipeline.text.dates import MONTHS
from pipeline.text.folding import fold

_SIMILAR = 0.5  # the share of word pairs from which two openings are one text
_UNRELATED = 0.1  # the share below which they are different texts, whatever their names say
_FEWEST_PAIRS = 20  # a shorter text can change wholly from one version to the next


def is_version(own: Evidence, envelope: Envelope, other: Evidence, candidate: Candidate) -> bool:
    """`envelope` is that of the file's own mail."""
    if candidate.same_name:
        is_alike = _is_namesake_alike(own, envelope, other, candidate)
    else:
        is_alike = _shared(own, other) >= _SIMILAR and not _are_numbered_apart(own, other)
    return is_alike and not _are_separate_issues(own, other)


def _is_namesake_alike(own: Evidence, envelope: Envelope, other: Evidence, candidate: Candidate) -> bool:
    sender = candidate.row.sender_address
    is_involved = candidate.in_thread or sender in (envelope.sender_address, *envelope.recipient_addresses)
    if is_involved and own.name.dates == other.name.dates:
        if is_distinctive(own.name.key) or own.name.is_numbered:
            return True
        if own.name.declares_version or other.name.declares_version or own.name.stage != other.name.stage:
            is_short = min(len(own.word_pairs), len(other.word_pairs)) < _FEWEST_PAIRS
            return is_short or _shared(own, other) >= _UNRELATED
    return _shared(own, other) >= _SIMILAR


def _shared(own: Evidence, other: Evidence) -> float:
    return 2 * len(own.word_pairs & other.word_pairs) / max(len(own.word_pairs) + len(other.word_pairs), 1)


def _are_separate_issues(own: Evidence, other: Evidence) -> bool:
    """Next month's invoice or payslip has the text, and often the name, of last month's."""
    if own.invoice_number and other.invoice_number:
        return (own.invoice_kind, own.invoice_number) != (other.invoice_kind, other.invoice_number)
    if not (own.is_recurring and other.is_recurring):
        return False
    if own.name.key == other.name.key and (own.name.is_numbered or (own.name.number and other.name.number)):
        return False
    if not (own.has_text and other.has_text):
        return not (own.name.declares_version or other.name.declares_version)
    # A correction may add a date, or repeat the period with a new date of issue.
    if own.name.declares_version or other.name.declares_version:
        return bool(own.heading_dates and other.heading_dates) and own.heading_dates.isdisjoint(other.heading_dates)
    return bool(own.heading_dates - other.heading_dates and other.heading_dates - own.heading_dates) or (
        _months(own.opening[:100]) != _months(other.opening[:100])
    )


def _are_numbered_apart(own: Evidence, other: Evidence) -> bool:
    """Names such as "unit 4 lease" and "unit 5 lease" are two documents. A scanner's numbers mean nothing."""
    if own.invoice_number and own.invoice_number == other.invoice_number:
        return False
    (words, labels), (other_words, other_labels) = _split_labels(own.name.key), _split_labels(other.name.key)
    is_series = words == other_words and bool(labels and other_labels) and labels != other_labels
    return is_series and (own.is_recurring or is_distinctive(" ".join(words)) or bool(_months(own.name.key)))


def _split_labels(key: str) -> tuple[list[str], list[str]]:
    """Returns a name's words, and apart from them its numbers and months."""
    words = re.findall(r"\d+|[^\W\d]+", fold(key))
    labels = [word for word in words if word.isdigit() or word in MONTHS]
    return [word for word in words if word not in labels], labels


def _months(text: str) -> set[int]:
    return {MONTHS[word] for word in re.findall(r"[^\W\d_]+", fold(text)) if word in MONTHS}
