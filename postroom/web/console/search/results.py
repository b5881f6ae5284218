"""The home page. A query with words gets ranked hits, and any other gets the files that `postroom list` lists."""

from collections.abc import Sequence

from fastapi import Request, Response

from pipeline.errors import InvalidArgument
from pipeline.library.monitoring.empty_mailboxes import why_empty
from pipeline.library.results import Hit
from pipeline.model import Status
from pipeline.search.query.query_scope import QueryScope
from pipeline.search.query.question import parse_question
from pipeline.search.query.ranking_terms import split_ranking_terms
from postroom.web.console.pages import LibraryDependency, Viewer, console_router, redirect, render
from postroom.web.console.search import filters
from postroom.web.console.search.notes import count_links, linked_notes
from postroom.web.console.search.trail import Trail
from postroom.web.console.template_filters import STATUS_LABELS, url

router = console_router()

HITS_PER_PAGE = 20
FILE_TYPES = ("pdf", "document", "spreadsheet", "presentation", "image", "text", "email", "archive")


@router.get("/")
def search(request: Request, viewer: Viewer, library: LibraryDependency, q: str = "", cursor: str = "") -> Response:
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
    form = {"q": q, "chosen": filters.values_from_query(q), "choices": choices}
    try:
        words, narrowing = split_ranking_terms(parse_question(q))
        results = (library.search if words else library.browse)(viewer, q, HITS_PER_PAGE, cursor)
    except InvalidArgument as error:
        return render(request, "search.html", 400, **form, problem=error, results=None)
    if not (q.strip() or cursor or results.hits):
        reasons = why_empty(library.mailboxes(viewer))
        return render(request, "welcome.html", mailboxes=list(choices["mailbox"].values()), reasons=reasons)
    folded = [hit.attachment.id for hit in results.hits if words and hit.copy_count]
    copies = [(id, f"copyof:{id} {QueryScope(tuple(narrowing)).written}".strip()) for id in folded]
    return render(
        request,
        "search.html",
        **form,
        problem=None,
        results=results,
        ranked=bool(words),
        narrowed=bool(narrowing),
        groups=_grouped(results.hits),
        trail=Trail(q, cursor, " ".join(results.corrections)),
        copies=dict(count_links(library, viewer, copies)),
        notes=linked_notes(library, viewer, results.notes, results.unread),
    )


def _grouped(hits: Sequence[Hit]) -> dict[str, list[Hit]]:
    """Keeps the order of the hits within each group, and leaves out an empty group."""
    groups: dict[str, list[Hit]] = {"full": [], "partial": [], "meaning": []}
    for hit in hits:
        groups["meaning" if hit.by_meaning else "partial" if hit.missing else "full"].append(hit)
    return {name: members for name, members in groups.items() if members}
