"""The console's settings pages, for the operator and for admins with all mailboxes."""

from postroom.web.console.settings import mailboxes

ROUTERS = (mailboxes.router,)
