"""Extracts the visible text of HTML. Markup that the inscriptis library would lay out wrongly is rewritten first."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml import etree, html
from lxml.html import HtmlElement

from pipeline.extract.text.plain_text import NOT_TEXT, DecodedText, choose_charset, decode_text, read_start
from pipeline.model import Limits, Reading
from pipeline.text.table_cells import quote_cell

META_CHARSET = re.compile(rb"""<meta\s[^<>]{0,200}?charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
# Browsers show content after these end tags, such as a second invoice, but libxml2 may drop it.
DOCUMENT_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
# lxml parses these control characters, but then refuses to set text that contains one.
CONTROLS = re.compile(
    r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[1-8]|1[124-9]|2\d|3[01]|6553[45])(?!\d);?"
    r"|&#x0*(?:[1-8bcef]|1[\da-f]|fff[ef])(?![\da-f]);?",
    re.IGNORECASE,
)
HIDDEN_CSS = re.compile(r"(?:^|;)(?:display:none|visibility:hidden)")
STRIKETHROUGH_CSS = re.compile(r"text-decoration[\w-]*:[^;]*line-through")
SPACED_BY_CSS = re.compile(r"display:(?:inline-|table|flex|grid)|float:[lr]|position:absolute|(?:margin|padding)-[lr]")
INVISIBLE_TAGS = {"script", "style", "template", "title", "datalist"}
BLOCK_TAGS = {"table", "tr", "caption", "section", "center", "form", "fieldset", "legend", "dl", "dt", "dd", "hr"}
BLOCK_TAGS |= {"details", "summary", "textarea"}
LINE_BREAK_TAGS = {"br", "p", "div", "ul", "ol", "li", "pre", "address", "blockquote", *(f"h{n}" for n in range(1, 7))}
MAX_SPANNED_COLUMNS = 100  # limits the number of empty cells that spans add to a row
MAX_DEPTH = 2048  # libxml2's nesting limit, at which it stops with a fatal error


def read(file: Path, charset: str | None, limits: Limits) -> Reading:
    data, cut = read_start(file, limits, memory_per_byte=128)
    if not (source := decode_text(data, cut, choose_charset(META_CHARSET.search(data, 0, 8192), charset))):
        return NOT_TEXT
    return read_markup(source, limits)


def read_markup(source: DecodedText, limits: Limits, with_title: bool = True) -> Reading:
    root, source = parse_markup(source)
    return source.to_reading("" if root is None else visible_text(root, with_title), limits)


def parse_markup(source: DecodedText) -> tuple[HtmlElement | None, DecodedText]:
    """Also returns the source, which is marked as cut if the parser gave up."""
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    markup = CONTROLS.sub(" ", DOCUMENT_END.sub("", source.text))
    root = etree.fromstring(markup.encode() or b" ", parser)
    return root, replace(source, cut=source.cut or bool(parser.error_log.filter_from_fatals()))


def visible_text(root: HtmlElement, with_title: bool) -> str:
    title = " ".join((root.findtext("head/title") or "").split()) if with_title else ""
    elements = list(root.iter())  # kept alive, because lxml walks all ancestors whenever it frees an element
    _drop_hidden(root)
    _insert_field_values(root)
    _mark_deletions(root)
    spans: dict[HtmlElement, dict[int, int]] = {}  # a row span ends with its table, or its head, body or foot
    for row in list(root.iter("tr")):
        group = next(row.iterancestors("thead", "tbody", "tfoot", "table"), root)
        _join_cells(row, spans.setdefault(group, {}))
    for element in root.iter("a", "span"):
        if _needs_space_after(element):
            element.tail = " "
    for element in elements:
        _simplify(element)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_DEPTH + 1000))  # inscriptis recurses
    # The default profile puts spaces around every span, which splits words and amounts.
    body = Inscriptis(root, ParserConfig(css=CSS_PROFILES["strict"])).get_text().replace("\xa0", " ")
    lines = "\n".join(line.rstrip() for line in f"{title}\n\n{body}".split("\n"))
    return re.sub(r"\n{3,}", "\n\n", lines)


def _style(element: HtmlElement) -> str:
    return "".join(element.get("style", "").lower().split())


def _drop_hidden(root: HtmlElement) -> None:
    for element in root.iter():
        # A hidden html or body element is kept, since pages hide those only until a script has run.
        hidden = element.tag not in ("html", "body") and (
            "hidden" in element.attrib or HIDDEN_CSS.search(_style(element))
        )
        if hidden or element.tag in INVISIBLE_TAGS:
            element.tag = "template"
    etree.strip_elements(root, "template", with_tail=False)


