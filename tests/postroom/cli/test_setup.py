import json
import subprocess

import anyio
import mcp
import pytest

from postroom.demo.documents import mail
from tests.support.driver import Postroom
from tests.support.forked_command import COMMAND


@pytest.fixture
def postroom(tmp_path):
    folder = tmp_path / 'Zoë\'s "mail" $HOME'
    folder.mkdir()
    with Postroom(folder) as driver:
        yield driver


@pytest.mark.parametrize(
    ("client", "key"), [("Claude Desktop", "mcpServers"), ("cursor", "mcpServers"), ("VS Code", "servers")]
)
def test_stdout_is_the_json_of_that_client_with_absolute_paths(postroom, client, key):
    postroom.env["POSTROOM_HOME"] = "home"
    done = postroom.run("setup", client)
    server = json.loads(done.stdout)[key]["postroom"]
    assert (server["command"], server["args"]) == (COMMAND, ["mcp"])
    assert server["env"] == {"POSTROOM_HOME": str(postroom.home)}
    assert ".json" in done.stderr and "Warning" not in done.stderr


def test_the_claude_code_command_survives_a_shell(postroom):
    line = postroom.run("setup", "claude-code", "--mailbox", "AP").stdout
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()
    assert words[:5] == ["claude", "mcp", "add", "--env", f"POSTROOM_HOME={postroom.home}"]
    assert words[-6:] == ["postroom", "--", COMMAND, "mcp", "--mailbox", "ap"]


@pytest.mark.slow
def test_the_configuration_starts_a_working_server(postroom):
    (invoice,) = postroom.add(mail(("a.txt", b"invoice 1")))
    server = json.loads(postroom.run("setup", "claude-desktop").stdout)["mcpServers"]["postroom"]

    async def search():
        async with mcp.Client(mcp.StdioServerParameters(**server, cwd="/")) as client:
            return (await client.call_tool("search_attachments", {"query": "invoice"})).content[0].text

    assert invoice.id in anyio.run(search)


def test_settings_of_this_shell_alone_are_named_but_never_shown(postroom):
    postroom.home.mkdir()
    (postroom.home / ".env").write_text("POSTROOM_POLL_SECONDS=5\n")
    postroom.env |= {"POSTROOM_SECRET_KEY": "correct-horse-battery", "POSTROOM_POLL_SECONDS": "5"}
    done = postroom.run("setup", "cursor")
    assert "POSTROOM_SECRET_KEY" in done.stderr and "POLL_SECONDS" not in done.stderr
    assert "correct-horse" not in done.stdout + done.stderr


def test_an_unknown_client_is_told_the_known_ones(postroom):
    done = postroom.run("setup", "claude", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "claude-desktop, claude-code, cursor, vscode" in done.stderr
