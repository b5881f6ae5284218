"""Tokens, OAuth and the request size limit, tested against a running `serve` app."""

import json
import re
import socket
import time
from datetime import timedelta
from urllib.parse import urlsplit

import anyio
import httpx
import httpx2
import jwt
import mcp
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi import FastAPI, Response
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from pipeline.errors import InvalidArgument, NotFound
from pipeline.model import Scope, now
from pipeline.settings import load_settings
from postroom.cli.commands import build_cli
from postroom.demo.documents import mail
from postroom.demo.loopback import on_loopback
from postroom.web.app import MAX_BODY_BYTES, build_app
from postroom.web.auth.oauth import OAuthTokenVerifier
from postroom.web.server import listen, local_url, serving_in_thread
from tests.support.driver import Postroom

READ = frozenset({Scope.READ})
METADATA = "/.well-known/oauth-protected-resource/mcp"
AUDIENCE = "https://mail.example.test/mcp"
RSA = rsa.generate_private_key(65537, 2048)


class Issuer:
    def __init__(self):
        self.keys, self.fetches, self.down = {"one": RSA}, 0, False
        self.discovery = "tenant/.well-known/openid-configuration"
        self.app = FastAPI()
        self.app.get("/{path:path}")(self.answer)

    def answer(self, path: str):
        if self.down:
            return Response(status_code=502)
        if path == self.discovery:
            return {"issuer": self.name, "jwks_uri": f"{self.url}/keys"}
        if path != "keys":
            return Response(status_code=404)
        self.fetches += 1
        kinds = {id: jwt.get_algorithm_by_name("RS256" if key is RSA else "ES256") for id, key in self.keys.items()}
        keys = [kinds[id].to_jwk(key.public_key(), as_dict=True) | {"kid": id} for id, key in self.keys.items()]
        return {"keys": [*keys, {"kid": "shared", "kty": "oct", "k": "eHh4" * 16}]}

    @property
    def name(self):
        return f"{self.url}/tenant/"

    def token(self, key=RSA, kid="one", alg="RS256", **changes):
        claims = {"iss": self.name, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 600}
        claims |= {"email": "AP@example.com", "email_verified": True} | changes
        return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, alg, {"kid": kid})


@pytest.fixture
def issuer(postroom):
    issuer = Issuer()
    with on_loopback(issuer.app) as issuer.url:
        postroom.env |= {"POSTROOM_OAUTH_ISSUER": issuer.name, "POSTROOM_PUBLIC_URL": "https://mail.example.test"}
        yield issuer


def serve(postroom):
    app = build_app(postroom.program, "127.0.0.1")
    listener = postroom.enter_context(listen("127.0.0.1", 0))
    postroom.enter_context(serving_in_thread(app, listener))
    return local_url(listener)


def headers(token):
    return {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}


def status(url, token):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    return httpx.post(f"{url}/mcp", json=request, headers=headers(token)).status_code


