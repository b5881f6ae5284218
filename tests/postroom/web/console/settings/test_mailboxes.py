"""Connecting, changing and disconnecting mailboxes in the console, against Dovecot and the provider simulators."""

import json
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from pipeline.errors import Forbidden, InvalidArgument
from pipeline.model import Caller, Scope
from pipeline.sources.folder_choice import FolderChoice
from postroom.demo.documents import mail
from tests.postroom.web.console.browsing import axe_violations, browsing, needs_axe
from tests.postroom.web.console.site import console, document, post, texts
from tests.support.ports import free_port
from tests.support.services.dovecot import ADDRESS

CONNECT, OPTIONS, SIGN_IN = (f"/settings/mailboxes/{name}" for name in ("connect", "options", "sign-in"))


def submit(client, path, query, files=None, **changes):
    """Opens the page, and sends its first settings form with these fields changed."""
    (form, *_) = document(client.get(path, params=query)).xpath("//main//form")
    fields = {}
    for name, value in form.form_values():
        fields.setdefault(name, []).append(value)
    if form.get("enctype"):
        files = files or {"unused": ("", b"")}
    return client.post(form.action, data=fields | changes, files=files)


def connect_imap(client, server, **changes):
    fields = {
        "host": "127.0.0.1",
        "port": server.tls_port,
        "password": server.password,
        "ca": server.ca_file.read_text(),
    }
    return submit(client, CONNECT, {"address": ADDRESS}, **fields | changes)


def alert(answer):
    (text,) = texts(document(answer, 400), "//*[@role='alert']")
    return text


def stored(postroom):
    return [postroom.program.vault.unseal(each) for (each,) in postroom.rows("SELECT credentials FROM mailbox") if each]


def audited(postroom):
    rows = postroom.rows("SELECT caller, action, detail FROM audit WHERE subject LIKE '%@%' ORDER BY key")
    return [(caller, action, json.loads(detail)["outcome"]) for caller, action, detail in rows]


def filenames(postroom):
    postroom.drain()
    return sorted(each.filename for each in postroom.attachments())


def test_an_admin_connects_renews_and_disconnects_an_imap_mailbox_under_their_own_name(empty, dovecot):
    admin, postroom = empty.visitor(empty.token(scope=Scope.ADMIN, name="ada")), empty.postroom
    assert connect_imap(admin, dovecot, since="2020-02-03", bodies="on", write="on").status_code == 303
    (before,) = stored(postroom)
    assert dovecot.password not in admin.get(CONNECT, params={"address": ADDRESS}).text

    dovecot.set_password("another secret")
    dovecot.start()
    assert submit(admin, CONNECT, {"address": ADDRESS}, password="another secret").status_code == 303
    assert stored(postroom) == [before | {"password": "another secret"}]
    assert (postroom.mailbox(ADDRESS).since.year, postroom.mailbox(ADDRESS).bodies) == (2020, True)

    assert post(admin, "/settings/mailboxes/disconnect", {"address": ADDRESS}).status_code == 303
    assert stored(postroom) == []
    assert audited(postroom) == [("token:ada", action, "done") for action in ("connect", "connect", "disconnect")]


@pytest.mark.slow
def test_no_login_uses_the_stored_password_or_the_one_in_the_environment(postroom, dovecot):
    dovecot.connect(postroom)
    before = stored(postroom)
    with console(postroom) as site:
        operator = site.visitor()
        for change in ({"host": "localhost"}, {"port": dovecot.port}, {"username": "bo"}, {"security": "starttls"}, {}):
            assert "password is empty" in alert(submit(operator, CONNECT, {"address": ADDRESS}, **change))
    del postroom.env["POSTROOM_IMAP_PASSWORD"]
    done = postroom.run("connect", "imap", ADDRESS, "--host", "127.0.0.1", "--port", dovecot.port, check=False)
    assert (done.returncode, stored(postroom)) == (1, before)


