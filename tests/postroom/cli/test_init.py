"""`postroom init` in a pseudo-terminal, against Dovecot. No test types a password for a real provider's host."""

import json
import socket
import sys
from datetime import timedelta

import pytest

from pipeline.model import OPERATOR, now
from pipeline.sources.imap.known_providers import KNOWN_PROVIDERS, provider_of_address
from tests.support.driver import until
from tests.support.init_dialog import PASSWORD, choose_mail, finish, log_in, mail, name_server, wait_for_mail
from tests.support.pseudo_terminal import PseudoTerminal
from tests.support.services.dovecot import ADDRESS


@pytest.fixture
def init(postroom):
    _ = postroom.program  # it copies a migrated catalog, which is faster than a migration
    return lambda: PseudoTerminal(postroom, "init")


def test_init_leads_to_a_first_search_and_a_client(init, postroom, dovecot):
    dovecot.deliver(mail("fence", "Quote for a cedar fence"), at=now() - timedelta(days=60))
    dovecot.deliver(mail("ancient", "Quote for a cedar roof"), at=now() - timedelta(days=200))
    dovecot.deliver(b"Subject: Lunch\r\n\r\nShall we meet at noon?\r\n")
    terminal = init()

    terminal.answer("Mail address: ", "nobody")
    terminal.expect("is not a mail address")
    terminal.answer("Mail address: ", ADDRESS)
    terminal.answer("IMAP server: ", "127.0.0.1:993")
    terminal.answer("IMAP server: ", "127.0.0.1")
    terminal.answer("Port [993]: ", "imap")
    terminal.answer("Port [993]: ", dovecot.tls_port)
    terminal.expect("app password")
    terminal.expect(f"The password goes to 127.0.0.1, port {dovecot.tls_port}")
    terminal.answer(PASSWORD, "a wrong password")
    terminal.expect("so the password was not sent")
    terminal.answer("Certificate file: ", "missing.pem")
    terminal.answer("Certificate file: ", f"'{dovecot.ca_file}'")
    terminal.answer(PASSWORD, "a wrong password")
    terminal.expect("refused the password")
    terminal.answer(PASSWORD, dovecot.password)
    terminal.answer("Go back [30 days]: ", "soon")
    choose_mail(terminal, since="90d", bodies="y")
    wait_for_mail(terminal)
    terminal.answer("Search: ", "cedar")
    terminal.expect("fence.txt")
    terminal.answer("Search again, or press Enter to go on: ", "noon")
    terminal.expect("Shall we meet at noon?")
    terminal.answer("Search again, or press Enter to go on: ")
    terminal.answer("Client, or Enter to go on: ", "emacs")
    terminal.answer("Client, or Enter to go on: ", "cursor")
    finish(terminal)

    assert "ancient.txt" not in terminal.screen
    assert dovecot.password not in terminal.screen and "a wrong password" not in terminal.screen
    server = json.loads((postroom.folder / ".cursor" / "mcp.json").read_text())["mcpServers"]["postroom"]
    assert server["env"]["POSTROOM_HOME"] == str(postroom.home)


@pytest.mark.slow
def test_an_empty_mailbox_is_explained_and_a_second_run_fetches_new_mail(init, postroom, dovecot):
    first = init()
    log_in(first, dovecot)
    choose_mail(first)
    wait_for_mail(first)
    first.expect("has no attachments since")
    finish(first)
    options = postroom.program.mailboxes.options(ADDRESS)
    dovecot.deliver(mail("fence", "Quote for a cedar fence"))

    second = init()
    second.answer(f"Mail address [{ADDRESS}]: ")
    wait_for_mail(second)
    second.answer("Search: ")
    second.expect("fence.txt")
    second.answer("Search again, or press Enter to go on: ")
    finish(second)

    assert PASSWORD not in second.screen
    assert postroom.program.mailboxes.options(ADDRESS) == options


@pytest.mark.slow
def test_a_running_serve_fetches_the_mail(init, postroom, dovecot):
    dovecot.deliver(mail("fence", "Quote for a cedar fence"))
    postroom.serve()
    terminal = init()

    log_in(terminal, dovecot)
    choose_mail(terminal)
    terminal.expect("The running `postroom serve` fetches the mail.")
    wait_for_mail(terminal)
    terminal.answer("Search: ", "cedar")
    terminal.expect("fence.txt")
    terminal.type("\x04")

    assert terminal.wait() == 130


