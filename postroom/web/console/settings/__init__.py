"""The console's settings pages, for the operator and for admins with all mailboxes."""

from postroom.web.console.settings import connect_mailbox, mailboxes, provider_sign_in

ROUTERS = (
    mailboxes.router,
    connect_mailbox.router,
    provider_sign_in.router,
    provider_sign_in.landing_router,
)
