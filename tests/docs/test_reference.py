"""Each reference table names exactly what the code has."""

import re

import anyio
import httpx
import mcp
import pytest

from mcp_server.server import build_server
from pipeline.errors import PostroomError
from pipeline.model import OPERATOR, MailboxState, Scope, Status
from pipeline.settings import Settings
from postroom.demo.documents import mail
from postroom.web.error_responses import HTTP_STATUS
from tests.docs.pages import PAGES, ROOT, names, page
from tests.support.rest import bearer, serving
from tests.support.routes import served_routes

SETTINGS = {f"POSTROOM_{name.upper()}": field for name, field in Settings.model_fields.items()}
SETTING_ROWS = [row for each in PAGES for row in each.rows("Setting") if row["Setting"]]
DEPENDS_ON_THE_MACHINE = {"POSTROOM_HOME", "POSTROOM_CONCURRENCY"}
LINKED_CONSOLE_ROUTES = {
    "GET /",
    "GET /attachments/{id}",
    "GET /attachments/{id}/pages/{first}",
    "GET /attachments/{id}/download",
    "GET /compare",
    "GET /invoices",
    "GET /health",
    "GET /login",
}


def first_column(rows):
    return sorted(name for row in rows for name in names(next(iter(row.values()))))


def test_each_setting_has_one_row():
    assert first_column(SETTING_ROWS) == sorted(SETTINGS)
    assert first_column(page("settings").rows("Setting")) == sorted(SETTINGS)


def test_each_default_is_the_one_in_the_code():
    for row in SETTING_ROWS:
        (name,) = names(row["Setting"])
        default = SETTINGS[name].default
        if name in DEPENDS_ON_THE_MACHINE or default in (None, frozenset()):
            assert not re.fullmatch(r"[\d,.]+|`[^`]*`", row["Default"]), f"{name} has no such default"
        elif isinstance(default, bool | str):
            assert row["Default"] == f"`{str(default).lower() if isinstance(default, bool) else default}`", name
        else:
            assert row["Default"] == f"{default:,g}", name


def test_no_page_names_a_setting_that_does_not_exist():
    texts = [each.text for each in PAGES] + [(ROOT / ".env.example").read_text()]
    named = set(re.findall(r"POSTROOM_[A-Z0-9_]+", "\n".join(texts)))
    assert named - set(SETTINGS) == {"POSTROOM_TOKEN"}  # which examples/invoices_to_csv.py reads


@pytest.fixture
def ask(postroom):
    """Asks an MCP server that offers every tool."""
    postroom.env |= {
        "POSTROOM_ALLOW_DRAFTS": "true",
        "POSTROOM_ALLOW_ORGANIZE": "true",
        "POSTROOM_SEND_TO": "example.com",
    }
    program = postroom.program
    server = build_server(
        program.library,
        lambda: OPERATOR,
        uploads=program.uploads,
        sending=program.sending,
        organizing=program.organizing,
        tags=program.tags,
    )

    async def session(question):
        async with mcp.Client(server) as client:
            return await getattr(client, question)()

    return lambda question: anyio.run(session, question)


def arguments(row):
    """Ignores names in parentheses, which are defaults or examples."""
    return set(names(re.sub(r"\([^)]*\)", "", row["Arguments"])))


def test_the_tools_and_their_arguments(ask):
    tools = {tool.name: tool.input_schema["properties"] for tool in ask("list_tools").tools}
    rows = {names(row["Tool"])[0]: row for row in page("mcp").rows("Tool")}
    assert {name: arguments(row) for name, row in rows.items()} == {name: set(each) for name, each in tools.items()}
    assert first_column(page("sending").rows("Argument")) == sorted(tools["send_email"])
    for name, row in rows.items():
        for argument, default, most in re.findall(r"`(\w+)` \((\d+(?:,\d+)*)[^)]*?([\d,]*)\)", row["Arguments"]):
            schema = tools[name][argument]
            assert (default, most) == (f"{schema['default']:,}", f"{schema['maximum']:,}" if most else "")


def test_the_resources_and_prompts(ask):
    templates = ask("list_resource_templates").resource_templates
    assert first_column(page("mcp").rows("URI")) == sorted(each.uri_template for each in templates)
    prompts = {each.name: {argument.name for argument in each.arguments} for each in ask("list_prompts").prompts}
    assert {names(row["Prompt"])[0]: arguments(row) for row in page("mcp").rows("Prompt")} == prompts


def test_the_error_codes():
    ours = [error for error in PostroomError.__subclasses__() if error.__module__ == PostroomError.__module__]
    assert first_column(page("mcp").rows("Code")) == sorted({error.code for error in ours})
    documented = {(names(row["Code"])[0], int(row["HTTP"])) for row in page("rest").rows("HTTP")}
    assert documented >= set(HTTP_STATUS.items())
    assert {code for code, _ in documented} == set(HTTP_STATUS)


def test_the_routes_and_their_parameters(postroom):
    """The page lists every route outside the console, and of the console's only the addresses that others link to."""
    served = served_routes(postroom)
    public = {name for name, route in served.items() if not route.of_console} | LINKED_CONSOLE_ROUTES
    documented = [(names(row["Route"])[0], set(names(row["Query"]))) for row in page("rest").rows("Route")]
    assert dict(documented) == {name: served[name].query for name in public}
    assert len(documented) == len(public)


def test_the_metrics_and_those_that_the_alerts_use(postroom):
    with serving(postroom) as api:
        text = httpx.get(api.base_url.join("/metrics"), headers=bearer(postroom, scope=Scope.ADMIN)).text
    served = re.findall(r"^# TYPE postroom_(\w+)", text, re.MULTILINE)
    assert first_column(page("monitoring").rows("`postroom_…`")) == sorted(served)
    assert set(re.findall(r"postroom_(\w+)", page("monitoring").text)) <= set(served)


def test_the_fields_of_the_record(postroom):
    (attachment,) = postroom.add(mail(("a.txt", b"text")))
    record = attachment.record()
    assert list(map(first_column, page("rest").tables("Field"))) == [sorted(record), sorted(record["message"])]


@pytest.mark.parametrize(
    ("name", "heading", "values"),
    [("rest", "Status", Status), ("monitoring", "State", MailboxState), ("access", "Scope", Scope)],
)
def test_the_statuses_states_and_scopes(name, heading, values):
    assert first_column(page(name).rows(heading)) == sorted(values)
