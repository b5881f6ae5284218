"""The routes that show and export the table of invoices."""

import io
from math import ceil
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from pipeline.errors import InvalidArgument
from postroom.invoice_files import write_invoices
from postroom.web.console.invoices.address import InvoicesAddress
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, redirect, render
from postroom.web.console.search.notes import linked_notes
from postroom.web.console.template_filters import url

router = console_router()

ROWS_PER_PAGE = 50
_MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}

Address = Annotated[InvoicesAddress, Query()]


@router.get("/invoices")
def invoices(request: Request, viewer: Viewer, library: LibraryDependency, address: Address) -> Response:
    rows = range((address.page - 1) * ROWS_PER_PAGE, address.page * ROWS_PER_PAGE)
    try:
        table = library.invoice_table(viewer, address.selection, range(0) if address.by else rows, address.by)
    except InvalidArgument as error:
        return render(request, "invoices/page.html", 400, address=address, table=None, groups=[], problem=error)
    groups = list(table.groups.items())
    if address.by != "supplier":
        groups.sort(key=lambda item: item[0] or "", reverse=True)
    last_page = max(ceil((len(groups) if address.by else table.count) / ROWS_PER_PAGE), 1)
    if address.page > last_page:  # tagging or erasing has shortened the table
        return redirect(address.url(page=last_page))
    shown = groups[rows.start : rows.stop]
    notes = linked_notes(library, viewer, table.notes, table.unread)
    return render(
        request, "invoices/page.html", address=address, table=table, groups=shown, last_page=last_page, notes=notes
    )


@router.get("/invoices/left-out")
def left_out(
    request: Request,
    viewer: Viewer,
    library: LibraryDependency,
    q: str = "",
    reason: str = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """Lists the files that a note below the table counts."""
    found, files = library.left_out_files(viewer, q, reason, range((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE))
    last_page = ceil(found.count / ROWS_PER_PAGE) if found else 1
    if page > last_page:
        return redirect(url("/invoices/left-out", q=q, reason=reason, page=last_page))
    place = {"q": q, "reason": reason, "page": page, "last_page": last_page}
    return render(request, "invoices/left_out.html", 200, left_out=found, files=files, **place)


@router.get("/invoices.{extension}")
def export(viewer: Viewer, library: LibraryDependency, extension: Literal["csv", "xlsx"], address: Address) -> Response:
    """The file is complete before the answer starts, so an error gives an error page and never a short file."""
    with io.BytesIO() as file:
        write_invoices(library.selected_invoices(viewer, address.selection), extension, file)
        content = file.getvalue()
    name = f"invoices-{address.dated or address.received}".rstrip("-")
    headers = {"Content-Disposition": f'attachment; filename="{name}.{extension}"'}
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[extension])
