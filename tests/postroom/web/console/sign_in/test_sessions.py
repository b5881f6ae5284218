import re
from datetime import timedelta

import httpx
import pytest

from pipeline.actions.access import console_sessions, tokens
from pipeline.model import OPERATOR, Scope, now
from postroom.demo.documents import mail
from tests.postroom.web.console.sign_in.released_session import released_session
from tests.postroom.web.console.site import console, document, texts
from tests.support.driver import Postroom, kill

LINK = re.compile(r"http://127\.0\.0\.1:\d+/login\?code=[\w-]{43}")


def signed_in(client):
    return client.get("/health").status_code == 200


@pytest.mark.both_databases
def test_a_link_works_once_and_only_hashes_are_kept(empty):
    link, first, second = empty.link(), empty.stranger(), empty.stranger()
    code = link.partition("=")[2]
    assert second.get("/", headers={"Cookie": f"postroom={code}"}).headers["Location"] == "/login"
    assert code not in str(empty.postroom.rows("SELECT * FROM sign_in"))
    assert [first.get(link).headers["Location"] for _ in range(2)] == ["/", "/"]
    assert "postroom console" in texts(document(second.get(link), 403), "//*[@role='alert']")[0]
    [cookie] = first.cookies.values()
    assert second.get("/login", params={"code": cookie}).status_code == 403
    assert signed_in(first) and not signed_in(second)
    assert cookie not in str(empty.postroom.rows("SELECT * FROM sign_in") + empty.postroom.rows("SELECT * FROM audit"))


def test_a_link_lasts_an_hour_and_a_cookie_a_week(site, monkeypatch):
    link, visitor = site.link(), site.visitor()
    monkeypatch.setattr(console_sessions, "now", lambda: now() + timedelta(minutes=61))
    assert site.stranger().get(link).status_code == 403
    assert signed_in(visitor)
    monkeypatch.setattr(console_sessions, "now", lambda: now() + timedelta(days=7, minutes=1))
    assert not signed_in(visitor)


def test_the_cookie_is_hidden_from_scripts_and_other_sites(site):
    token = site.token()
    cookie = site.stranger().post("/login", data={"token": f" {token}\n"}).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert token not in cookie and "Secure" not in cookie


def test_behind_a_proxy_with_tls_the_cookie_is_secure(postroom):
    postroom.env["POSTROOM_PUBLIC_URL"] = "https://127.0.0.1"
    with console(postroom) as site:
        assert "Secure" in site.stranger().get(site.link()).headers["Set-Cookie"].split("; ")


def test_the_cookie_dies_with_its_token(site, monkeypatch):
    own = site.postroom.program.tokens
    revoked = site.visitor(site.token(name="leaver"))
    expiring = site.visitor(own.create("guest", None, frozenset({Scope.READ}), now() + timedelta(hours=1)))
    assert signed_in(revoked) and signed_in(expiring)
    own.revoke("leaver")
    monkeypatch.setattr(tokens, "now", lambda: now() + timedelta(hours=2))
    for client in (revoked, expiring):
        assert not signed_in(client)
        assert client.get("/api/v1/attachments").status_code == 401


def reason(client):
    return texts(document(client.get("/health", follow_redirects=True)), "//main//*[@role='status']")


def test_an_ended_session_says_why(site, monkeypatch):
    own = site.postroom.program.tokens
    revoked, aged, copy = site.visitor(site.token(name="gone")), site.visitor(), site.stranger()
    expired = site.visitor(own.create("brief", None, frozenset({Scope.READ}), now() + timedelta(hours=1)))
    leaving = site.visitor()
    copy.cookies = leaving.cookies
    leaving.post("/logout")
    own.revoke("gone")
    assert all(cookie.expires > (now() + timedelta(days=8)).timestamp() for cookie in aged.cookies.jar)
    for module in (tokens, console_sessions):
        monkeypatch.setattr(module, "now", lambda: now() + timedelta(days=8))
    site.link()  # this deletes old rows
    assert reason(revoked) == ["Your session has ended, because its token was revoked."]
    assert reason(expired) == ["Your session has ended, because its token has expired."]
    assert reason(aged) == ["Your session has ended, because it expired after 7 days."]
    assert "signed out" in reason(copy)[0]
    assert reason(leaving) == reason(site.stranger()) == []
    assert "revoked" in revoked.get("/api/v1/attachments").json()["error"]["message"]


