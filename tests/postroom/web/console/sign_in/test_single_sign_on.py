"""Single sign-on against an issuer on loopback."""

from datetime import timedelta

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from pipeline.actions.access import console_sessions
from pipeline.errors import InvalidArgument
from pipeline.model import Caller, Scope, now
from postroom.demo.documents import mail
from postroom.web.app import build_app
from postroom.web.console.sign_in import single_sign_on
from tests.postroom.web.console.sign_in.issuer import CLIENT_SECRET, console_with_issuer
from tests.postroom.web.console.site import document, texts

AP = "ap@example.com"


def callback(client, next="/"):
    """Starts a sign-in and approves it. Returns the address to which the issuer sends the browser back."""
    authorize = client.get("/login/sso", params={"next": next}).headers["Location"]
    return client.post(authorize.replace("localhost", "127.0.0.1")).headers["Location"]


def refusal(client, address, status=403):
    [alert] = texts(document(client.get(address), status), "//*[@role='alert']")
    assert client.get("/health").status_code == 303
    return alert


def caller(site, client):
    [cookie] = client.cookies.values()
    return site.postroom.program.sign_ins.session(cookie).caller


@pytest.mark.both_databases
def test_a_person_gets_their_mailbox_and_the_granted_scopes_for_eight_hours(postroom, monkeypatch):
    scopes = "api/read,api/organize,api/send,api/admin"
    with console_with_issuer(postroom, POSTROOM_OAUTH_SCOPES=scopes) as (site, issuer):
        site.add(mail(("mine.txt", b"mine")), AP)
        site.add(mail(("other.txt", b"other")), "hr@example.com")
        client = site.stranger()
        back = callback(client, site.path("mine.txt"))
        assert [each["scope"] for each in issuer.asked.values()] == ["api/organize api/read email openid"]
        assert client.get(back).headers["Location"] == site.path("mine.txt")
        assert caller(site, client) == Caller("oauth:ann", frozenset({AP}), frozenset({Scope.READ}))
        assert [client.get(site.path(name)).status_code for name in ("mine.txt", "other.txt")] == [200, 404]

        issuer.granted = "openid api/read api/admin"
        assert client.get(callback(client, "//a.invalid")).headers["Location"] == "/"
        assert caller(site, client).scopes == {Scope.READ, Scope.ADMIN}
        assert client.get("/settings").status_code == 403
        assert postroom.rows("SELECT caller FROM audit WHERE action = 'sign_in'") == [("oauth:ann",)] * 2

        monkeypatch.setattr(console_sessions, "now", lambda: now() + timedelta(hours=8, minutes=1))
        assert "expired after 8 hours" in client.get("/health", follow_redirects=True).text


def test_a_public_client_with_mailboxes_from_userinfo(postroom):
    env = {"POSTROOM_OAUTH_CLIENT_SECRET": "", "POSTROOM_OAUTH_MAILBOXES_CLAIM": "roles"}
    with console_with_issuer(postroom, **env) as (site, issuer):
        site.add(mail(("mine.txt", b"mine")), AP)
        client, issuer.secret, issuer.profile = site.stranger(), None, {"sub": "bob", "roles": [AP, "sales"]}
        assert "another person" in refusal(client, callback(client))
        issuer.profile["sub"] = "ann"
        client.get(callback(client))
        assert caller(site, client).mailboxes == {AP, "sales"}


def test_an_address_from_userinfo_counts_only_if_userinfo_calls_it_verified(postroom):
    with console_with_issuer(postroom) as (site, issuer):
        site.add(mail(("mine.txt", b"mine")), AP)
        client, issuer.claims = site.stranger(), {"sub": "ann", "email_verified": True}
        issuer.profile["email"] = AP
        assert "email_verified" in refusal(client, callback(client))
        issuer.profile["email_verified"] = True
        client.get(callback(client))
        assert caller(site, client).mailboxes == {AP}


def test_each_wrong_answer_is_refused_with_a_reason(postroom, monkeypatch, caplog):
    with console_with_issuer(postroom) as (site, issuer):
        site.add(mail(("mine.txt", b"mine")), AP)
        client, other, good = site.stranger(), site.stranger(), issuer.claims
        invalid = [{"nonce": "other"}, {"nonce": None}, {"aud": "other"}, {"azp": "other"}, {"iss": "x"}, {"exp": 1}]
        for name, value, words in [
            *(("claims", good | change, "not valid") for change in invalid),
            ("claims", good | {"email_verified": False}, "email_verified"),
            ("claims", good | {"email": "eve@example.com"}, "no mailbox named"),
            ("signing_key", ec.generate_private_key(ec.SECP256R1()), "not valid"),
            ("secret", "changed", "invalid_client"),
            ("granted", "upload", "read scope"),
            ("down", True, "no usable answer"),
        ]:
            with monkeypatch.context() as patch:
                patch.setattr(issuer, name, value)
                assert words in refusal(client, callback(client), 503 if name == "down" else 403), value

        mine = httpx.URL(callback(client))
        assert "not started in this browser" in refusal(other, mine)
        theirs = httpx.URL(callback(other))
        assert "not started in this browser" in refusal(other, mine)
        assert "invalid_grant" in refusal(other, theirs.copy_set_param("code", mine.params["code"]))  # PKCE
        assert "access_denied" in refusal(client, mine.copy_set_param("error", "access_denied"))
        late = callback(client)
        monkeypatch.setattr(single_sign_on, "now", lambda: now() + timedelta(minutes=16))
        assert "took too long" in refusal(client, late)
    assert CLIENT_SECRET not in caplog.text


def test_without_the_settings_there_is_no_single_sign_on(site, postroom):
    assert "single sign-on" not in site.stranger().get("/login").text
    document(site.stranger().get("/login/sso"), 404)
    postroom.env["POSTROOM_OAUTH_CLIENT_ID"] = "console"
    with pytest.raises(InvalidArgument, match="POSTROOM_OAUTH_ISSUER"):
        build_app(postroom.program, "127.0.0.1")
