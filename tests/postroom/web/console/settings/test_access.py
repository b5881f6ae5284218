"""The console's pages for rules, tokens, passwords, agents and uploads, without a browser."""

import json
import socket
import tomllib
from datetime import timedelta

import pytest

from pipeline.errors import Forbidden
from pipeline.model import MB, OPERATOR, Caller, Scope, now
from postroom.clients.known import CLIENTS
from postroom.demo.documents import mail
from tests.postroom.web.console.counts import check_counts
from tests.postroom.web.console.site import console, csrf_token, document, post, texts
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.samples.locked_files import aes_zip
from tests.support.services.webhook_receiver import receiving

PAYROLL = "payroll@example.com"
TOKEN = {"name": "clerk", "mailbox": "ours", "scope": ["read", "upload"], "days": "7"}
PAGES = ["/settings/rules", "/settings/tokens", "/settings/passwords", "/settings/agent"]
WRITES = {
    "/settings/rules": {"name": "new", "tags": "new", "origin": "live"},
    "/settings/rules/remove": {"name": "pay"},
    "/settings/tokens": TOKEN,
    "/settings/tokens/revoke": {"name": "kept"},
    "/settings/passwords": {"name": "new", "password": "secret"},
    "/settings/passwords/remove": {"name": "kept"},
}


def audited(site, action):
    rows = site.postroom.library.audit_trail(OPERATOR, since=None, by=None, action=action, limit=100)
    return [(row.caller, row.subject, row.detail.get("outcome")) for row in reversed(rows)]


def listed(page, id):
    return sorted(texts(page, f"//*[@id='{id}']//li//a"))


def problem(answer, status=400):
    [text] = texts(document(answer, status), "//*[@role='alert']")
    return text


def upload(client, name, content):
    return post(client, "/upload", files={"file": (name, content)})


def test_token_is_shown_once_and_works_until_it_is_revoked(empty, caplog):
    caplog.set_level("DEBUG")
    admin = empty.visitor(empty.token(scope=Scope.ADMIN, name="ada"))
    answer = post(admin, "/settings/tokens", TOKEN)
    [secret] = texts(document(answer), "//*[@id='secret']")
    tokens = empty.postroom.program.tokens
    assert tokens.caller(secret) == Caller("token:clerk", frozenset({"ours"}), frozenset({Scope.READ, Scope.UPLOAD}))
    assert round((tokens.records()[-1].expires_at - now()) / timedelta(days=1)) == 7
    assert answer.headers["Cache-Control"] == "no-store"

    reloaded = post(admin, "/settings/tokens", TOKEN)
    assert "exists" in problem(reloaded)
    assert [each.name for each in tokens.records()].count("clerk") == 1
    audit = str(empty.postroom.rows("SELECT * FROM audit"))
    assert secret not in reloaded.text + admin.get("/settings/tokens").text + str(answer.headers) + caplog.text + audit

    assert post(admin, "/settings/tokens/revoke", {"name": "clerk"}).status_code == 303
    assert tokens.caller(secret) is None
    assert audited(empty, "token.create")[-2:] == [("token:ada", "clerk", "done"), ("token:ada", "clerk", "refused")]
    assert audited(empty, "token.revoke") == [("token:ada", "clerk", "done")]


@pytest.mark.parametrize(
    ("path", "form", "words"),
    [
        ("/settings/tokens", TOKEN | {"mailbox": []}, "Say what the token may see"),
        ("/settings/tokens", TOKEN | {"all_mailboxes": "true"}, "Say what the token may see"),
        ("/settings/tokens", TOKEN | {"scope": []}, "at least one scope"),
        ("/settings/tokens", TOKEN | {"name": " "}, "Give the token a name"),
        ("/settings/rules", {"name": "a", "origin": "live"}, "give “Webhook URL”, “Tags”"),
        ("/settings/rules", {"name": "a", "origin": "live", "url": "ftp://a"}, "“Webhook URL” takes an http"),
        ("/settings/rules", {"name": "a", "tags": "a"}, "“Fires for”"),
        ("/settings/rules/test", {"origin": "live", "query": "form:ann"}, "is no operator"),
        ("/settings/passwords", {"name": "a", "password": "hunter2", "senders": "@@"}, "“Senders” takes an address"),
        ("/settings/passwords", {"name": "a"}, "A password has 1 to"),
    ],
)
def test_wrong_form_is_shown_again_with_the_reason(operator, path, form, words):
    answer = post(operator, path, form)
    assert words in problem(answer)
    assert document(answer, 400).xpath("//label/input[@name='name']/@value") == [form.get("name", "")]
    assert "hunter2" not in answer.text


