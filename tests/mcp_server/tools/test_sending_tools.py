import base64
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from threading import Barrier

import anyio
import httpx
import mcp
import pytest
from starlette.testclient import TestClient

from mcp_server.server import build_server
from pipeline.actions import rate_limits
from pipeline.actions.guard import WriteRequest
from pipeline.actions.send import idempotency
from pipeline.errors import Throttled
from pipeline.model import MB, OPERATOR, Caller, Scope, now
from pipeline.sources.gmail.auth.connecting import obtain_credentials
from postroom.demo.documents import mail
from postroom.demo.gmail.account import COMPOSE_SCOPE
from postroom.demo.gmail.methods import GoogleError
from postroom.web.app import build_app
from postroom.wiring import Program
from tests.mcp_server.conftest import Agent
from tests.pipeline.sources.gmail.test_connecting import Person
from tests.pipeline.sources.test_composing import NAME, files, large, parsed
from tests.support.driver import kill

AP = "ap@example.com"
CLERK = Caller("token:clerk", frozenset({AP}), frozenset({Scope.READ, Scope.SEND}))
HELLO = {"to": ["zoe@allowed.com"], "subject": "Secret merger", "body": "Confidential terms"}
WRITE_TOOLS = {"create_upload", "create_draft", "send_email"}


@pytest.fixture
def postroom(postroom, gmail_service, graph_service):
    postroom.env |= gmail_service.settings() | graph_service.settings()
    postroom.env |= {"POSTROOM_SEND_TO": "allowed.com", "POSTROOM_ALLOW_DRAFTS": "true"}
    return postroom


@pytest.fixture
def connect(postroom, gmail_service):
    def connect(address):
        account = gmail_service.add_account(address)
        account.scopes.add(COMPOSE_SCOPE)
        file = account.write_credentials(postroom.folder / "google.json")
        credentials = obtain_credentials(file, address, postroom.program.settings, Person(), write=True)
        postroom.program.mailboxes.connect("gmail", address, credentials)
        return account

    return connect


@pytest.fixture
def account(connect):
    return connect(AP)


@pytest.fixture
def replica(postroom):
    """Returns a function that makes an agent with a separate Program, sharing only the catalog and the store."""

    def replica(caller=CLERK, **settings):
        program = postroom.enter_context(Program(postroom.program.settings.model_copy(update=settings)))
        agent = Agent(program.library)
        agent.server = build_server(program.library, lambda: caller, uploads=program.uploads, sending=program.sending)
        return agent

    return replica


@pytest.fixture
def clerk(replica):
    return replica()


def outcomes(postroom):
    return [
        row[0] for row in postroom.rows("SELECT detail ->> 'outcome' FROM audit WHERE subject = 'mail' ORDER BY key")
    ]


def inline_file(name, content):
    return {"filename": name, "base64": base64.b64encode(content).decode()}


def send_concurrently(agents, arguments):
    barrier = Barrier(len(agents))

    def send(agent, given):
        barrier.wait()
        return agent.call("send_email", **given).content[0].text

    with ThreadPoolExecutor(len(agents)) as pool:
        return list(pool.map(send, agents, arguments))


@pytest.mark.parametrize("provider", ["gmail", "graph", "imap"])
@pytest.mark.slow
def test_20_mb_are_forwarded_by_id_in_their_thread(postroom, clerk, provider, request):
    content = large()
    original = mail((NAME, content), subject="März", headers={"Message-ID": "<first@example.org>"})
    if provider == "gmail":
        account = request.getfixturevalue("account")
    elif provider == "graph":
        account = postroom.connect_graph(request.getfixturevalue("graph_service"), AP, "--write")
    else:
        account, smtp = request.getfixturevalue("dovecot"), request.getfixturevalue("smtp")
        account.connect(postroom, *smtp.options)
    source = account.deliver(original)
    postroom.drain()
    [found] = postroom.attachments()

    text = clerk.text("send_email", to="zoe@allowed.com", attachments=[found.id], reply_to=found.id)

    [raw] = [each.content for each in smtp.received] if provider == "imap" else [each.raw for each in account.sent]
    assert text.startswith(f"Sent as {parsed(raw)['message-id']}.") and len(text) < 500
    assert files(raw) == {NAME: content}
    assert (parsed(raw)["subject"], parsed(raw)["in-reply-to"]) == ("Re: März", "<first@example.org>")
    if provider == "gmail":
        assert account.sent[0].thread == source
    elif provider == "graph":
        assert account.sent[0].conversation_id == account.mail[source].conversation_id