@pytest.mark.both_databases
def test_a_cookie_from_the_release_still_reads_and_says_how_to_write(empty):
    old = released_session(empty)
    assert signed_in(old) and old.get("/api/v1/attachments").status_code == 200
    assert "sign in again" in texts(document(old.get("/settings"), 403), "//main")[0]
    copy = empty.stranger()
    copy.cookies = old.cookies
    old.get(empty.link())
    assert old.get("/settings", follow_redirects=True).status_code == 200 and not signed_in(copy)


def test_two_homes_on_one_host_keep_their_own_sessions(site, empty):
    client = site.visitor()
    assert client.get(f"{empty.url}/health").status_code == 303
    assert not document(client.get(f"{empty.url}/login")).xpath("//*[@role='status']")
    client.get(empty.link())
    assert signed_in(client) and client.get(f"{empty.url}/health").status_code == 200
    client.post(f"{empty.url}/logout")
    assert signed_in(client) and client.get(f"{empty.url}/health").status_code == 303


def test_a_session_survives_a_change_of_port(postroom):
    with console(postroom) as before:
        client = before.visitor()
    with console(postroom) as after:
        assert client.get(f"{after.url}/health").status_code == 200
        client.post(f"{after.url}/logout")
        assert not client.cookies


def test_the_link_lands_on_the_page_that_was_asked_for_once(site):
    client, cited = site.stranger(), f"{site.path('lease.pdf')}/pages/5?q=d%C3%A9p%C3%B4t+%26"
    client.get(cited, follow_redirects=True)
    client.get(f"{site.path('lease.pdf')}/pages/5/image", headers={"Accept": "image/*"}, follow_redirects=True)
    assert [client.get(site.link()).headers["Location"] for _ in range(2)] == [cited, "/"]


def test_a_pasted_link_works_once(site):
    pasted = {"token": f" Sign in to the console, once: {site.link()}\n", "next": "/health"}
    assert site.stranger().post("/login", data=pasted).headers["Location"] == "/health"
    again = document(site.stranger().post("/login", data=pasted), 403)
    assert "This link has been used" in texts(again, "//*[@role='alert']")[0]


def test_signing_out_ends_a_copy_of_the_cookie_too(site):
    visitor, copy = site.visitor(), site.stranger()
    copy.cookies = visitor.cookies
    assert signed_in(copy)
    visitor.post("/logout")
    assert not visitor.cookies and not signed_in(copy)


def test_a_token_that_cannot_read_does_not_sign_in(site):
    for token in ("", "prt_unknown", "\0é", site.token(scope=Scope.UPLOAD)):
        answer = site.stranger().post("/login", data={"token": token})
        assert texts(document(answer, 403), "//*[@role='alert']")
        assert "Set-Cookie" not in answer.headers and "prt_unknown" not in answer.text


def test_the_cookie_allows_no_write_through_rest_or_mcp(site, operator):
    before = site.postroom.attachments()
    assert operator.get("/api/v1/attachments").status_code == 200
    paths = operator.get("/api/v1/openapi.json").json()["paths"]
    writes = [(method, path) for path, methods in paths.items() for method in methods if method != "get"]
    assert {"post", "delete"} <= {method for method, _ in writes}
    for method, path in writes:
        url = "/api/v1" + path.removeprefix("/api/v1").replace("{id}", before[0].id)
        assert operator.request(method, url, files={"file": ("a.txt", b"text")}).status_code == 401, (method, path)
    assert operator.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).status_code == 401
    assert operator.get("/mcp").status_code in (401, 405)
    assert site.postroom.attachments() == before


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://a.invalid"}],
    ids=["cross-site", "same-site", "plain http"],
)
def test_another_site_signs_no_one_in_or_out(site, headers):
    visitor = site.visitor()
    assert site.stranger().post("/login", data={"token": site.token()}, headers=headers).status_code == 403
    assert visitor.post("/logout", headers=headers).status_code == 403
    assert signed_in(visitor)
    assert visitor.post("/logout", headers={"Origin": site.url}).status_code == 303


