import random
import threading
from datetime import timedelta
from email.message import EmailMessage
from email.policy import SMTP

import psutil
import pytest

from pipeline.errors import InvalidArgument, NeedsAuth, ProviderRefused, Throttled, Unavailable
from pipeline.model import now
from pipeline.settings import load_settings
from pipeline.sources import open_source
from pipeline.sources.folder_choice import FolderChoice
from pipeline.sources.imap.credentials import obtain_credentials
from pipeline.sources.imap.idle import listen
from pipeline.sources.imap.login import ImapLogin
from pipeline.sources.protocol import Account
from tests.support.driver import until
from tests.support.services.dovecot import ADDRESS


def mail(name, content=None):
    message = EmailMessage(SMTP)
    message["From"], message["Subject"] = "billing@supplier.example", name
    message.add_attachment(content or f"Invoice {name}".encode(), "text", "plain", filename=f"{name}.txt")
    return message.as_bytes()


def credentials(server, **changed):
    given = {"host": "127.0.0.1", "port": server.tls_port, "password": server.password, "ca_file": str(server.ca_file)}
    return obtain_credentials(ImapLogin(ADDRESS, **{"username": ADDRESS} | given | changed))


def account(server, folders=None, **changed):
    since = now() - timedelta(days=30)
    return Account(ADDRESS, credentials(server, **changed), since, lambda _: None, folders or FolderChoice())


def connect(postroom, server, folders=None):
    postroom.program.mailboxes.connect("imap", ADDRESS, credentials(server), None, folders)
    postroom.drain()


def sync(postroom):
    postroom.program.notifications.request_sync([ADDRESS])
    postroom.drain()
    return names(postroom)


def names(postroom):
    return sorted(each.message.envelope.subject for each in postroom.attachments())


@pytest.fixture
def open_imap(dovecot, postroom):
    def open_imap(**options):
        source = open_source("imap", account(dovecot, **options), load_settings(home=postroom.home))
        postroom.callback(source.close)
        return source

    return open_imap


def test_all_folders_but_spam_trash_and_drafts_are_taken_and_stay_unread(dovecot, postroom):
    folders = {"a": "INBOX", "b": "Büro.R&D 2026", "c": "Outgoing", "d": "2026", "e": 'Say "hi"'}
    for name, folder in (folders | {"x": "Unwanted", "y": "INBOX.Trash.Old", "z": "Entwürfe"}).items():
        dovecot.deliver(mail(name), folder)
    dovecot.deliver(mail("old"), at=now() - timedelta(days=30, hours=1))
    connect(postroom, dovecot)
    assert names(postroom) == list(folders)
    assert [each.message.envelope.subject for each in postroom.attachments() if each.message.direction == "out"] == [
        "c"
    ]
    with dovecot.client("INBOX") as client:
        assert len(client.search("UNSEEN")) == 2

    connect(postroom, dovecot, FolderChoice(("spam", "inbox", "büro/r&d 2026"), ("*",)))
    for name, folder in {"f": "Büro.R&D 2026", "g": "2026"}.items():
        dovecot.deliver(mail(name), folder)
    assert sync(postroom) == [*folders, "f", "x"]


def test_moves_renames_and_new_numbers_lose_nothing_and_repeat_nothing(dovecot, postroom):
    dovecot.deliver(mail("a"))
    dovecot.deliver(mail("b"), "Unwanted")
    connect(postroom, dovecot)
    dovecot.move_all("INBOX", "Paid")
    dovecot.move_all("Unwanted", "INBOX")
    assert sync(postroom) == ["a", "b"]

    dovecot.deliver(mail("c"), "Paid")
    with dovecot.client() as client:
        client.rename_folder("Paid", "Done")
    assert sync(postroom) == ["a", "b", "c"]

    with dovecot.client() as client:
        client.delete_folder("Done")
    dovecot.deliver(mail("d"))
    dovecot.renumber_inbox()
    assert sync(postroom) == ["a", "b", "c", "d"]
    assert (postroom.mailbox(ADDRESS).state, postroom.mailbox(ADDRESS).failed) == ("ok", 0)