def call(url, token, tool, **arguments):
    async def run():
        async with (
            httpx2.AsyncClient(headers=headers(token)) as http,
            mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            return (await client.call_tool(tool, arguments)).content[0].text

    return anyio.run(run)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_revoking_and_expiry_hold_at_once_in_another_process(postroom, database, request, monkeypatch):
    if database == "postgresql":
        postroom.env |= request.getfixturevalue("postgresql").new_database()
    url = serve(postroom)
    with Postroom(postroom.folder, **postroom.env) as other:
        tokens = other.program.tokens
        lasting = tokens.create("lasting", None, READ, now() + timedelta(days=1))
        brief = tokens.create("brief", None, READ, now() + timedelta(hours=1))
        assert status(url, lasting) == status(url, brief) == 200
        tokens.revoke("lasting")
        assert status(url, lasting) == 401
        monkeypatch.setattr("pipeline.actions.access.tokens.now", lambda: now() + timedelta(hours=1))
        assert status(url, brief) == 401
        tokens.revoke("lasting")
        assert [each.state for each in tokens.records()] == ["revoked", "expired"]
        with pytest.raises(NotFound):
            tokens.revoke("nobody")
    assert postroom.rows("SELECT subject FROM audit WHERE action = 'token.revoke'") == [("lasting",)]


def test_the_commands_make_list_and_revoke_a_token(postroom):
    def run(*args):
        return CliRunner().invoke(build_cli(), ["token", *args], env=postroom.env)

    secret = run("create", "billing", "--mailbox", "AP", "--expires", "2999-01-31").stdout.strip()
    run("create", "trial", "--all-mailboxes", "--expires", "90 Days")
    assert run("revoke", "trial").exit_code == 0
    billing, trial = map(json.loads, run("list", "--json").stdout.splitlines())
    assert (billing["state"], billing["mailboxes"], billing["expires_at"]) == ("active", ["ap"], "2999-01-31T00:00:00Z")
    assert trial["state"] == "revoked"
    assert postroom.program.tokens.records()[1].expires_at - now() > timedelta(days=89)
    shown = run("list").stdout
    assert "billing" in shown and secret not in shown
    for wrong in ("2020-01-01", "0d", "03/04/2999", "30m", "9999y", ""):
        assert run("create", "x", "--all-mailboxes", "--expires", wrong).exit_code != 0


def test_an_agent_with_an_issued_token_sees_only_the_mailboxes_of_its_claim(postroom, issuer):
    (mine,) = postroom.add(mail(("a.txt", b"invoice 1")), mailbox="ap@example.com")
    (other,) = postroom.add(mail(("b.txt", b"invoice 2")), mailbox="legal@example.com")
    url = serve(postroom)
    found = call(url, issuer.token(), "search_attachments", query="invoice")
    assert mine.id in found and other.id not in found
    for nobody in ({"email": None}, {"email_verified": False}, {"email_verified": None}):
        assert mine.id not in call(url, issuer.token(**nobody), "search_attachments", query="invoice")
    assert "NOT_FOUND" in call(url, issuer.token(email=None), "read_attachment", id=mine.id)
    assert status(url, postroom.program.tokens.create("own", None, READ)) == 200


def test_a_token_that_fails_any_check_is_401_and_keys_are_fetched_once(postroom, issuer):
    url = serve(postroom)
    assert status(url, issuer.token()) == 200
    wrong = [
        issuer.token(iss=issuer.name.rstrip("/")),
        issuer.token(aud="https://other.example.test/mcp"),
        issuer.token(exp=time.time() - 120),
        issuer.token(nbf=time.time() + 120),
        *(issuer.token(**{claim: None}) for claim in ("iss", "aud", "exp", "sub")),
        issuer.token(exp=[1]),
        issuer.token(key=rsa.generate_private_key(65537, 2048)),
        issuer.token(key=ec.generate_private_key(ec.SECP256R1()), alg="ES256"),
        issuer.token(kid="unknown"),
        issuer.token(key=None, alg="none"),
        issuer.token(key="x" * 48, kid="shared", alg="HS256"),
        issuer.token(kid="shared"),
        "a.b.c",
    ]
    assert [status(url, token) for token in wrong] == [401] * len(wrong)
    assert issuer.fetches == 1


def test_an_issuer_that_is_down_is_503(postroom, issuer):
    issuer.down = True
    url = serve(postroom)
    assert [status(url, token) for token in (issuer.token(), issuer.token(), issuer.token(aud="x"))] == [503, 503, 401]


def test_a_new_key_is_picked_up_and_claims_become_mailboxes_and_scopes(postroom, issuer):
    issuer.discovery = ".well-known/oauth-authorization-server/tenant"
    postroom.env |= {"POSTROOM_OAUTH_MAILBOXES_CLAIM": "boxes", "POSTROOM_OAUTH_AUDIENCE": "postroom"}
    tokens = OAuthTokenVerifier(issuer.name, postroom.program.settings, postroom.program.library, refetch_seconds=0)
    plain = tokens.caller(issuer.token(aud="postroom", scope="openid profile"))
    assert (plain.name, plain.mailboxes, plain.scopes) == ("oauth:ann", frozenset(), READ)
    issuer.keys["two"] = key = ec.generate_private_key(ec.SECP256R1())
    boxes = ["AP", "legal", 7, "", "\N{KELVIN SIGN}im"]
    wide = tokens.caller(issuer.token(key, "two", "ES256", aud=["postroom"], boxes=boxes, scp=["read", "send"]))
    assert (wide.mailboxes, wide.scopes) == ({"ap", "legal"}, {Scope.READ, Scope.SEND})


def test_a_client_is_told_where_to_sign_in(postroom, issuer):
    url = serve(postroom)
    assert challenge(httpx.post(f"{url}/mcp")) == {"resource_metadata": f"https://mail.example.test{METADATA}"}
    metadata = httpx.get(url + METADATA).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (AUDIENCE, [issuer.name])


def post(url, token, method, extra_headers=None, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return httpx.post(f"{url}/mcp", json=request, headers=headers(token) | (extra_headers or {}))


def challenge(reply):
    return dict(re.findall(r'(\w+)="([^"]*)"', reply.headers["WWW-Authenticate"]))


def test_a_client_is_told_which_scopes_to_sign_in_with(postroom, issuer):
    postroom.env["POSTROOM_OAUTH_SCOPES"] = f"profile, {AUDIENCE}/read {AUDIENCE}/send"
    url = serve(postroom)
    for reply in (httpx.post(f"{url}/mcp"), post(url, issuer.token(exp=1), "tools/list")):
        assert (reply.status_code, challenge(reply).get("scope")) == (401, f"{AUDIENCE}/read profile")
    assert httpx.get(url + METADATA).json()["scopes_supported"] == [f"{AUDIENCE}/read", "profile"]


def test_a_call_that_lacks_a_scope_is_challenged_to_get_it(postroom, issuer):
    read, upload, send = (f"{AUDIENCE}/{name}" for name in ("read", "upload", "send"))
    postroom.env |= {"POSTROOM_OAUTH_SCOPES": f"{read} {upload} {send}", "POSTROOM_ALLOW_DRAFTS": "true"}
    url, reader, uploader = serve(postroom), issuer.token(scp="read"), issuer.token(scp="upload")
    create_upload = {"name": "create_upload", "arguments": {"filename": "a.pdf"}}

    for reply, scope in (
        (post(url, reader, "tools/call", **create_upload), f"{read} {upload}"),
        (post(url, reader, "tools/call", name="create_draft"), f"{read} {send}"),
        (post(url, uploader, "tools/call", name="search_attachments", arguments={"query": ""}), read),
        (post(url, uploader, "resources/read", uri="postroom://attachments/att_1"), read),
    ):
        assert reply.status_code == 403
        assert [challenge(reply)[name] for name in ("error", "scope", "resource_metadata")] == [
            "insufficient_scope",
            scope,
            f"https://mail.example.test{METADATA}",
        ]
    assert postroom.rows("SELECT action FROM audit WHERE caller = 'oauth:ann'") == [("create_upload",), ("draft",)]

    listed = {tool["name"] for tool in post(url, reader, "tools/list").json()["result"]["tools"]}
    assert {"create_upload", "create_draft"} <= listed and "send_email" not in listed
    for granted in ({"scp": "read upload"}, {"scope": f"{read} {upload}"}):
        assert not post(url, issuer.token(**granted), "tools/call", **create_upload).json()["result"]["isError"]


def test_the_official_client_gets_the_challenge_and_succeeds_with_the_wider_token(postroom, issuer):
    postroom.env["POSTROOM_OAUTH_SCOPES"] = "read upload"
    url = serve(postroom)

    class SignsInAsAsked(httpx2.Auth):
        scope = "read"

        def auth_flow(self, request):
            request.headers["Authorization"] = f"Bearer {issuer.token(scope=self.scope)}"
            if (reply := (yield request)).status_code == 403:
                self.scope = challenge(reply)["scope"]
                request.headers["Authorization"] = f"Bearer {issuer.token(scope=self.scope)}"
                yield request

    async def run():
        async with (
            httpx2.AsyncClient(auth=SignsInAsAsked()) as http,
            mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            return await client.call_tool("create_upload", {"filename": "a.pdf"})

    assert not anyio.run(run).is_error


def test_there_is_no_challenge_where_signing_in_again_would_not_help(postroom, issuer):
    postroom.env |= {"POSTROOM_OAUTH_SCOPES": "read upload", "POSTROOM_ALLOW_DRAFTS": "true"}
    url, own = serve(postroom), postroom.program.tokens.create("own", None, READ)

    assert "FORBIDDEN" in call(url, own, "create_upload", filename="a.pdf")
    assert "FORBIDDEN" in call(url, issuer.token(), "create_draft")
    assert "create_upload" not in post(url, own, "tools/list").text
    assert "create_draft" not in post(url, issuer.token(), "tools/list").text


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"email_verified": None}, "email_verified"),
        ({"email": None}, "names no mailbox in its `email` claim"),
        ({"email": "ann@example.com"}, "ann@example.com"),
    ],
)
def test_a_caller_with_no_mailbox_is_told_why_and_so_is_the_log(postroom, issuer, caplog, claims, cause):
    postroom.add(mail(("a.txt", b"invoice 1")), mailbox="ap@example.com")
    url, token = serve(postroom), issuer.token(**claims)
    search = {"name": "search_attachments", "arguments": {"query": "invoice"}}

    for tool in (search, {"name": "read_attachment", "arguments": {"id": "att_1"}}):
        notice = post(url, token, "tools/call", **tool).json()["result"]["content"][-1]["text"]
        assert "sees no mailbox" in notice and cause in notice
    assert "sees no mailbox" not in post(url, issuer.token(), "tools/call", **search).text
    (logged,) = [each.getMessage() for each in caplog.records if "sees no mailbox" in each.getMessage()]
    assert "oauth:ann" in logged and cause in logged and token not in logged