@pytest.mark.slow
def test_rule_is_tested_added_and_removed(empty):
    admin, postroom = empty.visitor(), empty.postroom
    empty.add(mail(("old.txt", b"A quokka."), ("other.txt", b"A wombat.")))
    upload(admin, "recent.txt", b"Another quokka.")
    postroom.drain()
    with receiving() as receiver:
        form = {"name": "pay", "query": "quokka", "url": f"{receiver.url}/private", "tags": "a, b", "origin": "upload"}
        tested = post(admin, "/settings/rules/test", form)
        assert (listed(document(tested), "fired"), listed(document(tested), "not-fired")) == (
            ["recent.txt"],
            ["old.txt"],
        )
        check_counts(admin, tested)
        postroom.drain()
        assert (receiver.requests, postroom.library.rules(OPERATOR), postroom.attachments("tag:a")) == ([], [], [])

        [secret] = texts(document(post(admin, "/settings/rules", form)), "//*[@id='secret']")
        assert "already" in problem(post(admin, "/settings/rules", form))
        upload(admin, "new.txt", b"A third quokka.")
        postroom.drain()
        assert [event["data"]["filename"] for event in receiver.events(secret)] == ["new.txt"]
    assert [each.filename for each in postroom.attachments("tag:a tag:b")] == ["new.txt"]
    stored = admin.get("/settings/rules", params={"test": "pay"})
    assert listed(document(stored), "fired") == ["new.txt", "recent.txt"]
    assert secret not in stored.text and "/private" not in stored.text
    assert post(admin, "/settings/rules/remove", {"name": "pay"}).status_code == 303
    assert postroom.library.rules(OPERATOR) == []


@pytest.mark.slow
def test_password_page_shows_which_files_opened(empty):
    admin = empty.visitor()
    files = ("march.pdf", locked_pdf("hunter2")), ("april.pdf", locked_pdf("other"))
    empty.add(mail(*files, ("year.zip", aes_zip(("a.txt", b"Salaries", "hunter2"))), sender=PAYROLL))
    empty.add(mail(("stranger.pdf", locked_pdf("hunter2")), sender="eve@example.org"))
    [link] = document(admin.get(empty.path("march.pdf"))).xpath("//a[.='Add its password']/@href")
    assert document(admin.get(link)).xpath("//input[@name='senders']/@value") == [PAYROLL]

    form = {"name": "pay", "senders": PAYROLL, "password": "hunter2"}
    result = post(admin, "/settings/passwords", form).headers["Location"]
    waiting = admin.get(result)
    assert "Refresh" in waiting.headers and "march.pdf" in listed(document(waiting), "waiting")
    empty.postroom.drain()
    done = admin.get(result)
    assert (listed(document(done), "opened"), listed(document(done), "locked")) == (
        ["march.pdf", "year.zip"],
        ["april.pdf"],
    )
    assert "Refresh" not in done.headers
    check_counts(admin, done)

    wrong = post(admin, "/settings/passwords", form | {"name": "wrong", "password": "typo"}, follow_redirects=True)
    empty.postroom.drain()
    assert "opened no file" in admin.get(wrong.url).text
    assert "hunter2" not in admin.get("/settings/passwords").text + str(empty.postroom.rows("SELECT * FROM audit"))
    assert post(admin, "/settings/passwords/remove", {"name": "pay"}).status_code == 303
    assert [each.name for each in empty.postroom.program.passwords.records()] == ["wrong"]
    assert audited(empty, "password.add") == [("operator", "pay", "done"), ("operator", "wrong", "done")]


def test_password_opens_a_file_that_was_not_read_yet(empty):
    admin = empty.visitor()
    upload(admin, "march.pdf", locked_pdf("hunter2"))
    assert [each.status for each in empty.postroom.attachments()] == ["pending"]
    post(admin, "/settings/passwords", {"name": "pay", "password": "hunter2"})
    empty.postroom.drain()
    assert [each.status for each in empty.postroom.attachments()] == ["ready"]


def test_agent_page_has_each_clients_configuration(site, operator):
    page = document(operator.get("/settings/agent", params={"mailbox": "ours", "scope": ["read", "send"]}))
    shown = {each.get("id"): each.findtext("pre/code") for each in page.xpath("//details[@id]")}
    assert shown.keys() == {*CLIENTS, *(f"{name}-http" for name in CLIENTS if name != "claude-desktop")}
    server = json.loads(shown["cursor"])["mcpServers"]["postroom"]
    assert server["args"][-7:] == ["mcp", "--mailbox", "ours", "--scope", "read", "--scope", "send"]
    assert server["env"] == {"POSTROOM_HOME": str(site.postroom.home)}
    url, headers = f"{site.url}/mcp", {"Authorization": "Bearer TOKEN"}
    assert json.loads(shown["vscode-http"])["servers"]["postroom"] == {"type": "http", "url": url, "headers": headers}
    assert json.loads(shown["gemini-cli-http"])["mcpServers"]["postroom"] == {"httpUrl": url, "headers": headers}
    assert tomllib.loads(shown["codex-http"])["mcp_servers"]["postroom"] == {"url": url, "http_headers": headers}


