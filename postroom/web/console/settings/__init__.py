"""The console's settings pages, for the operator and for admins with all mailboxes."""

from postroom.web.console.settings import (
    agent,
    connect_mailbox,
    mailboxes,
    passwords,
    provider_sign_in,
    rules,
    tokens,
    upload,
)

ROUTERS = (
    mailboxes.router,
    connect_mailbox.router,
    provider_sign_in.router,
    provider_sign_in.landing_router,
    rules.router,
    tokens.router,
    passwords.router,
    agent.router,
    upload.router,
)
