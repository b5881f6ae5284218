"""What the commands say about a mailbox from `connect` to `mailbox remove`, and while the server is down."""

import re
import shlex

import pytest

from pipeline.errors import Unavailable
from pipeline.jobs.ingestion import file_import
from pipeline.model import OPERATOR
from postroom.demo.documents import mail
from tests.mcp_server.conftest import Agent
from tests.postroom.web.console.site import console

ADDRESS = "ap@example.com"
ADVISES_CONNECTING = re.compile("postroom (connect|init)")
FOLDER = b"Quokkaproject"
FILED_MAIL = b"X-GM-THRID: 1\r\nX-Gmail-Labels: " + FOLDER + b"\r\n" + mail(("a.txt", b"secret"))


@pytest.fixture
def account(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    return postroom.connect_gmail(gmail_service, ADDRESS, "--bodies")


def names(postroom):
    return [each.mailbox for each in postroom.library.mailboxes(OPERATOR)]


def refusal(postroom, name):
    done = postroom.run("mailbox", "remove", name, check=False)
    assert done.returncode == 1
    return " ".join(done.stderr.split())


def test_a_connected_mailbox_without_mail_is_explained_and_never_told_to_connect(postroom, account):
    agent = Agent(postroom.library)
    said = [postroom.run(*words).stderr for words in (["search", "fee"], ["list"])]
    said += [status := postroom.run("status").stdout, listed := agent.text("list_mailboxes")]
    with console(postroom) as site:
        browser = site.visitor()
        said += [browser.get("/").text, health := browser.get("/health").text]
    for text in said:
        assert "postroom serve" in text and not ADVISES_CONNECTING.search(text)
    found = agent.text("search_attachments", query="fee")
    assert "never synced" in found and not ADVISES_CONNECTING.search(found)
    assert f"Bodies are kept for {ADDRESS}." in status
    assert "keeps bodies" in listed and "keeps bodies" in health

    postroom.drain()
    assert "postroom mailbox set" in postroom.run("search", "fee").stderr
    postroom.program.mailboxes.disconnect(ADDRESS)
    assert ADVISES_CONNECTING.search(postroom.run("list").stderr)
    assert postroom.json("status")[0]["bodies"] is False


@pytest.mark.parametrize(
    ("saved", "url", "command"),
    [
        ("http://127.0.0.1:9123", "http://127.0.0.1:9123", "postroom serve --port 9123"),
        ("http://[::1]:8470", "http://[::1]:8470", "postroom serve --host ::1"),
        ("\0damaged", "http://127.0.0.1:8470", "postroom serve"),
    ],
)
def test_links_keep_the_last_address_of_a_server_that_is_down(postroom, saved, url, command):
    (file,) = postroom.add(FILED_MAIL)
    with postroom.program.serve_lock.announcing(saved):
        assert postroom.library.link(OPERATOR, file.id, 60).warning is None
    warning = f"The server is not running. This link works only while `{command}` runs."
    for words in (["console"], ["link", file.id]):
        done = postroom.run(*words)
        assert done.stdout.startswith(f"{url}/") and warning in " ".join(done.stderr.split())
    upload = postroom.program.uploads.create_url(OPERATOR, "a.pdf")
    assert upload.url.startswith(f"{url}/") and upload.warning == warning


def test_a_public_url_is_kept_while_the_server_is_down(postroom):
    postroom.env["POSTROOM_PUBLIC_URL"] = "https://mail.example.test"
    done = postroom.run("console")
    assert done.stdout.startswith("https://mail.example.test/") and "not running" in done.stderr


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_removed_mailbox_can_be_connected_again_and_its_erased_mail_stays_erased(postroom, account):
    account.deliver(mail(("a.txt", b"secret")))
    account.deliver(mail(note="Only a body."))
    postroom.drain()
    assert len(postroom.attachments()) >= 2
    assert f"`postroom disconnect {ADDRESS}`, then `postroom erase mailbox:{ADDRESS}`" in refusal(postroom, ADDRESS)
    postroom.run("erase", f"mailbox:{ADDRESS}", "--yes")
    assert "because it is connected." in refusal(postroom, ADDRESS)
    postroom.run("disconnect", ADDRESS)
    assert "postroom mailbox remove" in postroom.run("status").stdout
    postroom.run("mailbox", "remove", ADDRESS.upper())
    assert names(postroom) == postroom.rows("SELECT * FROM mail_folder") == postroom.rows("SELECT * FROM job") == []
    assert "attachment.erased" in {each["type"] for each in postroom.json("events")}

    credentials = account.write_credentials(postroom.folder / "again.json")
    postroom.run("connect", "gmail", ADDRESS, "--credentials", credentials, "--bodies")
    account.deliver(mail(("new.txt", b"new")))
    postroom.drain()
    assert [each.filename for each in postroom.attachments("-is:body")] == ["new.txt"]
    assert postroom.attachments("Only") == []


@pytest.mark.slow
def test_removal_takes_the_folder_names_and_outlasts_a_rebuild(postroom):
    source = postroom.write("old.mbox", b"From ann@example.com Mon Mar  2 09:00:00 2026\n" + FILED_MAIL)
    postroom.run("import", source, "--mailbox", "old mail")
    postroom.run("import", postroom.write("kept.eml", mail(("kept.txt", b"kept"))), "--mailbox", "old")

    def files_with_folder_name():
        return [each for each in postroom.home.rglob("*") if each.is_file() and FOLDER in each.read_bytes()]

    advised = re.search(r"`postroom (erase .*)`", refusal(postroom, "old mail"))[1]
    postroom.run(*shlex.split(advised), "--yes")
    assert files_with_folder_name()
    assert "There is no mailbox" in refusal(postroom, "old m")
    postroom.run("mailbox", "remove", "old mail")
    assert files_with_folder_name() == []

    for each in postroom.home.glob("catalog.db*"):
        each.unlink()
    postroom.run("rebuild")
    assert [each["mailbox"] for each in postroom.json("status")] == ["old"]
    postroom.run("import", source, "--mailbox", "old mail")
    assert [each["filename"] for each in postroom.json("list")] == ["kept.txt"]
    assert files_with_folder_name() == []


@pytest.mark.slow
def test_a_mailbox_with_only_a_gap_is_not_removed_and_neither_is_one_in_read_only_mode(postroom):
    postroom.add(mail(note="No file."))
    assert "holds mail" in refusal(postroom, "imported")
    postroom.run("erase", "mailbox:imported", "--yes")
    postroom.env["POSTROOM_READ_ONLY"] = "true"
    assert "POSTROOM_READ_ONLY" in refusal(postroom, "imported")
    del postroom.env["POSTROOM_READ_ONLY"]
    postroom.run("mailbox", "remove", "imported")
    assert names(postroom) == []


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [False, True])
def test_mail_that_is_being_imported_during_a_removal_is_not_lost(postroom, monkeypatch, interrupted):
    store_content = file_import.store_content

    def store_then_remove(*arguments):
        store_content(*arguments)
        postroom.run("mailbox", "remove", "imported")
        if interrupted:
            raise Unavailable("The import stopped.")

    monkeypatch.setattr(file_import, "store_content", store_then_remove)
    if interrupted:
        with pytest.raises(Unavailable):
            postroom.add(FILED_MAIL)
        postroom.run("erase", "filename:other", "--yes")  # an erasure first records what an import left behind
    else:
        postroom.add(FILED_MAIL)
    assert [each.filename for each in postroom.attachments("mailbox:imported")] == ["a.txt"]
