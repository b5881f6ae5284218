import getpass
import json
import os
import sys
import tomllib

import anyio
import mcp
import pytest

from pipeline.errors import PostroomError
from pipeline.operating_system.shell_quoting import join_for_windows
from pipeline.operating_system.user_folders import UserFolders
from postroom.cli.run.setup import CLIENT_HELP
from postroom.clients import edit_json
from postroom.clients.install import client_file, installed_clients, write_configuration
from postroom.clients.known import CLIENTS
from postroom.clients.replace_file import replace_file
from postroom.demo.documents import mail
from tests.support.forked_command import COMMAND

VARIABLES = ["XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "WSL_DISTRO_NAME"]
SERVER = {"command": "/bin/postroom", "args": ["mcp"], "env": {"POSTROOM_HOME": "/mail"}}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """The user's home folder. No test may reach the files of the real user."""
    folder = tmp_path / "user"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(folder))
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def setup(postroom, user):
    postroom.env |= {"HOME": str(user)} | dict.fromkeys(VARIABLES, "")
    return lambda *words, **options: postroom.run("setup", *words, "--write", **options)


def given(client, content):
    path = client_file(CLIENTS[client])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write(client, *options):
    return " ".join(write_configuration(CLIENTS[client], ["/bin/postroom", "mcp", *options], "/mail"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("client", "system", "name", "key"),
    [
        ("claude-desktop", "linux", ".config/Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-desktop", "darwin", "Library/Application Support/Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-desktop", "win32", "Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-code", "linux", ".claude.json", "mcpServers"),
        ("cursor", "linux", ".cursor/mcp.json", "mcpServers"),
        ("vscode", "linux", ".config/Code/User/mcp.json", "servers"),
        ("codex", "linux", ".codex/config.toml", "mcp_servers"),
        ("gemini-cli", "linux", ".gemini/settings.json", "mcpServers"),
    ],
)
def test_a_missing_file_is_created_once(user, monkeypatch, client, system, name, key):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        assert installed_clients() == []
        assert "Added" in write(client) and "already" in write(client)
        assert installed_clients() == [CLIENTS[client]]
    assert list(files(user)) == [user / name]
    server = (tomllib if client == "codex" else json).loads((user / name).read_text())[key]["postroom"]
    assert server == SERVER | ({"type": "stdio"} if client in ("claude-code", "cursor", "vscode") else {})
    assert (user / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini-cli", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_a_client_s_own_variable_moves_its_file(user, monkeypatch, client, variable, name):
    monkeypatch.setenv(variable, str(user / "other"))
    write(client)
    assert list(files(user)) == [user / "other" / name]


def test_the_packaged_claude_desktop_gets_the_file_that_it_reads(user):
    folders = UserFolders(user, user / "Roaming", user / "Packages")
    private = user / "Packages/Claude_abc/LocalCache/Roaming/Claude/claude_desktop_config.json"
    private.parent.mkdir(parents=True)
    assert CLIENTS["claude-desktop"].locate(folders) == private
    for path in (user / "Roaming/Claude/claude_desktop_config.json", private):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        assert CLIENTS["claude-desktop"].locate(folders) == path


def test_comments_tabs_line_endings_and_the_byte_order_mark_stay():
    start = '\ufeff// Zoë\r\n{\r\n\t"servers": {\r\n\t\t"a": {"url": "http://a/*,]", "n": 1.0E+5}'
    comment, end = " // first }", '\r\n\t}, /* "servers": */\r\n\t"inputs": [1,],\r\n}'
    path = given("vscode", start + comment + end)
    write("vscode")
    entry = '\n"postroom": ' + json.dumps({"type": "stdio"} | SERVER, indent="\t")
    assert path.read_bytes().decode() == start + "," + comment + entry.replace("\n", "\r\n\t\t") + end


@pytest.mark.parametrize(
    "text",
    [
        "",
        "// kept",
        "{/* kept */}",
        '{"a":1, // kept\n}',
        '{"a":"\u2028\\\\"/* kept */,}',
        '{"mcpServers": null}',
        '{"mcpServers": {}, "mcpServers": {}}',
        '{\r\n"mcpServers": {"postroom": {"args": ["a", // kept\n"b"], "env": {}}}\n}',
    ],
)
def test_json_of_any_layout_gets_the_entry(text):
    path = given("gemini-cli", text)
    write("gemini-cli")
    edited = path.read_bytes().decode()
    expected = edit_json.parse(text, allow_comments=True) | {"mcpServers": {"postroom": SERVER}}
    assert edit_json.parse(edited, allow_comments=True) == expected
    assert edited.count("kept") == text.count("kept") and "already" in write("gemini-cli")


@pytest.mark.parametrize(
    "text",
    [
        'model = "a" # kept',
        '# kept\r\n[mcp_servers.a]\r\ncommand = "a"\r\n\r\n[b]\r\nc = """\r\nd"""\r\n',
        '[mcp_servers.a]\ncommand = "a"\n[b]\nc = 1 # kept\n[mcp_servers.d]\ncommand = "d"\n',
        '[mcp_servers]\na = { command = "a" } # kept\n',
        'mcp_servers = { a = { command = "a" } } # kept\n',
        'mcp_servers.a.command = "a" # kept\nmodel = "b"\n[c]\nd = 1\n',
        'mcp_servers.postroom.command = "a" # kept\nmodel = "b"\n',
        '[mcp_servers]\npostroom = { command = "a" } # kept\n',
        '[mcp_servers.postroom]\ncommand = "a" # kept\nargs = [\n  "a", # kept\n  "b",\n]\n',
        '[mcp_servers.postroom]\ncommand = "a"\n[b]\n# kept\n[mcp_servers.postroom.env]\nPOSTROOM_HOME = "c"\n',
    ],
)
def test_toml_of_any_layout_gets_the_entry(text):
    path = given("codex", text)
    write("codex")
    edited, expected = path.read_bytes().decode(), tomllib.loads(text)
    expected.setdefault("mcp_servers", {})["postroom"] = SERVER
    assert tomllib.loads(edited) == expected
    assert edited.count("# kept") == text.count("# kept") and "already" in write("codex")
    assert edited.count("\r") == (edited.count("\n") if "\r" in text else 0)


def test_a_new_toml_section_separates_no_comment_from_its_table():
    text = '[mcp_servers.a]\ncommand = "a"\n\n# About b.\n[b]\nc = 1\n'
    path = given("codex", text)
    write("codex")
    assert path.read_text().startswith(text + "\n[mcp_servers.postroom]\n")


def test_the_user_s_additions_to_the_entry_stay_and_a_dropped_limit_is_reported():
    entry = {"timeout": 5, "command": "old", "args": ["--key", "hunter2", "--mailbox", "ap"], "env": {"A": "b"}}
    path = given("claude-desktop", json.dumps({"mcpServers": {"postroom": entry}}))
    report = write("claude-desktop")
    server = json.loads(path.read_text())["mcpServers"]["postroom"]
    assert server == SERVER | {"timeout": 5, "env": {"A": "b", "POSTROOM_HOME": "/mail"}}
    assert "no longer has --mailbox ap" in report and "hunter2" not in report


def test_a_link_and_permissions_stay_and_each_change_has_its_own_backup(user):
    link, target = user / ".claude.json", user / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o640)
    link.symlink_to(target.name)
    write("claude-code")
    second = target.read_text()
    write("claude-code", "--mailbox", "ap")
    assert link.is_symlink() and "--mailbox" in target.read_text() and target.stat().st_mode & 0o777 == 0o640
    backups = sorted(set(files(user)) - {link, target})
    assert [(path.read_text(), path.stat().st_mode & 0o777) for path in backups] == [("{}", 0o600), (second, 0o600)]


@pytest.mark.parametrize(
    ("client", "content", "reason"),
    [
        ("cursor", '{"key": "hunter2"\n"b": 1}', "line 2"),
        ("cursor", "{,}", "not valid"),
        ("cursor", "{} /* open", "not valid"),
        ("cursor", '{"a": NaN}', "not valid"),
        ("cursor", "[]", "top level"),
        ("cursor", '{"mcpServers": []}', "mcpServers does not"),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        ("claude-desktop", "{} // Claude Desktop cannot read a comment.", "not valid JSON"),
        ("codex", 'key = "hunter2', "not valid TOML"),
        ("codex", '[mcp_servers.postroom]\nurl = "http://127.0.0.1/hunter2"', "has a URL"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_alone(user, client, content, reason):
    given(client, content)
    before = files(user)
    with pytest.raises(PostroomError, match=reason) as refusal:
        write(client)
    assert files(user) == before and "hunter2" not in str(refusal.value)


def test_a_read_only_file_is_left_alone(user, setup):
    path = given("cursor", "{}")
    path.chmod(0o444)
    done = setup("cursor", check=False)
    assert done.returncode == 1 and "read-only" in done.stderr and files(user) == {path: b"{}"}


def test_what_the_client_wrote_in_the_meantime_is_not_overwritten(user):
    path = given("claude-code", '{"new": 1}')
    with pytest.raises(PostroomError, match="just changed"):
        replace_file(path, b"{}", b'{"ours": 1}')
    assert path.read_text() == '{"new": 1}' and not list(user.glob("*.part"))


@pytest.mark.slow
def test_inside_wsl_a_windows_client_gets_a_command_that_works(postroom, setup, user, tmp_path):
    """Three scripts take the place of Windows' programs."""
    variables = r"USERPROFILE=C:\Zoë & Al|APPDATA=C:\Zoë & Al\Roaming|LOCALAPPDATA=C:\Zoë & Al\Local"
    (tmp_path / "variables").write_bytes(variables.replace("|", "\r\n").encode("utf-16-le"))
    (tmp_path / "bin").mkdir()
    for name, script in {
        "cmd.exe": f"cat '{tmp_path}/variables'",
        "wslpath": f"printf '%s\\n' '{tmp_path}'/\"$2\" | tr '\\\\' /",
        "wsl.exe": 'shift 5; unset POSTROOM_HOME; exec "$@"',
    }.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    postroom.env |= {"WSL_DISTRO_NAME": "Ubuntu", "PATH": path}
    (invoice,) = postroom.add(mail(("a.txt", b"invoice 1")))

    setup("claude-desktop")
    setup("Gemini")

    assert json.loads((user / ".gemini/settings.json").read_text())["mcpServers"]["postroom"]["command"] == COMMAND
    written = tmp_path / "C:/Zoë & Al/Roaming/Claude/claude_desktop_config.json"
    server = json.loads(written.read_text())["mcpServers"]["postroom"]
    assert [server["command"], *server["args"][:5]] == ["wsl.exe", "-d", "Ubuntu", "-u", getpass.getuser(), "--exec"]

    async def search():
        async with mcp.Client(mcp.StdioServerParameters(**server | {"env": {"PATH": path}})) as client:
            return (await client.call_tool("search_attachments", {"query": "invoice"})).content[0].text

    assert invoice.id in anyio.run(search)

    (tmp_path / "bin/cmd.exe").write_text("#!/bin/sh\nexit 1\n")
    assert "wsl.conf" in setup("cursor", check=False).stderr


def test_words_are_quoted_for_windows_shells():
    words = ["claude", r"C:\bin\postroom.exe", "--", r"HOME=C:\R&D", "C:\\My mail\\", "ap@example.com"]
    assert join_for_windows(words) == r'claude C:\bin\postroom.exe "--" "HOME=C:\R&D" "C:\My mail\\" ap@example.com'


def test_the_help_names_every_client():
    assert ", ".join(CLIENTS) in CLIENT_HELP
