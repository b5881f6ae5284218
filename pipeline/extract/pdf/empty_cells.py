"""Finds the columns of tables of amounts, so that the text shows which column an amount stands in."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.extract.pdf.reading_order import SpanRow
from pipeline.extract.pdf.text_layer import TextLayer, TextSpan

CELL_GAP = 0.8  # the narrowest gap between cells, in line heights
MAX_ROWS_BETWEEN = 3  # how many rows without an amount may lie within a table, or between it and its header
MAX_HEADING_WORDS = 14  # a longer line is prose, and measuring its words would slow down every page
_AMOUNT = re.compile(
    r"(?<!\S)(?=[-+−($€£¥EUGC\d])"  # this lookahead only rejects most words early
    r"(?:[$€£¥]\s?|(?:EUR|USD|GBP|CHF) )?[-+−(]?[$€£¥]?"
    r"(?:\d{1,3}(?: \d{3})+,\d\d|\d[\d,.']*[.,]\d{2,3}|\d+(?=[-\d.,()$€£¥ ]{0,80}$))[-)%€]?(?!\S)"
    r"(?! [a-z]{3})"  # a number before a word in small letters is part of a sentence
)
_SEPARATOR = re.compile(r"[.,]\d")
_MAY_HOLD_AMOUNT = re.compile(r"\d(?:[.,]\d\d|[-)%€ ]*(?:[\r\n]|$))")

Column = tuple[float, float]  # left, right


class Amount(NamedTuple):
    span: TextSpan
    gap_start: float  # the right edge of whatever comes before the amount in its row


def mark_empty_cells(layer: TextLayer, rows: list[SpanRow]) -> None:
    """Starts a cell at each amount in a table, and puts an empty cell before it for each column that it skips."""
    tables: list[dict[int, list[Amount]]] = []
    last = 0
    for number, row in enumerate(rows):
        if amounts := _find_amounts(layer, row):
            if not tables or number - last > MAX_ROWS_BETWEEN + 1:
                tables.append({})
            tables[-1][number], last = amounts, number
    for table in tables:
        used = _merge_overlapping([amount.span for amounts in table.values() for amount in amounts])
        first = min(table)
        headings = _find_headings(layer, rows[max(first - MAX_ROWS_BETWEEN - 1, 0) : first])
        columns = _headed_columns(headings, used) or _filled_columns(layer.text, table, used)
        if len(columns) > 1:
            for number, amounts in table.items():
                rows[number] = list(_split_row(layer.text, rows[number], amounts, columns))


def _find_amounts(layer: TextLayer, row: SpanRow) -> list[Amount]:
    found, text = [], layer.text
    for number, cell in enumerate(row):
        if not cell.height or not _MAY_HOLD_AMOUNT.search(text, cell.start, cell.end):
            continue
        for match in _AMOUNT.finditer(text, cell.start, cell.end):
            start, end = match.span()
            if start > cell.start:
                before = cell.start + len(text[cell.start : start].rstrip())
                gap_start = layer.right_edge(before - 1)
            elif number or (end == cell.end and not match[0].isdigit()):
                gap_start = row[number - 1].right if number else float("-inf")
            else:
                continue  # a number that starts a row is a date, or the number of a clause, a footnote or a page
            span = layer.span(start, end)
            if span.left - gap_start > CELL_GAP * cell.height:
                found.append(Amount(span, gap_start))
    return found


def _merge_overlapping(spans: list[TextSpan], gap: float = 0) -> list[Column]:
    columns: list[Column] = []
    for left, right in sorted((span.left, span.right) for span in spans):
        if columns and left < columns[-1][1] + gap:
            if right > columns[-1][1]:
                columns[-1] = columns[-1][0], right
        else:
            columns.append((left, right))
    return columns


def _find_headings(layer: TextLayer, above: list[SpanRow]) -> list[Column]:
    """Returns the cells of the nearest row above a table that has several."""
    for row in reversed(above):
        if len(row) == 1 and not 0 < layer.text.count(" ", row[0].start, row[0].end) < MAX_HEADING_WORDS:
            continue
        words = [word for cell in row for word in layer.words(cell)]
        if words and len(headings := _merge_overlapping(words, CELL_GAP * row[0].height)) > 1:
            return headings
    return []


def _headed_columns(headings: list[Column], used: list[Column]) -> list[Column]:
    """Returns the used columns and the empty ones, or [] unless each used column has a heading of its own."""
    unused = set(headings)
    for left, right in used:
        # A heading that is aligned to the left may end before its right-aligned amounts begin.
        starts_before = [heading for heading in headings if heading[0] < right]
        own = [heading for heading in starts_before if heading[1] > left] or starts_before[-1:]
        if not own or not unused.issuperset(own):
            return []
        unused.difference_update(own)
    return [*used, *unused]


def _filled_columns(text: str, table: dict[int, list[Amount]], used: list[Column]) -> list[Column]:
    """Leaves out the columns of whole numbers only, such as a year in a title or a footnote's number."""
    edges = [one.span.left for row in table.values() for one in row if _SEPARATOR.search(text, *one.span[:2])]
    return [(left, right) for left, right in used if any(left <= edge <= right for edge in edges)]


def _split_row(text: str, row: SpanRow, amounts: list[Amount], columns: list[Column]) -> Iterator[TextSpan]:
    for cell in row:
        start = cell.start
        for span, gap_start in amounts:
            if cell.start <= span.start < cell.end:
                if span.start > start:
                    yield cell.with_offsets(start, start + len(text[start : span.start].rstrip()))
                for left, right in columns:
                    if gap_start < left and right < span.left:
                        yield span.with_offsets(span.start, span.start)
                start = span.start
        yield cell if start == cell.start else cell.with_offsets(start, cell.end)