def test_write_tools_are_listed_and_run_only_for_those_who_may(postroom, account, replica):
    for agent, offered in [
        (replica(OPERATOR), WRITE_TOOLS),
        (replica(OPERATOR, read_only=True), set()),
        (replica(Caller("reader")), set()),
        (replica(send_to=frozenset()), {"create_draft"}),
        (replica(allow_drafts=False), {"send_email"}),
    ]:
        assert {tool.name for tool in agent.ask(lambda client: client.list_tools()).tools} & WRITE_TOOLS == offered
        for tool in WRITE_TOOLS - offered:
            arguments = {"filename": "a.pdf"} if tool == "create_upload" else HELLO
            assert agent.error(tool, **arguments).startswith("FORBIDDEN")
    assert (account.sent, account.drafts, outcomes(postroom)) == ([], {}, ["refused"] * 6)

    listed = replica(OPERATOR).ask(lambda client: client.list_tools())
    hints = {t.name: t.annotations for t in listed.tools if not t.annotations.read_only_hint}
    assert {name: (each.destructive_hint, each.open_world_hint) for name, each in hints.items()} == {
        "create_upload": (False, False),
        "create_draft": (False, False),
        "send_email": (True, True),
    }
    assert len(listed.model_dump_json(exclude_none=True, by_alias=True).encode()) < 3_500 * 3


def test_over_http_each_token_has_its_own_tools_and_1_mb_fits(postroom, account):
    with TestClient(build_app(postroom.program, "127.0.0.1"), base_url="http://127.0.0.1:8470") as client:

        def ask(token, method, **params):
            headers = {"accept": "application/json, text/event-stream", "authorization": f"Bearer {token}"}
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return client.post("/mcp", json=request, headers=headers).json()["result"]

        tokens = {scope: postroom.program.tokens.create(scope, None, frozenset({scope})) for scope in Scope}
        listed = {s: {t["name"] for t in ask(tokens[s], "tools/list")["tools"]} & WRITE_TOOLS for s in Scope}
        assert list(listed.values()) == [set(), {"create_upload"}, {"create_draft", "send_email"}, set(), WRITE_TOOLS]
        content = bytes(range(256)) * (MB // 256)
        for scope in (Scope.READ, Scope.SEND):
            arguments = HELLO | {"files": [inline_file(NAME, content)]}
            result = ask(tokens[scope], "tools/call", name="send_email", arguments=arguments)
            assert result["isError"] == (scope is Scope.READ)
    assert [files(each.raw) for each in account.sent] == [{NAME: content}]


@pytest.mark.slow
def test_the_command_sends_over_stdio(postroom, account):
    arguments = ["-m", "postroom", "mcp", "--scope", "send", "--scope", "upload"]

    async def send():
        async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=postroom.env)) as c:
            await c.call_tool("send_email", HELLO)
            return {tool.name for tool in (await c.list_tools()).tools}

    assert anyio.run(send) >= WRITE_TOOLS
    assert len(account.sent) == 1


def test_every_recipient_has_to_be_allowed_but_a_draft_may_name_anybody(account, clerk):
    for field in ("to", "cc", "bcc"):
        for stranger in ("a@allowed.com.evil.test", '"a@allowed.com" <x@evil.test>', "a@allowed.com, x@evil.test"):
            assert clerk.error("send_email", **HELLO | {field: stranger}).startswith("FORBIDDEN")
    assert clerk.error("send_email", subject="To nobody").startswith("INVALID_ARGUMENT")
    assert clerk.text("create_draft", to=["x@evil.test"]).startswith("Saved")
    assert (account.sent, [parsed(each.raw)["to"] for each in account.drafts.values()]) == ([], ["x@evil.test"])