def _insert_field_values(root: HtmlElement) -> None:
    for field in list(root.iter("input", "select")):
        kind = field.get("type", "").lower()
        if field.tag == "select":
            options = field.findall(".//option")
            chosen = [option for option in options if "selected" in option.attrib]
            default = [] if "multiple" in field.attrib else options[:1]
            value = ", ".join(option.text_content().strip() for option in chosen or default)
        elif kind in ("checkbox", "radio"):
            value = "[x]" if "checked" in field.attrib else "[ ]"
        else:
            value = "" if kind in ("hidden", "password") else field.get("value", "")
        field.clear(keep_tail=True)
        field.text = f" {value} "


def _mark_deletions(root: HtmlElement) -> None:
    """Marks each text node separately, so that no line or section of a long deletion looks like current text."""
    struck = set()
    for element in root.iter():
        inside = element.getparent() in struck
        if inside or element.tag in ("del", "s", "strike") or STRIKETHROUGH_CSS.search(_style(element)):
            struck.add(element)
            element.text = _mark_as_deleted(element.text)
        if inside:
            element.tail = _mark_as_deleted(element.tail)


def _mark_as_deleted(text: str | None) -> str | None:
    return f" [deleted: {text.strip()}] " if text and text.strip() else text


def _cell_span(cell: HtmlElement, name: str) -> int:
    digits = re.match(r"\s*0*([0-9]{1,6})", cell.get(name, ""))
    return int(digits[1]) if digits else 1


def _columns(cells: list[HtmlElement], spans: dict[int, int]) -> list[int]:
    """Returns each cell's column, and updates `spans`: by column, how many more rows a cell from above covers."""
    covered = set(spans)
    for column in covered:
        spans[column] -= 1
        if not spans[column]:
            del spans[column]
    columns, column = [], 0
    for cell in cells:
        while column in covered:
            column += 1
        columns.append(column)
        end = column + min(_cell_span(cell, "colspan") or 1, MAX_SPANNED_COLUMNS)
        if below := (_cell_span(cell, "rowspan") or sys.maxsize) - 1:  # rowspan=0 covers all remaining rows
            spans.update(dict.fromkeys(range(column, min(end, MAX_SPANNED_COLUMNS)), below))
        column = end
    return columns


def _join_cells(row: HtmlElement, spans: dict[int, int]) -> None:
    """Puts a row on one line. inscriptis would set multi-line cells side by side, and pad them to the longest."""
    cells = list(row.iterchildren("td", "th"))
    columns = _columns(cells, spans)
    if not any(columns) or row.find(".//table") is not None or not row.text_content().strip():
        return  # the row only serves the page layout
    for cell, column, following in zip(cells, columns, [*columns[1:], columns[-1]], strict=True):
        for inner in cell.iterdescendants(*LINE_BREAK_TAGS, *BLOCK_TAGS):
            inner.tag = "span"
            _surround(inner, " ", " ")
        cell.tag = "span"
        if "|" in (text := " ".join(cell.text_content().split())) and quote_cell(text) != text:
            _quote(cell)
        _surround(cell, " | " * column if cell is cells[0] else "", " | " * (following - column))


def _quote(cell: HtmlElement) -> None:
    """Quotes a cell that holds a lone pipe. Its markup is dropped, so that no space gets between text and quotes."""
    for inner in cell.iterdescendants():
        _simplify(inner)
    text = " ".join(cell.text_content().split())
    cell.clear(keep_tail=True)
    cell.text = quote_cell(text)


def _needs_space_after(element: HtmlElement) -> bool:
    """Whether two adjacent elements, such as menu links or a quantity and a price, rely on CSS for their spacing."""
    following = element.getnext()
    if element.tail or following is None or following.tag != element.tag:
        return False
    if element.tag == "a":
        return bool(element.get("href") != following.get("href"))
    digits = (element.text or "")[-1:].isdigit() and (following.text or "")[:1].isdigit()
    return bool(digits and element.get("class") != following.get("class"))


def _simplify(element: HtmlElement) -> None:
    style = _style(element)
    if element.tag in BLOCK_TAGS or element.tag in ("td", "th"):
        element.tag = "div"
    elif element.tag == "sup" and element.text:  # 12<sup>50</sup> is not 1250
        _surround(element, "^" if element.text[0].isdigit() else "", "")
    elif element.tag in ("label", "button") or SPACED_BY_CSS.search(style) or "display:block" in style:
        _surround(element, " ", " ")
    if "display:flex" in style or "display:grid" in style:
        for child in element:
            _surround(child, " ", " ")
    # inscriptis treats every display value except block as inline, and turns margins into runs of spaces.
    element.attrib.pop("style", None)
    if "white-space:pre" in style:
        element.set("style", "white-space:pre")


def _surround(element: HtmlElement, before: str, after: str) -> None:
    element.text = before + (element.text or "")
    element.tail = after + (element.tail or "")