def test_signing_in_leads_back_to_the_cited_page(site):
    client, cited = site.stranger(), f"{site.path('lease.pdf')}/pages/5?q=d%C3%A9p%C3%B4t+%26"
    [form] = document(client.get(cited, follow_redirects=True)).forms
    assert client.post("/login", data={**form.fields, "token": site.token()}).headers["Location"] == cited


def test_next_cannot_leave_the_site(site):
    client, token = site.stranger(), site.token()
    for next in ("//a.invalid", "/\\a.invalid", "/\t/a.invalid", "https://a.invalid", "javascript:1", "/\r\nA: b", "a"):
        assert client.post("/login", data={"token": token, "next": next}).headers["Location"] == "/"
    assert client.get(f"{site.link()}&next=//a.invalid").headers["Location"] == "/"


def test_every_view_needs_a_sign_in_and_has_the_policy(site, operator):
    file, id, stranger = site.path("lease.pdf"), site.files["lease.pdf"].id, site.stranger()
    views = ["/", "/health", f"/compare?old={id}&new={id}", "/attachments/att_gone"]
    for path in views + [file + rest for rest in ("", "/pages/2", "/pages/2/image?small=1")]:
        assert stranger.get(path).headers["Location"].startswith("/login")
        for answer in (operator.get(path), stranger.get(path, follow_redirects=True)):
            policy = answer.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
            assert answer.headers["Cache-Control"] in ("no-store", "private, no-cache")
    assert stranger.get(f"{file}/download").headers["Location"].startswith("/login")
    assert operator.get(f"{file}/download").headers["Content-Security-Policy"] == "sandbox; default-src 'none'"


def test_with_json_logs_only_the_command_prints_a_link(postroom):
    postroom.env["POSTROOM_LOG_FORMAT"] = "json"
    postroom.serve()
    assert "postroom console" in postroom.log and "code=" not in postroom.log
    link = postroom.run("console").stdout.strip()
    assert LINK.fullmatch(link) and link.startswith(postroom.url)
    assert httpx.get(link).status_code == 303


def test_the_command_says_when_nothing_is_serving(postroom):
    done = postroom.run("console")
    assert LINK.fullmatch(done.stdout.strip()) and "postroom serve" in done.stderr


@pytest.mark.both_databases
def test_serve_prints_a_link_and_leaves_its_database_fit_to_rebuild_into(postroom, tmp_path):
    key = {"POSTROOM_SECRET_KEY": "a key for tests, long enough"}
    postroom.env |= key
    server = postroom.serve()
    [link] = LINK.findall(postroom.log)
    postroom.library.events(OPERATOR)
    kill(server)
    assert postroom.rows("SELECT * FROM feed") and postroom.rows("SELECT * FROM sign_in")
    elsewhere = {"POSTROOM_HOME": str(postroom.home), "POSTROOM_DATABASE_URL": f"sqlite:///{tmp_path}/old.db"}
    with Postroom(tmp_path, **key, **elsewhere) as old:
        files = old.add(mail(("invoice.txt", b"Invoice 7731")))
        events = old.library.events(OPERATOR)
    postroom.run("rebuild", "--from", tmp_path / "old.db")
    assert postroom.attachments("7731") == files
    assert postroom.library.events(OPERATOR) == events
    assert link.startswith(postroom.url) and postroom.program.sign_ins.with_code(link.partition("=")[2])