def test_line_breaks_add_no_header(account, clerk):
    for number, end in enumerate(["\r\n", "\n\n", *"\r\v\f\x1c\x85\u2028\u2029"]):
        extra = f"{end}Bcc: x@evil.test"
        for to in (f"zoe@allowed.com{extra}", f'"Zoe{extra}" <zoe@allowed.com>'):
            assert clerk.error("send_email", to=[to]).startswith("INVALID_ARGUMENT")
        clerk.text("send_email", **HELLO | {"subject": f"{number}{extra}", "files": [inline_file(f"a{extra}", b"x")]})
        message = parsed(account.sent[number].raw)
        assert message["subject"] == f"{number} Bcc: x@evil.test"
        assert not any(part["bcc"] for part in message.walk())


def test_a_caller_uses_only_its_own_mailboxes_and_files(postroom, account, connect, replica, clerk, add):
    legal = connect("legal@example.com")
    mine, theirs = add("a.txt", b"mine", mailbox=AP), add("b.txt", b"theirs", mailbox="legal@example.com")
    assert clerk.error("send_email", **HELLO, mailbox="legal@example.com").startswith("FORBIDDEN")
    assert clerk.error("create_draft", attachments=[theirs]).startswith("NOT_FOUND")
    assert clerk.error("send_email", **HELLO, reply_to=theirs).startswith("NOT_FOUND")
    blind = replica(Caller("blind", frozenset({AP}), frozenset({Scope.SEND})))
    assert "read scope" in blind.error("send_email", **HELLO, attachments=[mine])
    operator = replica(OPERATOR)
    assert f"{AP}, legal@example.com" in operator.error("send_email", **HELLO)
    operator.text("send_email", **HELLO, reply_to=theirs)
    assert (account.sent, account.drafts, len(legal.sent)) == ([], {}, 1)


def test_limits_and_bad_files_stop_a_mail_before_the_provider_hears_of_it(postroom, account, replica, add):
    id = add("a.txt", b"whole", mailbox=AP)
    stored = next(Path(postroom.home, "store", "blobs").glob("*/*"))
    stored.chmod(0o600)
    stored.write_bytes(b"broke")
    clerk = replica(max_recipients=2, max_attachments=2)
    for given, expected in [
        ({"cc": ["a@allowed.com"], "bcc": ["b@allowed.com"]}, "MAX_RECIPIENTS"),
        ({"attachments": [id], "files": [inline_file("a", b"a")] * 2}, "MAX_ATTACHMENTS"),
        ({"files": [inline_file("a", bytes(MB)), inline_file("b", b"b")]}, "TOO_LARGE"),
        ({"files": [{"filename": "a", "base64": "YWJjZA"}]}, "base64"),
        ({"files": [{"filename": "a", "content": "YQ=="}]}, "INVALID_ARGUMENT"),
        ({"attachments": [id]}, "damaged"),
    ]:
        assert expected in clerk.error("send_email", **HELLO | given)
    with postroom.program.catalog.write() as db:
        db.exec_driver_sql(f"UPDATE attachment SET size = {40 * MB}")
    for dry_run in (True, False):
        text = clerk.error("send_email", **HELLO, attachments=[id], dry_run=dry_run)
        assert text.startswith("TOO_LARGE") and "get_download_link" in text
    assert account.sent == []


@pytest.mark.both_databases
def test_a_repeated_call_sends_once_and_a_new_key_sends_again(postroom, account, clerk, monkeypatch):
    for tool in ("send_email", "create_draft"):
        assert clerk.text(tool, **HELLO, dry_run=True).startswith("Dry run")
    assert (account.sent, account.drafts) == ([], {})
    assert clerk.text("send_email", **HELLO, idempotency_key="one").startswith("Sent")
    for again in ({"idempotency_key": "one"}, {}, {"to": "Zoë <ZOE@allowed.com>"}):
        assert clerk.text("send_email", **HELLO | again).startswith("Already sent")
    assert "different mail" in clerk.error("send_email", **HELLO | {"body": "Other"}, idempotency_key="one")
    assert clerk.text("send_email", **HELLO, idempotency_key="two").startswith("Sent")
    monkeypatch.setattr(idempotency, "now", lambda: now() + timedelta(hours=13))
    assert clerk.text("send_email", **HELLO, idempotency_key="one").startswith("Already sent")
    assert clerk.text("send_email", **HELLO).startswith("Sent")
    assert len(account.sent) == outcomes(postroom).count("done") == 3