def test_the_operator_can_allow_the_origins_of_hosted_clients(postroom):
    postroom.env["POSTROOM_MCP_ORIGINS"] = "https://Agent.example.test:443/, https://chat.example.test:8443"
    url, own = serve(postroom), postroom.program.tokens.create("own", None, READ)

    for origin, expected in {
        "https://agent.example.test": 200,
        "https://chat.example.test:8443": 200,
        "https://chat.example.test": 403,
        "http://agent.example.test": 403,
    }.items():
        assert post(url, own, "tools/list", {"Origin": origin}).status_code == expected, origin
        asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        preflight = httpx.options(f"{url}/mcp", headers={"Origin": origin} | asked)
        assert preflight.is_success == (expected == 200), origin
    refused = post(url, "unknown", "tools/list", {"Origin": "https://agent.example.test"})
    assert (refused.status_code, refused.headers["Access-Control-Expose-Headers"]) == (401, "WWW-Authenticate")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("mcp_origins", each) for each in ("*", "example.test", "https://*.example.test", "https://example.test/a")),
        *(("oauth_scopes", each) for each in ('read "send"', "read l\u00e9sen", "email send")),
    ],
)
def test_origins_and_scopes_that_could_not_work_stop_the_start(tmp_path, name, value):
    with pytest.raises(InvalidArgument, match=f"POSTROOM_{name.upper()}"):
        load_settings(home=tmp_path, **{name: value})