def test_a_failed_login_is_explained_and_shows_no_secret(empty, dovecot):
    operator, key = empty.visitor(), (dovecot.folder / "key.pem").read_text()
    for changes, words in (
        ({"ca": ""}, "private authority"),
        ({"ca": key}, "holds no certificate"),
        ({"ca": key + dovecot.ca_file.read_text(), "port": "http"}, "A port is a number"),
        ({"port": free_port()}, "failed"),
        ({"port": dovecot.port, "security": "tls"}, "failed"),
        ({"host": "127.0.0.1:993"}, "is not a host"),
        ({"host": "127.0.0.1\0"}, "is not a host"),
        ({"since": "soon"}, "start date"),
        ({}, "refused the password"),
    ):
        answer = connect_imap(operator, dovecot, password="wrong-secret", **changes)
        assert words in alert(answer) and "--" not in alert(answer)
        assert "wrong-secret" not in answer.text and "PRIVATE KEY" not in answer.text
    assert "wrong-secret" not in str(empty.postroom.rows("SELECT * FROM audit"))
    assert stored(empty.postroom) == []


def test_a_known_provider_is_filled_in(operator):
    page = document(operator.get(CONNECT, params={"address": "Ada@Fastmail.com"}))
    assert page.xpath("//input[@name='host']/@value") == ["imap.fastmail.com"]
    assert document(operator.get(CONNECT, params={"address": "ada@outlook.com"})).xpath("//input[@name='client_id']")
    assert "not a mail address" in alert(operator.get(CONNECT, params={"address": "ada"}))


def test_only_an_admin_with_all_mailboxes_may_set_up_mailboxes(empty):
    for token in (empty.token(), empty.token("ours", scope=Scope.ADMIN)):
        client = empty.visitor(token)
        for path in ("/settings", "/settings/mailboxes/new", CONNECT, OPTIONS, SIGN_IN, f"{SIGN_IN}/done"):
            assert client.get(path, params={"address": ADDRESS}).status_code == 403
        assert "/settings" not in client.get("/").text
    assert "/settings" in document(empty.visitor().get("/")).xpath("//main//a/@href")
    with pytest.raises(Forbidden):
        empty.postroom.program.guarded_mailboxes.disconnect(Caller("bo", frozenset({ADDRESS}), {Scope.ADMIN}), ADDRESS)


def ticked_folders(client):
    page = document(client.get(OPTIONS, params={"address": ADDRESS}))
    return {
        box.getparent().text_content().strip(): (box.get("value"), box.checked)
        for box in page.xpath("//input[@name='folder']")
    }


def tick_only(client, *paths, **changes):
    listed = ticked_folders(client)
    answer = submit(client, OPTIONS, {"address": ADDRESS}, folder=[listed[path][0] for path in paths], **changes)
    assert answer.status_code == 303, answer.text
    assert {path for path, (_, ticked) in ticked_folders(client).items() if ticked} == set(paths)


@pytest.mark.slow
def test_the_ticked_folders_are_taken(empty, dovecot):
    operator = empty.visitor()
    assert connect_imap(operator, dovecot, exclude="sent\r\nNot yet").status_code == 303
    for folder in ("INBOX", "Sent", "Trash", "Privé"):
        dovecot.deliver(mail((f"{folder}.txt", folder.encode())), folder)
    tick_only(operator, "Sent", "Trash")
    assert "Not yet" in empty.postroom.program.mailboxes.options(ADDRESS).folders.exclude
    dovecot.deliver(mail(("Later.txt", b"later")), "Later")
    assert filenames(empty.postroom) == ["Later.txt", "Sent.txt", "Trash.txt"]

    dovecot.stop()
    assert "could not be listed" in operator.get(OPTIONS, params={"address": ADDRESS}).text
    assert submit(operator, OPTIONS, {"address": ADDRESS}, since="2021-05-06", bodies="on").status_code == 303
    options = empty.postroom.program.mailboxes.options(ADDRESS)
    assert (options.since.year, options.bodies, "Trash" in options.folders.include) == (2021, True, True)