@pytest.mark.both_databases
def test_replicas_send_one_mail_once_and_share_the_rate_limit(account, replica, monkeypatch):
    send_concurrently([replica() for _ in range(4)], [HELLO] * 4)
    assert len(account.sent) == 1
    later = now() + timedelta(minutes=61)
    monkeypatch.setattr(rate_limits, "now", lambda: later)
    texts = send_concurrently(
        [replica(mails_per_hour=2) for _ in range(4)], [HELLO | {"body": str(n)} for n in range(4)]
    )
    assert (len(account.sent), sum("MAILS_PER_HOUR" in text for text in texts)) == (3, 2)


def test_other_writes_have_a_limit_of_their_own_which_spares_the_operator(postroom):
    postroom.env["POSTROOM_WRITES_PER_HOUR"] = "1"

    def write(caller, scope=Scope.READ, dry_run=False):
        with postroom.program.guard.authorize(caller, WriteRequest("save", "att_x", scope, dry_run=dry_run)):
            pass

    write(CLERK, dry_run=True)
    write(CLERK, Scope.SEND)
    for caller in (CLERK, Caller("token:other"), OPERATOR, OPERATOR):
        write(caller)
    with pytest.raises(Throttled, match="WRITES_PER_HOUR"):
        write(CLERK)


def test_a_refusal_may_be_retried_and_an_unknown_outcome_is_not(postroom, account, gmail_service, clerk, monkeypatch):
    gmail_service.uploads.refusals.append(GoogleError(429, "rateLimitExceeded", "No"))
    assert clerk.error("send_email", **HELLO).startswith("UNAVAILABLE")
    gmail_service.uploads.losses.append("dropped")
    assert "unknown whether" in clerk.error("send_email", **HELLO)
    monkeypatch.setattr(idempotency, "now", lambda: now() + timedelta(days=3))
    assert "will not send it again" in clerk.error("send_email", **HELLO)
    assert (len(account.sent), outcomes(postroom)) == (1, ["failed", "unknown", "unknown"])


@pytest.mark.parametrize(("answer", "expected"), [("dropped", "outcome is unknown"), ("250 OK", "Already sent")])
def test_a_retry_tells_of_the_first_call_though_the_server_is_down(postroom, dovecot, smtp, clerk, answer, expected):
    dovecot.connect(postroom, *smtp.options)
    smtp.answer = answer
    clerk.call("send_email", **HELLO)
    smtp.stop()
    assert expected in clerk.call("send_email", **HELLO).content[0].text
    assert len(smtp.received) == 1


def test_a_process_killed_after_sending_leaves_the_outcome_unknown(postroom, account, clerk):
    class Killing(list):
        def append(self, sent):
            super().append(sent)
            kill(server)

    account.sent = Killing()
    token = postroom.program.tokens.create("clerk", CLERK.mailboxes, CLERK.scopes)
    server = postroom.serve()
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "send_email", "arguments": HELLO}}
    headers = {"accept": "application/json, text/event-stream", "authorization": f"Bearer {token}"}
    with pytest.raises(httpx.TransportError):
        httpx.post(f"{postroom.url}/mcp", json=request, headers=headers, timeout=120)
    assert "outcome is unknown" in clerk.error("send_email", **HELLO)
    assert (len(account.sent), outcomes(postroom)) == (1, ["unknown", "unknown"])


def test_the_records_of_a_mail_hold_nothing_that_it_says(postroom, account, gmail_service, clerk, add):
    id = add("merger.txt", b"terms", mailbox=AP)
    gmail_service.uploads.refusals.append(GoogleError(400, "failed", "Secret merger"))
    clerk.error("send_email", **HELLO)
    clerk.error("send_email", to="zoe@evil.test")
    clerk.error("send_email", **HELLO, files=[{"filename": "merger.txt", "base64": "?"}])
    clerk.text("send_email", **HELLO, attachments=[id], idempotency_key="merger")
    clerk.text("create_draft", **HELLO, attachments=[id])
    kept = str(postroom.rows("SELECT * FROM audit") + postroom.rows("SELECT * FROM outgoing"))
    assert not [word for word in ("merger", "terms", "zoe", postroom.attachments()[0].sha256) if word in kept]
    assert all(word in kept for word in (id, "evil.test", parsed(account.sent[0].raw)["message-id"]))
