"""The settings pages that list mailboxes, change what they take, and disconnect them."""

from fastapi import Request, Response

from postroom.web.console.pages import LibraryDependency, console_router, render
from postroom.web.console.writes import Admin

router = console_router()


@router.get("/settings")
def list_mailboxes(request: Request, admin: Admin, library: LibraryDependency) -> Response:
    mailboxes = [each for each in library.mailboxes(admin) if each.provider]
    return render(request, "settings/mailboxes.html", mailboxes=mailboxes)
