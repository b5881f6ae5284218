"""Renders the OpenAPI description as an HTML page that has no scripts and loads no other files."""

from importlib.resources import files

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from pipeline.model import Json
from postroom.web.console.template_filters import format_commands


def docs_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    templates = Environment(autoescape=True)
    templates.filters["commands"] = format_commands
    template = templates.from_string(files(__package__).joinpath("description.html").read_text("utf-8"))

    @router.get("/docs")
    def docs(request: Request) -> HTMLResponse:
        base_url = request.app.state.program.settings.public_url or f"{request.url.scheme}://{request.url.netloc}"
        page = template.render(api=request.app.openapi(), base_url=base_url, type_of=_describe_type)
        return HTMLResponse(page, headers={"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"})

    return router


def _describe_type(schema: Json) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_describe_type, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(schema["enum"])
    if "items" in schema:
        return f"list of {_describe_type(schema['items'])}"
    if "properties" in schema:
        return ", ".join(f"{name}: {_describe_type(each)}" for name, each in schema["properties"].items())
    name = str(schema.get("format") or schema.get("type", "any"))
    return f"{name}, {schema.get('minimum', 0):g} to {schema['maximum']:g}" if "maximum" in schema else name
