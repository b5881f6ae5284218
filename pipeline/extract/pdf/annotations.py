"""Extracts a PDF page's annotations: form values, comments, strike-outs and insertions."""

import html
import re
from collections import defaultdict
from collections.abc import Callable
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from functools import cache

import pypdfium2
from pypdfium2 import raw

from pipeline.extract.pdf.glyphs.characters import Box
from pipeline.extract.pdf.strikethrough import find_struck_offsets
from pipeline.extract.pdf.text_layer import TextLayer, TextSpan

_IGNORED_SUBTYPES = {raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP}  # a popup repeats the note of its parent
_HIGHLIGHT_SUBTYPES = {raw.FPDF_ANNOT_HIGHLIGHT, raw.FPDF_ANNOT_UNDERLINE, raw.FPDF_ANNOT_SQUIGGLY}
_TICK_BOXES = {raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON}
_TAG = re.compile(r"<[^<>]*>")


class PageAnnotations:
    """Reads a page's annotations, and returns spans of the page's text with the annotations inserted."""

    def __init__(self, page: pypdfium2.PdfPage, layer: TextLayer, lines: list[TextSpan]) -> None:
        self.notes: list[str] = []  # annotations that have no position within the text
        self._layer, self._lines = layer, [line for line in lines if line.height]
        self._all_lines = lines
        self._form = page.formenv
        self._words, self._characters = cache(layer.words), cache(layer.characters)
        self._struck = find_struck_offsets(page, layer, self._lines, self._characters)
        # These map a character's offset to the (x position, text) pairs to insert before or after that character.
        self._before: defaultdict[int, list[tuple[float, str]]] = defaultdict(list)
        self._after: defaultdict[int, list[tuple[float, str]]] = defaultdict(list)
        # Superscripts get a ^. Search would normalise Unicode superscript digits, which joins them to the number.
        for offset in layer.superscript_offsets():
            self._before[offset].append((0, "^"))
        annotations = [raw.FPDFPage_GetAnnot(page, index) for index in range(raw.FPDFPage_GetAnnotCount(page))]
        # Strike-outs come first, so that no comment quotes struck text as current.
        annotations.sort(key=lambda annotation: raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_STRIKEOUT)
        for annotation in filter(None, annotations):
            self._read_annotation(annotation)
            raw.FPDFPage_CloseAnnot(annotation)
        self._changed = self._struck.union(self._before, self._after)
        self.changes_text = bool(self._changed)

    def text(self, span: TextSpan) -> str:
        text = self._layer.text
        if not self.changes_text or self._changed.isdisjoint(range(span.start, span.end)):
            return text[span.start : span.end]
        parts = []
        for n in range(span.start, span.end):
            before, after, struck = self._before.get(n, ()), self._after.get(n, ()), n in self._struck
            opens = struck and (n == span.start or before or n - 1 not in self._struck or n - 1 in self._after)
            closes = struck and (n == span.end - 1 or after or n + 1 not in self._struck or n + 1 in self._before)
            parts += [added for _, added in sorted(before)]
            parts.append(("[-" if opens else "") + text[n] + ("-]" if closes else ""))
            parts += [added for _, added in sorted(after)]
        return "".join(parts)

    def _read_annotation(self, annotation: raw.FPDF_ANNOTATION) -> None:
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind in _IGNORED_SUBTYPES or raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            return
        if kind == raw.FPDF_ANNOT_WIDGET:
            self._read_form_field(annotation)
            return
        note = string_entry(annotation, b"Contents") or _strip_markup(string_entry(annotation, b"RC"))
        about = ""
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            covered = self._covered_ranges(annotation)
            self._struck.update(n for start, end in covered for n in range(start, end))
            if not covered:
                self.notes.append("[Something on this page is struck out. Look at the page to see what.]")
            # Some editors copy the struck text into the note.
            note = note and (f"[-{note}-]" if note in self._text_of(covered) else note)
            about = " on struck-out text"
        elif kind == raw.FPDF_ANNOT_CARET and note:
            self._add_insertion(self._box(annotation), note)
            return
        elif kind in _HIGHLIGHT_SUBTYPES and note and (covered := self._covered_ranges(annotation)):
            struck = any(n in self._struck for start, end in covered for n in range(start, end))
            about = "" if struck else f' on "{self._text_of(covered)}"'
        if note:
            label = "Text box" if kind == raw.FPDF_ANNOT_FREETEXT else "Comment"
            author = string_entry(annotation, b"T")
            self.notes.append(f"[{label}{f' by {author}' if author else ''}{about}: {note}]")

    def _text_of(self, ranges: list[tuple[int, int]]) -> str:
        return " ".join(self._layer.text[start:end] for start, end in ranges)

    def _covered_ranges(self, annotation: raw.FPDF_ANNOTATION) -> list[tuple[int, int]]:
        """Returns the (start, end) offsets of the text under a highlight or a strike-out."""
        boxes, quad = [], raw.FS_QUADPOINTSF()
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            boxes.append(self._layer.box(min(xs), max(ys), max(xs), min(ys)))
        found = []
        for left, top, right, bottom in boxes or [self._box(annotation)]:
            for line in self._all_lines:
                if line.height and not top - line.height < line.base < bottom + line.height:
                    continue
                inside = [
                    character
                    for character in self._characters(line)
                    if left <= (character.left + character.right) / 2 <= right
                    and abs(character.base - character.height * 0.25 - (top + bottom) / 2)
                    <= max((bottom - top) / 2, character.height * 0.3)
                ]
                if inside:
                    found.append((inside[0].start, inside[-1].end))
        return found

    def _add_insertion(self, box: Box, text: str) -> None:
        left, top, right, bottom = box
        x, y = (left + right) / 2, (top + bottom) / 2
        near = [
            line
            for line in self._lines
            if abs(line.base - y) < line.height and line.left - 2 * line.height < x < line.right + 2 * line.height
        ]
        if not near:
            self.notes.append(f"[Inserted text: {text}]")
            return
        line = min(near, key=lambda line: abs(line.base - y))
        if to_left := [one for one in self._characters(line) if one.left + one.right < 2 * x]:
            self._after[to_left[-1].start].append((x, f"[+{text}+]"))
        else:
            self._before[line.start].append((x, f"[+{text}+]"))

    def _read_form_field(self, widget: raw.FPDF_ANNOTATION) -> None:
        kind = raw.FPDFAnnot_GetFormFieldType(self._form, widget) if self._form else -1
        state = string_entry(widget, b"AS")
        tick = kind in _TICK_BOXES or (kind < 0 and bool(state))
        if tick:
            ticked = state != "Off" if state else raw.FPDFAnnot_IsChecked(self._form, widget)
            value = "[x]" if ticked else "[ ]"
        else:
            value = self._field_value(widget, kind)
        if value and not self._place_at_label(self._box(widget), value, tick):
            name = _get_string(raw.FPDFAnnot_GetFormFieldAlternateName, self._form, widget) or _get_string(
                raw.FPDFAnnot_GetFormFieldName, self._form, widget
            )
            self.notes.append(f"[Form field {name or string_entry(widget, b'T')}: {value}]")

    def _field_value(self, widget: raw.FPDF_ANNOTATION, kind: int) -> str:
        if kind < 0:  # merging files often leaves fields behind that the form no longer lists
            return string_entry(widget, b"V")
        if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
            options = range(raw.FPDFAnnot_GetOptionCount(self._form, widget))
            if chosen := [n for n in options if raw.FPDFAnnot_IsOptionSelected(self._form, widget, n)]:
                return ", ".join(_get_string(raw.FPDFAnnot_GetOptionLabel, self._form, widget, n) for n in chosen)
        return _get_string(raw.FPDFAnnot_GetFormFieldValue, self._form, widget)

    def _place_at_label(self, box: Box, value: str, tick: bool) -> bool:
        """Inserts a value at the label left of or above it (or right of a tick box). Returns False if there is none."""
        left, top, right, bottom = box
        beside = [line for line in self._lines if top < line.base - line.height * 0.25 < bottom]
        # A tall field's label is the first line beside it. A one-line field's label is the line nearest its middle.
        label_y = min((top + bottom) / 2, top + 10)
        words = [word for line in beside for word in self._words(line)]
        distance = {word: 3 * abs(word.base - word.height * 0.25 - label_y) for word in words}
        on_left = min((w for w in words if w.left < left), key=lambda w: left - w.right + distance[w], default=None)
        on_right = min((w for w in words if w.left >= left), key=lambda w: w.left - right + distance[w], default=None)
        above = [
            word
            for line in self._lines
            if -line.height < top - line.base < line.height and line not in beside
            for word in self._words(line)
            if left - word.height < word.left < right
        ]
        if tick and on_right and on_right.left - right < (min(left - on_left.right, 30) if on_left else 30):
            self._before[on_right.start].append((left, f"{value} "))
        elif on_left:
            # In a grid or a two-column form, a field is far from its row's label and has its own heading above it.
            headed = above and left - on_left.right > 6 * on_left.height and abs(above[0].left - left) < above[0].height
            if headed and self._layer.text[on_left.end - 1] != ":":
                value = f"({self._text_of([(word.start, word.end) for word in above]).rstrip(':')}: {value})"
            self._after[on_left.end - 1].append((left, f" {value}"))
        elif above:
            self._after[max(above, key=lambda word: word.right).end - 1].append((left, f" {value}"))
        else:
            return False
        return True

    def _box(self, annotation: raw.FPDF_ANNOTATION) -> Box:
        rect = raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, rect)
        (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
        return self._layer.box(left, top, right, bottom)


def string_entry(annotation: raw.FPDF_ANNOTATION, key: bytes) -> str:
    return _get_string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _strip_markup(markup: str) -> str:
    return " ".join(html.unescape(_TAG.sub("", markup.replace("</p>", " "))).split())


def _get_string(getter: Callable[..., int], *arguments: object) -> str:
    """Calls a PDFium function that fills a UTF-16 buffer, and returns the text on one line."""
    size = getter(*arguments, None, 0)
    if size <= 2:
        return ""
    buffer = create_string_buffer(size)
    getter(*arguments, cast(buffer, POINTER(c_ushort)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
