"""Shows a search hit's passage. The cells of a table's row are set apart, and its empty cells are left out."""

from collections.abc import Sequence

from markupsafe import Markup

from pipeline.library.tables.page_layout import has_cells, lines_of
from pipeline.model import Attachment
from pipeline.search.query.ranking_terms import RankingTerm
from pipeline.text.table_cells import split_cells
from postroom.web.console.document.marks import MarkedText

_BETWEEN_CELLS = Markup(' <span class="quiet">·</span> ')


def passage_html(text: str, file: Attachment, wanted: Sequence[RankingTerm] = ()) -> Markup:
    marked = MarkedText(text, wanted)
    rows = ([cell for _, cell in split_cells(text, line)] if has_cells(file) else [line] for line in lines_of(text))
    lines = (_BETWEEN_CELLS.join(marked.html(cell) for cell in row if cell.start < cell.end) for row in rows)
    return Markup("\n").join(lines)