@pytest.mark.parametrize("others", [True, False])
def test_every_set_of_ticks_becomes_a_choice_that_takes_exactly_those_folders(others):
    roles = {"In": "inbox", "In/News": "inbox", "In/News/Bills": "inbox", "Out": "sent", "Junk": "spam", "Own": None}
    old = FolderChoice(("spam",), ("inbox/news",))
    listed = [old.listed(path, role) for path, role in roles.items()]
    for bits in range(2 ** len(roles)):
        ticked = {path for at, path in enumerate(roles) if bits >> at & 1}
        choice = old.with_ticked(listed, ticked, others)
        assert {path for path, role in roles.items() if choice.wants(path, role)} == ticked
        assert choice.wants("New") == others
    with pytest.raises(InvalidArgument, match="shares its name"):
        old.with_ticked([old.listed("Out", "sent"), old.listed("Sent", None)], {"Out"}, True)


@pytest.fixture
def google(postroom, gmail_service):
    postroom.env |= gmail_service.settings()
    gmail_service.add_account(ADDRESS).deliver(mail(("first.txt", b"first")))
    with console(postroom) as site:
        yield site


def upload(client, content):
    return submit(client, CONNECT, {"address": ADDRESS, "provider": "gmail"}, {"credentials": ("google.json", content)})


def answer_of_provider(client):
    """Returns the address to which the provider redirects. Microsoft's simulator names https, but serves http."""
    (link,) = document(client.get(SIGN_IN)).xpath("//a[starts-with(., 'Continue')]/@href")
    return httpx.get(link.replace("https://", "http://", 1)).headers["Location"]


def test_a_begun_sign_in_has_a_secure_cookie_behind_a_proxy_that_ends_tls(postroom, gmail_service, tmp_path):
    postroom.env |= gmail_service.settings() | {"POSTROOM_PUBLIC_URL": "https://127.0.0.1"}
    with console(postroom) as site:
        admin = site.visitor(site.token(scope=Scope.ADMIN))
        for cookie in admin.cookies.jar:
            cookie.secure = False  # the proxy passes it on over plain HTTP
        begun = upload(admin, gmail_service.oauth.write_client(tmp_path / "client.json").read_bytes())
        assert [(cookie.secure, cookie.path) for cookie in begun.cookies.jar] == [(True, SIGN_IN)]


def test_a_google_sign_in_is_finished_only_with_its_state_by_its_session_and_once(google, gmail_service, tmp_path):
    operator, other = google.visitor(), google.visitor()
    content = gmail_service.oauth.write_client(tmp_path / "client.json").read_bytes()
    begun = upload(operator, content)
    assert json.loads(content)["installed"]["client_secret"] not in str(begun.headers) + operator.get(SIGN_IN).text
    answer = answer_of_provider(operator)

    assert "not the answer" in alert(operator.get(answer + "x", follow_redirects=True))
    other.cookies.update(begun.cookies)
    assert "No sign-in is waiting" in other.get(answer, follow_redirects=True).text
    assert stored(google.postroom) == []

    assert f"Connected {ADDRESS}" in post(operator, SIGN_IN, {"pasted": answer}, follow_redirects=True).text
    assert "No sign-in is waiting" in operator.get(answer, follow_redirects=True).text
    assert audited(google.postroom) == [("operator", "connect", "incomplete"), ("operator", "connect", "done")]
    assert filenames(google.postroom) == ["first.txt"]
    tick_only(operator, "Inbox", "Spam")


def test_a_declined_google_sign_in_says_so(google, gmail_service, tmp_path):
    operator, gmail_service.oauth.declines = google.visitor(), True
    upload(operator, gmail_service.oauth.write_client(tmp_path / "client.json").read_bytes())
    assert "Google gave no access" in alert(operator.get(answer_of_provider(operator), follow_redirects=True))


def test_an_uploaded_file_cannot_choose_the_server_that_is_asked(google, gmail_service, tmp_path):
    operator, elsewhere = google.visitor(), f"{gmail_service.url}/token?elsewhere"
    key = json.loads(gmail_service.oauth.write_service_account(tmp_path / "key.json").read_text())
    client = json.loads(gmail_service.oauth.write_client(tmp_path / "client.json").read_text())["installed"]
    for content, words in (
        (key | {"token_uri": elsewhere}, "token_uri in the file is not Google's"),
        (client | {"refresh_token": "r", "token_uri": elsewhere}, "token_uri in the file is not Google's"),
        ({"installed": client | {"auth_uri": elsewhere}}, "auth_uri in the file is not Google's"),
        ({"type": "external_account", "token_url": elsewhere, "credential_source": {"url": elsewhere}}, "no client_id"),
        ([], "not a JSON object"),
    ):
        assert words in alert(upload(operator, json.dumps(content).encode()))
    assert gmail_service.oauth.requests == 0
    assert (
        upload(operator, json.dumps(key | {"universe_domain": "invalid"}).encode()).headers["Location"] == "/settings"
    )
    assert "universe_domain" not in stored(google.postroom)[0]


