"""Puts a PDF page's lines in reading order: table cells into rows, prose and addresses as they were drawn."""

import re
from itertools import combinations, pairwise, repeat
from operator import attrgetter

from pipeline.extract.pdf.blocks import TextBlock, find_blocks, is_numeric_text, merge_groups
from pipeline.extract.pdf.text_layer import TextLayer, TextSpan

ROW_TOLERANCE = 0.3  # how far the baselines in one row may differ, in line heights
_AMOUNT = re.compile(r"\D{0,5}\d[\d,.' ]*[.,]\d\d\D{0,5}")

SpanRow = list[TextSpan]


def arrange_rows(layer: TextLayer, lines: list[TextSpan]) -> list[SpanRow]:
    """Returns rows of cells. Each row becomes one line of the extracted text."""
    if all(line.base - above.base > ROW_TOLERANCE * line.height for above, line in pairwise(lines)):
        return [[line] for line in lines]
    blocks = find_blocks(layer.text, lines)
    prose = [block for block in blocks if block.prose_lines]
    builder = _RowBuilder(layer, blocks, prose)
    for same_baseline in _group_by_baseline(lines):
        builder.join(same_baseline)
    # Columns of prose keep the order in which they were drawn. Any other page is read from the top down.
    if not any(one.is_beside(other) for one, other in combinations(prose, 2)):
        blocks.sort(key=lambda block: block.lines[0].base)
        _merge_interleaved_blocks(blocks)
    groups = {id(block.group): block.group for block in blocks}
    return [row for group in groups.values() for row in builder.rows(group)]


def _merge_interleaved_blocks(blocks: list[TextBlock]) -> None:
    """Groups a line that lies between two rows of a table with that table, whatever the drawing order."""
    tall: list[TextBlock] = []
    for block in blocks:
        first = block.lines[0]
        if not first.height:
            continue
        tall = [other for other in tall if other.lines[-1].base > first.base]
        for other in tall:
            within = any(line.left < first.right and first.left < line.right for line in other.lines[:3])
            if within and not (block.prose_lines or block.address_lines or other.prose_lines or other.address_lines):
                merge_groups(block, other)
        tall.append(block)


class _RowBuilder:
    """Decides which lines of one baseline are cells of one row."""

    def __init__(self, layer: TextLayer, blocks: list[TextBlock], prose: list[TextBlock]) -> None:
        self._layer = layer
        self._block = {line.start: block for block in blocks for line in block.lines}
        self._prose = prose
        self._joined: dict[int, SpanRow] = {}  # keyed by each cell's start offset; all but a row's first cell map to []

    def join(self, lines: SpanRow) -> None:
        if self._block[lines[0].start].prose_lines and self._block[lines[1].start].prose_lines and len(lines) == 2:
            return
        rows = [[lines[0]]]
        for line in lines[1:]:
            row = rows[-1]
            if all(map(self._may_share_row, row if len(row) < 5 else [row[0], *row[-3:]], repeat(line))):
                rows[-1].append(line)
            else:
                rows.append([line])
        for row in rows:
            if len(row) > 1 and (cells := self._cells(row)):
                self._joined |= {line.start: [] for line in row} | {row[0].start: cells}
                for line in row[1:]:
                    merge_groups(self._block[row[0].start], self._block[line.start])

    def rows(self, group: list[TextBlock]) -> list[SpanRow]:
        lines = [line for block in group for line in block.lines]
        if len(group) > 1:
            lines.sort(key=attrgetter("base"))
        return [row for line in lines if (row := self._joined.get(line.start, [line]))]

    def _may_share_row(self, left: TextSpan, right: TextSpan) -> bool:
        one, other = self._block[left.start], self._block[right.start]
        if one.prose_lines and other.prose_lines:
            return False
        if one.is_wrapped_sentence and other.is_wrapped_sentence and self._layer.text[other.lines[0].start].islower():
            return False
        if (one.prose_lines and not self._is_cell_beside_prose(one, left, right)) or (
            other.prose_lines and not self._is_cell_beside_prose(other, right, left)
        ):
            return False
        if left not in one.address_lines and right not in other.address_lines:
            return True
        return bool(_AMOUNT.fullmatch(self._layer.text, right.start, right.end))

    def _is_cell_beside_prose(self, prose: TextBlock, line: TextSpan, cell: TextSpan) -> bool:
        """Whether `cell` shares a row with a line of prose, as an amount does, and is not part of another column."""
        middle = (cell.left + cell.right) / 2
        if prose.prose_edges[0] < middle < prose.prose_edges[1]:
            return True
        if any(
            block.prose_edges[0] < middle < block.prose_edges[1] and block.is_beside(prose) for block in self._prose
        ):
            return False
        if any(
            block.prose_lines and block.is_beside(prose)
            for block in self._block[cell.start].group
            if block is not prose
        ):
            return False
        text = self._layer.text[cell.start : cell.end]
        if is_numeric_text(text):
            return True
        above = prose.lines.index(line) - 1
        return text.count(" ") < 4 and (above < 0 or prose.lines[above] not in prose.prose_lines)

    def _cells(self, row: SpanRow) -> SpanRow:
        """Returns the cells from left to right, or [] if their words are printed over each other."""
        if not _has_overlap(row):
            return row
        cells: SpanRow = []
        words = [(word, line) for line in row for word in self._layer.words(line)]
        words.sort(key=lambda pair: pair[0].left)
        if _has_overlap([word for word, _ in words]):
            return []
        previous = None
        for word, line in words:
            if line is previous and word.start >= cells[-1].end and word.start - cells[-1].end < 2:
                cells[-1] = cells[-1]._replace(end=word.end, right=word.right)
            else:
                cells.append(word)
            previous = line
        return cells


def _group_by_baseline(lines: list[TextSpan]) -> list[SpanRow]:
    """Returns each group of two or more lines that share a baseline, sorted from left to right."""
    levels: list[SpanRow] = []
    for line in sorted(lines, key=attrgetter("base")):
        if not line.height:
            continue
        if levels and line.base - (first := levels[-1][0]).base < ROW_TOLERANCE * min(line.height, first.height):
            levels[-1].append(line)
        else:
            levels.append([line])
    return [sorted(level, key=attrgetter("left")) for level in levels if len(level) > 1]


def _has_overlap(row: SpanRow) -> bool:
    return any(one.right - other.left > other.height * 0.4 for one, other in pairwise(row))
