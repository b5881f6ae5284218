"""Lists the HTTP routes that `postroom serve` has."""

import re
from dataclasses import dataclass

from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Cookie, Header, Path
from fastapi.routing import iter_route_contexts
from starlette.routing import Mount

from postroom.web.app import build_app
from postroom.web.console.pages import console_router


@dataclass(frozen=True)
class Route:
    query: set
    of_console: bool


def served_routes(postroom):
    """Maps a name such as "GET /healthz" to its route. HEAD and OPTIONS come with GET."""
    postroom.env |= {"POSTROOM_PUBLIC_URL": postroom.url, "POSTROOM_OAUTH_ISSUER": postroom.url}
    return dict(_routes_of(build_app(postroom.program, "127.0.0.1")))


def _routes_of(app, prefix=""):
    for route in iter_route_contexts(app.routes):
        path = prefix + re.sub(r":\w+}", "}", route.path)
        if not isinstance(route.original_route, Mount):
            query = _query_names(route.dependant) if hasattr(route, "dependant") else set()
            of_console = isinstance(route.original_route, console_router().route_class)
            for method in (route.methods or {"POST"}) - {"HEAD", "OPTIONS"}:  # /mcp names no method
                yield f"{method} {path}", Route(query, of_console)
        elif route.original_route.routes:
            yield from _routes_of(route.original_route, path)
        else:
            yield f"GET {path}/{{path}}", Route(set(), of_console=path == "/static")


def _query_names(dependant):
    """Includes the parameters of the route's dependencies, and the fields of a pydantic model."""
    return {
        each.alias for each in get_flat_params(dependant) if not isinstance(each.field_info, Path | Header | Cookie)
    }