def test_upload_has_the_upload_limit_and_quota_instead_of_the_body_limit(postroom):
    postroom.env |= {"POSTROOM_MAX_UPLOAD_MB": "4", "POSTROOM_UPLOAD_QUOTA_MB": "5"}
    with console(postroom) as site:
        token = postroom.program.tokens.create("ada", frozenset({"ours"}), frozenset({Scope.READ, Scope.UPLOAD}))
        ada = site.visitor(token)
        assert "POSTROOM_MAX_UPLOAD_MB" in problem(upload(ada, "huge.bin", bytes(5 * MB)), 413)
        location = upload(ada, "März.bin", bytes(3 * MB)).headers["Location"]
        assert "POSTROOM_UPLOAD_QUOTA_MB" in problem(upload(ada, "second.bin", bytes(3 * MB)), 413)
        assert post(ada, "/upload", {"text": "a"}).status_code == 403
        [stored] = postroom.attachments()
        assert (location, stored.filename, stored.size) == (f"/attachments/{stored.id}", "März.bin", 3 * MB)
        assert "März.bin" in texts(document(ada.get(location, follow_redirects=True)), "//h1")[0]


def test_upload_is_refused_before_its_file_is_sent(site, operator):
    def status_without_file(client, csrf):
        cookies = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=100) as connection:
            connection.sendall(
                f"POST /upload HTTP/1.1\r\nHost: 127.0.0.1\r\nCookie: {cookies}\r\n"
                f"Content-Type: multipart/form-data; boundary=a\r\nContent-Length: {3 * MB}\r\n\r\n"
                f'--a\r\nContent-Disposition: form-data; name="csrf"\r\n\r\n{csrf}\r\n'
                '--a\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nText'.encode()
            )
            with connection.makefile("rb") as answer:
                return int(answer.readline().split()[1])

    reader = site.visitor(site.token())
    assert status_without_file(site.stranger(), "") == 303
    assert status_without_file(operator, "wrong") == 403
    assert status_without_file(reader, csrf_token(reader)) == 403


def test_a_form_with_a_file_has_its_csrf_token_as_the_first_field_and_never_in_the_address(operator):
    token, file = csrf_token(operator), ("file", ("a.txt", b"Text"))
    for path in ("/upload", "/settings/mailboxes/connect?address=ap@example.com"):
        [form] = document(operator.get(path)).xpath("//form[@enctype='multipart/form-data']")
        assert (form.action, form.form_values()[0]) == (path.partition("?")[0], ("csrf", token))
        assert operator.post(form.action, params={"csrf": token}, files=[file]).status_code == 403
    assert operator.post("/upload", files=[file, ("csrf", (None, token))]).status_code == 403


def test_only_an_admin_of_all_mailboxes_reaches_the_settings(site):
    for token in (site.token(), site.token("ours", scope=Scope.ADMIN)):
        client = site.visitor(token)
        assert {client.get(path).status_code for path in [*PAGES, "/settings/passwords/files?name=a"]} == {403}
        assert {post(client, path, form).status_code for path, form in WRITES.items()} == {403}
        assert "Add its password" not in client.get(site.path("locked.pdf")).text
    limited = Caller("token:limited", frozenset({"ours"}), frozenset({Scope.ADMIN}))
    with pytest.raises(Forbidden, match="every mailbox"):
        site.postroom.program.tokens.create("wider", None, limited.scopes, caller=limited)


@pytest.mark.slow
def test_read_only_mode_refuses_the_console_but_not_the_command_line(postroom):
    postroom.env["POSTROOM_READ_ONLY"] = "true"
    with console(postroom) as site:
        site.token(name="kept")
        postroom.program.passwords.add("kept", [], lambda: "secret")
        admin = site.visitor()
        assert {post(admin, path, form).status_code for path, form in WRITES.items()} == {403}
        assert upload(admin, "a.txt", b"Text").status_code == 403
        for path in [*PAGES, "/upload"]:
            assert document(admin.get(path)).xpath("//main//form[@method='post']") == []
        assert audited(site, "password.add") == [("operator", "kept", None)]
        with pytest.raises(Forbidden, match="READ_ONLY"):
            postroom.program.tokens.revoke("kept", caller=OPERATOR)
