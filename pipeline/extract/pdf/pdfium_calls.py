"""Faster bindings for the PDFium functions that are called for every object, line or number of a page.

Most of the cost of these short calls is in ctypes, which converts each argument and releases the GIL. These bindings
do neither. Pass them only PDFium's own handles, `int`s and the results of `byref`.
"""

from collections.abc import Callable
from ctypes import PYFUNCTYPE, cast
from typing import Any

from pypdfium2 import raw


def _fast_binding(function: Any) -> Callable[..., Any]:
    bare = cast(function, PYFUNCTYPE(function.restype))
    bare.argtypes = None  # type: ignore[assignment]
    return bare


page_object = _fast_binding(raw.FPDFPage_GetObject)
form_object = _fast_binding(raw.FPDFFormObj_GetObject)
object_type = _fast_binding(raw.FPDFPageObj_GetType)
object_bounds = _fast_binding(raw.FPDFPageObj_GetBounds)
count_segments = _fast_binding(raw.FPDFPath_CountSegments)
character_origin = _fast_binding(raw.FPDFText_GetCharOrigin)
character_box = _fast_binding(raw.FPDFText_GetLooseCharBox)
character_angle = _fast_binding(raw.FPDFText_GetCharAngle)
is_generated = _fast_binding(raw.FPDFText_IsGenerated)
has_unicode_map_error = _fast_binding(raw.FPDFText_HasUnicodeMapError)
count_rectangles = _fast_binding(raw.FPDFText_CountRects)