@pytest.mark.slow
def test_a_backlog_does_not_hold_the_user(init, postroom, dovecot):
    dovecot.deliver(mail("fence", "Quote for a cedar fence"))
    with postroom.program.serve_lock.announcing(postroom.url):  # `init` leaves the work to a `serve` that does none
        terminal = init()
        log_in(terminal, dovecot)
        choose_mail(terminal)
        terminal.expect("The rest arrives")
    terminal.answer("Keep waiting? [y/N]: ")
    terminal.expect("No file has arrived yet")
    finish(terminal)

    assert "Not all mail is in yet" in terminal.screen
    postroom.drain()
    assert [each.filename for each in postroom.attachments()] == ["fence.txt"]


@pytest.mark.slow
def test_ctrl_c_during_the_fetch_loses_no_mail(init, postroom, dovecot):
    for number in range(30):
        dovecot.deliver(mail(f"quote-{number}", f"Quote {number}"))
    terminal = init()
    log_in(terminal, dovecot)
    choose_mail(terminal)
    until(postroom.attachments)

    terminal.interrupt()

    assert terminal.wait() == 130
    postroom.serve()
    until(lambda: len(postroom.attachments("status:ready")) == 30, seconds=150)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is for systemd")
def test_a_client_or_service_that_fails_does_not_end_the_setup(init, postroom, dovecot):
    dovecot.connect(postroom)
    for name, text in {".cursor/mcp.json": "{broken", "bin/systemctl": '#!/bin/sh\n[ "$2" != enable ]\n'}.items():
        (path := postroom.folder / name).parent.mkdir()
        path.write_text(text)
        path.chmod(0o755)
    terminal = init()
    terminal.answer(f"Mail address [{ADDRESS}]: ")
    wait_for_mail(terminal)

    terminal.expect("Found on this computer: cursor.")
    terminal.answer("Client, or Enter to go on: ", "cursor")
    terminal.expect("postroom setup cursor")
    terminal.answer("Client, or Enter to go on: ")
    terminal.answer("Start Postroom at login? [y/N]: ", "y")
    terminal.expect("To try again, run: postroom service install")
    terminal.expect("New mail arrives only while `postroom serve` runs")

    assert terminal.wait() == 0
    assert (postroom.folder / ".cursor" / "mcp.json").read_text() == "{broken"


def test_a_wrong_server_can_be_corrected_and_end_of_input_connects_nothing(init, postroom, dovecot):
    with socket.socket() as unused:  # bound but not listening, so a connection is refused
        unused.bind(("127.0.0.1", 0))
        terminal = init()
        name_server(terminal, port := unused.getsockname()[1])
        terminal.answer(PASSWORD, "secret")
        terminal.expect(f"The IMAP connection to 127.0.0.1:{port} failed")
    terminal.answer(PASSWORD)
    terminal.answer("IMAP server [127.0.0.1]: ")
    terminal.answer(f"Port [{port}]: ", dovecot.tls_port)
    terminal.answer(f"Login name [{ADDRESS}]: ", "ap")
    terminal.expect(f"port {dovecot.tls_port}, to log in as ap.")
    terminal.expect(PASSWORD)
    terminal.type("\x04")

    assert terminal.wait() == 130
    assert "run `postroom init` again" in terminal.screen
    assert postroom.library.mailboxes(OPERATOR) == []


def test_a_known_provider_is_named_before_the_password_and_ctrl_c_stops(init):
    terminal = init()
    terminal.answer("Mail address: ", "Dana@GMail.com")
    terminal.expect("https://myaccount.google.com/apppasswords")
    terminal.expect("The password goes to imap.gmail.com, port 993")
    terminal.expect(PASSWORD)

    terminal.interrupt()

    assert terminal.wait() == 130


@pytest.mark.parametrize(("address", "host"), [("dana@hotmail.com", None), (ADDRESS, "outlook.office365.com")])
def test_microsoft_is_sent_to_oauth_and_no_password_is_asked_for(init, address, host):
    terminal = init()
    terminal.answer("Mail address: ", address)
    if host:
        terminal.answer("IMAP server: ", host)

    assert terminal.wait() == 1
    assert f"postroom connect outlook {address} --client-id" in terminal.screen
    assert PASSWORD not in terminal.screen


def test_without_a_terminal_init_names_the_command_for_scripts(postroom):
    done = postroom.run("init", check=False)

    assert done.returncode == 1 and "postroom connect" in done.stderr


@pytest.mark.parametrize("domain", ["gmail.com.example", "notgmail.com", "mail.gmail.com", "mail.com", "yahoo.co.jp"])
def test_a_similar_domain_gets_no_host(domain):
    assert provider_of_address(f"dana@{domain}") is None


def test_each_domain_belongs_to_one_provider():
    for provider in KNOWN_PROVIDERS:
        assert {provider_of_address(f"dana@{domain}") for domain in provider.domains.split()} == {provider}