def test_marked_mail_is_taken_once_the_mark_is_gone(dovecot, postroom):
    dovecot.deliver(mail("a"), flags=[r"\Deleted"])
    connect(postroom, dovecot)
    dovecot.deliver(mail("b"), flags=[r"\Draft"])
    assert sync(postroom) == []
    with dovecot.client("INBOX") as client:
        client.set_flags([1, 2], [])
    assert sync(postroom) == ["a", "b"]


def test_mail_that_moves_before_its_fetch_is_found_in_its_new_place(dovecot, open_imap, tmp_path):
    source, target, raw = open_imap(), tmp_path / "raw", mail("a")
    dovecot.deliver(raw)
    *_, position = source.changes(None)
    [listed] = source.backlog(None).found
    dovecot.move_all("INBOX", "Temporary")
    assert source.fetch(listed, target) is None
    [moved] = [each for batch in source.changes(position.cursor) for each in batch.found]
    with dovecot.client() as client:
        client.rename_folder("Temporary", "Done")
    assert source.fetch(moved, target)
    assert target.read_bytes() == raw
    with dovecot.client() as client:
        client.delete_folder("Done")
    assert source.fetch(moved, target) is None


def test_a_big_message_arrives_whole_over_a_connection_that_was_dropped(dovecot, open_imap, tmp_path):
    raw, at = mail("big", random.Random(1).randbytes(7_000_000)), now().replace(microsecond=0) - timedelta(days=2)
    dovecot.deliver(raw, at=at)
    source = open_imap(authserv_id="mx.example.com")
    [found] = source.backlog(None).found
    dovecot.start()
    fetched = source.fetch(found, tmp_path / "raw")
    assert (tmp_path / "raw").read_bytes() == raw
    assert (fetched.received_at, fetched.authority) == (at, "id:mx.example.com")


def test_the_backlog_is_paged_from_the_newest_and_resumes_in_another_process(dovecot, open_imap):
    with dovecot.client() as client:
        for age in range(250, 0, -1):
            client.append("INBOX", b"Subject: %d\r\n\r\n" % age, (), now() - timedelta(hours=age))
    first = open_imap().backlog(None)
    second = open_imap().backlog(first.cursor)
    if second.cursor:
        second = open_imap().backlog(second.cursor)
    assert [each.hints["uid"] for each in first.found + second.found] == list(range(250, 0, -1))
    assert second.found
    assert second.cursor is None


def test_an_unreadable_folder_is_named_and_holds_up_no_other(dovecot, open_imap):
    source = open_imap()
    *_, position = source.changes(None)
    dovecot.deliver(mail("a"), "Locked")
    dovecot.deliver(mail("b"), "Paid")
    locked = dovecot.folder / "mail" / ADDRESS / ".Locked"
    locked.chmod(0)
    batches = []
    with pytest.raises(ProviderRefused, match="Locked cannot be read"):
        batches.extend(source.changes(position.cursor))
    locked.chmod(0o700)
    batches.extend(source.changes(batches[-1].cursor))
    assert [each.hints["folder"] for batch in batches for each in batch.found] == ["Paid", "Locked"]


def test_encryption_is_found_out_and_verified(dovecot):
    assert credentials(dovecot)["implicit_tls"]
    assert not credentials(dovecot, port=dovecot.port)["implicit_tls"]
    for port in (dovecot.port, dovecot.tls_port):
        with pytest.raises(Unavailable, match=r"not trusted.*--ca-file"):
            credentials(dovecot, port=port, ca_file=None)
    with pytest.raises(Unavailable, match="mismatch"):
        credentials(dovecot, host="localhost")
    with pytest.raises(InvalidArgument, match="no certificate"):
        credentials(dovecot, ca_file=str(dovecot.folder / "key.pem"))
    dovecot.start(tls=False)
    assert credentials(dovecot, port=dovecot.port)
    # "127.1" reaches the same server, but Postroom does not recognize it as loopback.
    with pytest.raises(Unavailable, match="password was not sent"):
        credentials(dovecot, port=dovecot.port, host="127.1")