@pytest.mark.slow
def test_microsoft_is_connected_by_sign_in_or_with_a_typed_secret(postroom, graph_service):
    postroom.env |= graph_service.settings()  # the client secret in it must not be used
    graph_service.add_account(ADDRESS).deliver(mail(("first.txt", b"first")))
    with console(postroom) as site:
        operator, query = site.visitor(), {"address": ADDRESS, "provider": "graph"}
        submit(operator, CONNECT, query, client_id=graph_service.client_id, tenant=graph_service.tenant)
        answer = answer_of_provider(operator)
        assert urlsplit(answer).hostname == "localhost"  # where the browser has no cookie of the console
        assert f"Connected {ADDRESS}" in operator.get(answer, follow_redirects=True).text
        assert (stored(postroom)[0]["kind"], filenames(postroom)) == ("user", ["first.txt"])
        tick_only(operator, "Inbox")

        refused = submit(operator, CONNECT, query, client_secret="wrong-secret")
        assert "AADSTS7000215" in alert(refused) and "wrong-secret" not in refused.text
        assert submit(operator, CONNECT, query, client_secret=graph_service.login.secret).status_code == 303
        assert stored(postroom)[0]["kind"] == "app"
        assert graph_service.login.secret not in operator.get(CONNECT, params=query).text


def begin_adding(page, site):
    page.goto(site.link())
    page.get_by_role("link", name="Add a mailbox").click()
    assert axe_violations(page) == []
    page.get_by_label("Mail address").fill(ADDRESS)
    page.get_by_role("button", name="Continue").click()


@needs_axe
@pytest.mark.slow
def test_in_a_browser_an_empty_home_leads_to_a_connected_imap_mailbox(browser, empty, dovecot, errors):
    dovecot.deliver(mail(("wanted.txt", b"wanted")))
    dovecot.deliver(mail(("private.txt", b"private")), "Private")
    with browsing(browser, empty.url, errors) as page:
        begin_adding(page, empty)
        page.get_by_label("IMAP server").fill("127.0.0.1")
        page.get_by_label("Port", exact=True).fill(str(dovecot.tls_port))
        page.get_by_label("Password").fill(dovecot.password)
        assert axe_violations(page) == []
        page.get_by_label("Certificate file").set_input_files(dovecot.ca_file)
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_text(f"Connected {ADDRESS}")).to_be_visible()
        assert axe_violations(page) == []

        page.get_by_role("link", name="Options").click()
        page.get_by_label("Private").uncheck()
        assert axe_violations(page) == []
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved the options")).to_be_visible()
    assert filenames(empty.postroom) == ["wanted.txt"]


@needs_axe
@pytest.mark.slow
def test_in_a_browser_the_google_sign_in_returns_to_the_console(browser, google, gmail_service, errors, tmp_path):
    with browsing(browser, google.url, errors) as page:
        begin_adding(page, google)
        for name, field in (("Microsoft", "Application (client) id"), ("Google", "Google's JSON file")):
            page.get_by_role("link", name=name).click()
            expect(page.get_by_label(field)).to_be_visible()
            assert axe_violations(page) == []
        page.get_by_label("Google's JSON file").set_input_files(gmail_service.oauth.write_client(tmp_path / "c.json"))
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_role("heading", name="Sign in to Google")).to_be_visible()
        assert axe_violations(page) == []
        page.get_by_role("link", name="Continue to Google").click()
        expect(page.get_by_text(f"Connected {ADDRESS}")).to_be_visible()
        expect(page).to_have_url(f"{google.url}/settings")
    assert filenames(google.postroom) == ["first.txt"]
