"""Today's code offers every command, flag, setting, MCP tool and route that a release offered."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from postroom.demo.documents import pdf
from tests.docs.pages import Page, names
from tests.support.driver import Postroom
from tests.support.paths import ROOT
from tests.support.routes import served_routes
from tests.system.release.comparison import assert_kept
from tests.system.release.releases import ReleasedPostroom

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PROSE = {"description", "title", "summary", "operationId"}
# A browser gets the file from this route either way: a48b8f9 redirects to it, and today's code sends it.
CONSOLE_DOWNLOAD = "GET /attachments/{id}/download"


def describe_command(source, home):
    command = [sys.executable, Path(__file__).with_name("describe_command.py"), source]
    env = os.environ | {"POSTROOM_HOME": str(home), "PYTHONDONTWRITEBYTECODE": ""}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout)


def test_commands_flags_arguments_and_settings(release, tmp_path):
    released, today = describe_command(release.source, tmp_path / "old"), describe_command(ROOT, tmp_path / "new")
    assert "--mailbox" in released["commands"]["postroom token create"]
    assert "POSTROOM_DATABASE_URL" in released["settings"]
    assert_kept(released, today)
    for command, known in released["commands"].items():
        required = {name for name, each in today["commands"][command].items() if each["required"]}
        assert required <= set(known), f"{command} requires something new"


def contract(schema, definitions):
    """A JSON schema without its prose and class names. Its lists of values and parameters may grow."""
    if isinstance(schema, list):
        return [contract(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return contract(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    schema = {key: each for key, each in schema.items() if not (key in PROSE and isinstance(each, str))}
    schema.pop("$defs", None)
    for key in ("enum", "required"):
        if isinstance(schema.get(key), list):
            schema[key] = dict.fromkeys(schema[key], True)
    if "parameters" in schema:
        schema["parameters"] = {each["name"]: each for each in schema["parameters"]}
    return {key: contract(each, definitions) for key, each in schema.items()}


def describe_mcp(client):
    def ask(method):
        request = {"jsonrpc": "2.0", "id": 1, "method": method}
        answer = client.post("/mcp", json=request, headers={"accept": "application/json, text/event-stream"})
        return answer.raise_for_status().json()["result"]

    schemas = {tool["name"]: tool["inputSchema"] for tool in ask("tools/list")["tools"]}
    return {
        "tools": {name: contract(schema, schema.get("$defs")) for name, schema in schemas.items()},
        "prompts": {
            prompt["name"]: {each["name"]: each["required"] for each in prompt["arguments"]}
            for prompt in ask("prompts/list")["prompts"]
        },
        "resources": {each["uriTemplate"]: True for each in ask("resources/templates/list")["resourceTemplates"]},
    }


def documented_routes(source):
    """Each route with its query parameters. In every version, tests/docs holds these tables against the code."""
    pages = [Page(path) for path in source.glob("docs/*.md") if path.stem in ("routes", "rest")]
    rows = [row for page in pages for row in page.rows("Route")]
    return {names(row["Route"])[0]: dict.fromkeys(names(row.get("Query", "")), True) for row in rows}


def describe_server(postroom, routes):
    postroom.env |= {"POSTROOM_PUBLIC_URL": postroom.url, "POSTROOM_OAUTH_ISSUER": postroom.url}
    postroom.env |= {"POSTROOM_ALLOW_DRAFTS": "true", "POSTROOM_SEND_TO": "example.com"}
    postroom.env |= {"POSTROOM_GOOGLE_CERTS_URL": f"{postroom.url}/certs"}
    postroom.run("import", postroom.write("invoice.pdf", pdf("Invoice 4711")))
    token = postroom.run("token", "create", "admin", "--all-mailboxes", "--scope", "admin").stdout.strip()
    postroom.serve()
    with httpx.Client(base_url=postroom.url, headers={"authorization": f"Bearer {token}"}, timeout=60) as client:
        (record,) = client.get("/api/v1/attachments").json()["items"]
        values = {"id": record["id"], "filename": "a.pdf", "first": 1, "page": 1, "rest": "a/b", "path": "absent.css"}
        openapi = client.get("/api/v1/openapi.json").json()

        def status(route):
            follows = route == CONSOLE_DOWNLOAD
            return client.request(*route.format(**values).split(), follow_redirects=follows).status_code

        return describe_mcp(client) | {
            "rest": contract(openapi["paths"], openapi["components"]["schemas"]),
            "statuses": {route: status(route) for route in routes},
        }


def test_mcp_tools_and_routes(release, tmp_path):
    routes = documented_routes(release.source)
    with Postroom(tmp_path / "routes") as postroom:
        assert_kept(routes, {name: dict.fromkeys(each.query, True) for name, each in served_routes(postroom).items()})
    with ReleasedPostroom(release, tmp_path / "old") as old, Postroom(tmp_path / "new") as new:
        released, today = describe_server(old, routes), describe_server(new, routes)
    assert {"search_attachments", "create_upload", "send_email"} <= set(released["tools"])
    assert released["statuses"]["GET /api/v1/attachments/{id}/text"] == 200
    assert_kept(released, today)
    for name, schema in released["tools"].items():
        assert today["tools"][name].get("required") == schema.get("required"), f"{name} requires something new"