def test_without_an_issuer_no_sign_in_is_offered(postroom):
    url = serve(postroom)
    assert "resource_metadata" not in httpx.post(f"{url}/mcp").headers["WWW-Authenticate"]
    assert httpx.get(url + METADATA).status_code == 404


@pytest.mark.parametrize("name", ["login.example.test", "http://login.example.test"])
def test_an_issuer_must_be_an_https_url(tmp_path, name):
    with pytest.raises(InvalidArgument, match="POSTROOM_OAUTH_ISSUER"):
        load_settings(home=tmp_path, oauth_issuer=name)


def test_a_large_body_is_refused_whether_declared_or_chunked(postroom, gmail_service):
    postroom.env |= gmail_service.settings("https://mail.example.test")
    url, body = serve(postroom), b" " * (MAX_BODY_BYTES + 1)
    own = postroom.program.tokens.create("own", None, READ)
    for path, token in (("/mcp", own), ("/hooks/graph", "none"), ("/hooks/gmail", gmail_service.push_token())):
        for content in (body, iter([body])):
            sent = headers(token) | {"Content-Type": "application/json"}
            assert httpx.post(url + path, content=content, headers=sent).status_code == 413, path


def test_an_unsigned_gmail_push_is_refused_before_its_body_comes(postroom):
    with socket.create_connection(("127.0.0.1", urlsplit(serve(postroom)).port), timeout=30) as connection:
        connection.sendall(b"POST /hooks/gmail HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 403")
