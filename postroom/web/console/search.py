"""The console's home page, which shows search hits or the newest attachments."""

from fastapi import Request, Response

from pipeline.errors import InvalidArgument
from pipeline.library.monitoring.empty_mailboxes import why_empty
from pipeline.model import Status
from pipeline.search.query.question import parse_question
from pipeline.search.query.ranking_terms import split_ranking_terms
from postroom.web.console import filters
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, redirect, render
from postroom.web.console.template_filters import STATUS_LABELS, url

router = console_router()

HITS_PER_PAGE = 20
FILE_TYPES = ("pdf", "document", "spreadsheet", "presentation", "image", "text", "email", "archive")


@router.get("/")
def search(
    request: Request, viewer: Viewer, library: LibraryDependency, q: str = "", cursor: str | None = None
) -> Response:
    args = request.query_params
    if args.keys() & filters.FILTER_NAMES:
        # Apply only the filters that the user changed, so that the others do not override the typed query.
        # `was` is the query with which the form was rendered.
        before = filters.values_from_query(args.get("was", ""))
        changed = {name: args[name] for name in filters.FILTER_NAMES if args.get(name, before[name]) != before[name]}
        return redirect(url("/", q=filters.rewrite_query(q, changed)))
    choices = {
        "mailbox": {name.lower(): name for name in library.mailbox_names(viewer)},
        "type": {each: "PDF" if each == "pdf" else each.capitalize() for each in FILE_TYPES},
        "status": {each.value: STATUS_LABELS[each] for each in Status},
    }
    form = {"q": q, "chosen": filters.values_from_query(q), "choices": choices, "cursor": cursor}
    try:
        results = library.search(viewer, q, HITS_PER_PAGE, cursor)
    except InvalidArgument as error:
        return render(request, "search.html", 400, **form, problem=error, results=None)
    if not (q.strip() or results.hits):
        reasons = why_empty(library.mailboxes(viewer))
        return render(request, "welcome.html", mailboxes=list(choices["mailbox"].values()), reasons=reasons)
    return render(
        request, "search.html", **form, problem=None, results=results, wanted=split_ranking_terms(parse_question(q))[0]
    )