@pytest.mark.slow
def test_a_server_at_its_connection_limit_is_no_wrong_password(dovecot):
    dovecot.start(extra="mail_max_userip_connections = 1")
    with dovecot.client("INBOX"), pytest.raises(Throttled):
        credentials(dovecot)
    with pytest.raises(NeedsAuth):
        credentials(dovecot, password="wrong")


@pytest.mark.parametrize(("username", "password"), [(ADDRESS, 'a "b" \\c{1}'), ("ap smith", "secret")])
@pytest.mark.slow
def test_a_user_name_or_password_that_needs_quoting_is_accepted(dovecot, username, password):
    dovecot.set_password(password, username)
    dovecot.start(extra="auth_username_chars =")
    assert credentials(dovecot, username=username)["password"] == password


def test_a_worker_on_redis_leaves_the_servers_connections_to_other_workers(dovecot, postroom, redis_url):
    connect(postroom, dovecot)
    postroom.env["POSTROOM_BROKER_URL"] = redis_url
    dovecot.deliver(mail("a"))
    worker = psutil.Process(postroom.start("worker").pid)
    until(lambda: postroom.attachments("status:ready"))
    until(lambda: not any(each.raddr and each.raddr.port == dovecot.port for each in worker.net_connections()))


def test_a_changed_password_names_the_command_and_no_mail_is_lost(dovecot, postroom):
    connect(postroom, dovecot)
    dovecot.set_password("another")
    dovecot.start()
    dovecot.deliver(mail("a"))
    assert sync(postroom) == []
    status = postroom.mailbox(ADDRESS)
    assert status.state == "needs_auth"
    command = status.problem.split("`")[1].split()[1:]

    typo = postroom.run(*command, input="anothre\n", check=False)
    assert typo.returncode == 1
    assert "refused the password" in typo.stderr
    assert "anothre" not in typo.stderr
    postroom.run(*command, input="another\n")
    assert sync(postroom) == ["a"]

    postroom.program.mailboxes.disconnect(ADDRESS)
    dovecot.deliver(mail("b"))
    assert sync(postroom) == ["a"]


@pytest.mark.slow
def test_idle_brings_mail_across_a_restart_of_the_server(dovecot, postroom):
    postroom.env["POSTROOM_POLL_SECONDS"] = "3600"
    dovecot.connect(postroom)
    postroom.serve()
    until(lambda: postroom.mailbox(ADDRESS).last_sync)
    dovecot.deliver(mail("a"))
    until(lambda: names(postroom) == ["a"])
    dovecot.start()
    dovecot.deliver(mail("b"))
    until(lambda: names(postroom) == ["a", "b"])
    assert dovecot.password not in postroom.log


def test_listening_hears_new_mail_and_ends_when_told_or_cut_off(dovecot, postroom):
    arguments = account(dovecot), load_settings(home=postroom.home)
    heard, stopped = threading.Semaphore(0), threading.Event()
    thread = threading.Thread(target=listen, args=(*arguments, heard.release, stopped))
    thread.start()
    try:
        assert heard.acquire(timeout=30)
        dovecot.deliver(mail("a"))
        assert heard.acquire(timeout=30)
    finally:
        stopped.set()
    until(lambda: not thread.is_alive())
    with pytest.raises(Unavailable):
        listen(*arguments, dovecot.stop, threading.Event())


def test_check_names_a_folder_that_does_not_exist(dovecot, open_imap):
    assert all(finding.ok for finding in open_imap(folders=FolderChoice(("spam",))).check(None))
    source = open_imap(folders=FolderChoice(("Suppliers",)))
    [failed] = [finding.text for finding in source.check(None) if not finding.ok]
    assert "No folder is called Suppliers" in failed
    dovecot.stop()
    assert [finding.ok for finding in source.check(None)] == [False]
