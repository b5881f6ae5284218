import json
import os
import subprocess
import sys

import pytest

from pipeline.model import OPERATOR, Scope
from postroom.demo.documents import mail, pdf

LETTER = pdf("Engagement letter for Nelson", "The A&E fee is $48,500.00")
NOTES = "Nelson draft 請求書 [bold]:smile:[/bold] \x1b]0;title\x07\x1b[31m red \u2028 end"


@pytest.fixture
def ids(postroom):
    files = ("letter.pdf", LETTER), (f"[red]notes {'very ' * 20}long.txt", NOTES.encode()), ("bad.pdf", b"%PDF-1.4 x")
    postroom.add(mail(*files, subject="[/oops] Terms"), mailbox="ap")
    by_size = {found.size: found.id for found in postroom.library.attachments(OPERATOR)}
    return dict(zip(("letter", "notes", "bad"), (by_size[len(content)] for _, content in files), strict=True))


def records(result):
    return [json.loads(line) for line in result.stdout.decode().splitlines()]


def imported_by(*arguments, env=None):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from postroom.cli import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_search_and_read_import_only_what_they_use(postroom, ids):
    searching, reading = (
        imported_by("search", "fee", env=postroom.env),
        imported_by("read", ids["letter"], env=postroom.env),
    )
    libraries = "alembic boto3 celery cryptography fastapi httpx mcp numpy PIL pypdfium2 rapidfuzz"
    libraries += " sqlalchemy.dialects.postgresql sqlalchemy.orm"
    parts = "actions extract jobs library.compare library.reports library.tables sources unpack"
    unused = {*libraries.split(), *(f"pipeline.{part}" for part in parts.split()), "postroom.cli.run", "postroom.web"}
    assert not unused & (searching | reading)
    assert {"tantivy", "pipeline.library.search", "pipeline.search.analysis"} <= searching - reading


def test_help_imports_no_heavy_library():
    loaded = imported_by("--help")
    assert "typer" in loaded
    assert not {"sqlalchemy", "pydantic", "mcp", "celery", "fastapi", "rich.console"} & loaded


@pytest.mark.slow
def test_a_query_may_come_in_pieces_and_start_with_a_minus(shell, ids):
    (hit,) = records(shell("search", "-draft", "nelson", "--json", "fee"))
    assert (hit["id"], hit["passages"][0]["page"]) == (ids["letter"], 2)
    assert {found["id"] for found in records(shell("list", "-nelson", "--json"))} == {ids["bad"]}
    assert b"no option '--jsno'" in shell("search", "fee", "--jsno").stderr


def test_tables_keep_ids_whole_and_mail_as_text(shell, ids):
    for columns in ("40", "80", "140"):
        listed = shell("list", COLUMNS=columns).stdout.decode()
        assert all(id in listed for id in ids.values()) and "[red]notes" in listed
    for command in (["search", "draft"], ["read", ids["notes"]]):
        shown = shell(*command).stdout.decode()
        assert ids["notes"] in shown and "[bold]:smile:[/bold]" in shown
        assert "\x1b" not in shown and "\x07" not in shown


@pytest.mark.slow
def test_json_is_utf8_whatever_the_locale(postroom, shell, ids):
    (stored,) = postroom.library.pages(OPERATOR, ids["notes"])
    (read,) = records(shell("read", ids["notes"], "--json", PYTHONIOENCODING="ascii"))
    assert read["pages"][0]["text"] == stored.text
    assert shell("read", ids["notes"], PYTHONIOENCODING="ascii").returncode == 0


def test_read_does_the_rest_after_an_id_that_fails(shell, ids):
    result = shell("read", "att_none", ids["bad"], ids["letter"], "--pages", "2", "--json")
    assert [(read["id"], [page["page"] for page in read["pages"]]) for read in records(result)] == [
        (ids["letter"], [2])
    ]
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 2)


def test_get_writes_exact_bytes_and_overwrites_only_when_told(shell, folder, ids):
    (folder / "letter.pdf").write_bytes(b"mine")
    (folder / "old.pdf").write_bytes(b"old")
    shell("get", ids["letter"])
    shell("get", ids["letter"], "-o", "old.pdf")
    saved = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert saved == {"letter.pdf": b"mine", "letter (2).pdf": LETTER, "old.pdf": LETTER}
    assert shell("get", ids["letter"], "-o", "-").stdout == LETTER


def test_get_leaves_nothing_of_a_damaged_file(postroom, shell, folder, ids):
    stored = (postroom.program.settings.home / "store").rglob("*")
    (blob,) = (path for path in stored if path.is_file() and path.read_bytes() == LETTER)
    blob.write_bytes(LETTER[:100])
    assert shell("get", ids["letter"]).returncode == 1
    assert not list(folder.iterdir())


def test_link_prints_only_the_url(shell, ids):
    (url,) = shell("link", ids["letter"]).stdout.split()
    assert url.startswith(b"http")


def test_a_mistake_is_one_line(shell, ids):
    for result, cause in [
        (shell("get", ids["letter"], "-o", "missing/a.pdf"), "There is no folder"),
        (shell("link", "att_none"), "No attachment has the id"),
        (shell("status", POSTROOM_POLL_SECONDS="soon"), "POSTROOM_POLL_SECONDS"),
        (shell("token", "create", "bot"), "--all-mailboxes"),
        (shell("connect", "gmail", "a@example.com", "--credentials", "none.json"), "none.json"),
    ]:
        (line,) = result.stderr.decode().splitlines()
        assert (result.returncode, result.stdout) == (1, b"") and cause in line


@pytest.mark.slow
def test_a_closed_pipe_is_silent(shell, ids):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        assert [shell("list", *more, stdout=closed).stderr for more in ([], ["--json"])] == [b"", b""]


def test_an_empty_library_says_how_to_fill_it(shell):
    assert all(b"postroom import" in shell(command).stderr for command in ("list", "search", "status"))


def test_token_create_prints_only_a_working_token(postroom, shell):
    result = shell("token", "create", "bot", "--mailbox", "ap", "--mailbox", "legal")
    caller = postroom.program.tokens.caller(result.stdout.decode().strip())
    assert (caller.mailboxes, caller.scopes) == ({"ap", "legal"}, {Scope.READ})


def test_a_connected_mailbox_shows_in_status(shell):
    application = "--client-id", "11111111-2222-3333-4444-555555555555", "--tenant", "example.com"
    since = "--since", "2 March 2024"
    offline = dict.fromkeys(("POSTROOM_GRAPH_API_URL", "POSTROOM_MICROSOFT_LOGIN_URL"), "http://127.0.0.1:9")
    shell("connect", "outlook", "ap@example.com", *application, *since, POSTROOM_GRAPH_CLIENT_SECRET="s3", **offline)
    (mailbox,) = records(shell("status", "--json"))
    assert (mailbox["mailbox"], mailbox["provider"]) == ("ap@example.com", "graph")
    assert mailbox["since"] == "2024-03-02T00:00:00Z"
    assert b"ap@example.com" in shell("status").stdout
