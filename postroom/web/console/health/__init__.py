"""The console's Health pages: the overview, the lists that its counts open, and trying failed work again."""

from postroom.web.console.health import lists, overview, retry
from postroom.web.console.pages import console_router

router = console_router()
for view in (overview, lists, retry):
    router.include_router(view.router)
