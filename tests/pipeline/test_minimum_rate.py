"""Providers and stores that answer too slowly, behind a relay that drips their bytes."""

import gc
import random
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import asdict, replace
from email.message import EmailMessage
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi import FastAPI

from pipeline import minimum_rate
from pipeline.errors import Unavailable
from pipeline.model import MB, now
from pipeline.signing_keys import SigningKeys, fetch_key_document
from pipeline.sources import open_outbox
from pipeline.sources.gmail.auth.authorization import access_token, build_credentials
from pipeline.sources.gmail.auth.credentials import read_credentials
from pipeline.sources.gmail.transport import google_http
from pipeline.sources.graph.auth.credentials import obtain_credentials
from pipeline.sources.imap.connection import MinimumRateClient
from pipeline.sources.imap.login import ImapLogin
from pipeline.sources.imap.smtp import SmtpConnection
from pipeline.sources.outbox import OutcomeUnknown
from pipeline.sources.protocol import Account
from pipeline.store.catalog.schema import job, mailbox
from pipeline.store.objects.s3 import S3Bucket
from postroom.demo.gmail.account import COMPOSE_SCOPE
from postroom.demo.gmail.drive import DriveSimulator
from postroom.demo.loopback import on_loopback
from tests.pipeline.jobs import test_linked as linked
from tests.pipeline.sources.test_composing import MAIL
from tests.support.driver import until
from tests.support.samples.trace_headers import gmail as authenticated
from tests.support.services.dovecot import ADDRESS
from tests.support.services.slow_line import SlowLine

CONTENT = random.Random(1).randbytes(150_000)
STEADY = 4096  # bytes per step, at which CONTENT takes longer than one window


@pytest.fixture(autouse=True)
def short_window(monkeypatch):
    monkeypatch.setattr(minimum_rate, "WINDOW_SECONDS", 0.3)
    monkeypatch.setattr(minimum_rate, "WINDOW_BYTES", 4096)
    gc.disable()  # a full collection can pause the relay's thread for longer than the window
    yield
    gc.enable()


@pytest.fixture
def line_to(postroom):
    return lambda port: postroom.enter_context(closing(SlowLine(port)))


def reroute(env, name, line_to):
    url = urlsplit(env[name])
    line = line_to(url.port)
    env[name] = line.url + url.path
    return line


@pytest.fixture
def gmail(postroom, gmail_service, line_to):
    postroom.env |= gmail_service.settings()
    line = reroute(postroom.env, "POSTROOM_GMAIL_API_URL", line_to)
    account = gmail_service.add_account(ADDRESS)
    stored = read_credentials(account.write_credentials(postroom.folder / "user.json"))
    postroom.program.mailboxes.connect("gmail", ADDRESS, stored, None, None)
    return line, account


@pytest.fixture
def graph(postroom, graph_service, line_to):
    line = line_to(urlsplit(graph_service.url).port)
    graph_service.url = line.url
    postroom.env |= graph_service.settings()
    account = graph_service.add_account(ADDRESS)
    stored = obtain_credentials(ADDRESS, graph_service.client_id, graph_service.tenant, postroom.program.settings)
    postroom.program.mailboxes.connect("graph", ADDRESS, stored, None, None)
    return line, account


def imap_login(dovecot, line, implicit_tls):
    ca = dovecot.ca_file.read_text()
    return ImapLogin(ADDRESS, "127.0.0.1", line.port, ADDRESS, dovecot.password, implicit_tls, ca=ca)


@pytest.fixture
def imap(postroom, dovecot, line_to):
    dovecot.start(tls=False)
    line = line_to(dovecot.port)
    postroom.program.mailboxes.connect("imap", ADDRESS, asdict(imap_login(dovecot, line, False)), None, None)
    return line, dovecot


def sync(postroom):
    """Ends every pause, as the passing of time would, and runs the jobs."""
    with postroom.program.catalog.write() as db:
        db.execute(job.update().values(due=now()))
        db.execute(mailbox.update().values(paused_until=None))
    postroom.drain()


@pytest.mark.parametrize("after", [0, 50_000], ids=["from the first byte", "within the message"])
@pytest.mark.parametrize("provider", ["gmail", "graph", "imap"])
@pytest.mark.slow
def test_a_dripping_provider_is_reported_and_the_file_arrives_once_on_a_steady_line(postroom, request, provider, after):
    line, account = request.getfixturevalue(provider)
    postroom.drain()
    message = EmailMessage()
    message.add_attachment(CONTENT, "application", "octet-stream", filename="data.bin")
    account.deliver(message.as_bytes())

    line.slow_down(1, after)
    sync(postroom)

    assert "The provider at 127.0.0.1 is too slow" in postroom.run("status", check=False).stdout
    assert postroom.rows("SELECT max(attempts) FROM job") == [(0,)]
    assert postroom.attachments() == []

    line.slow_down(STEADY)
    until(lambda: sync(postroom) or postroom.attachments())

    assert [postroom.content(each) for each in postroom.attachments()] == [CONTENT]


@pytest.mark.parametrize("implicit_tls", [True, False], ids=["TLS", "STARTTLS"])
def test_imap_over_tls_is_ended_when_it_drips(dovecot, line_to, implicit_tls):
    line = line_to(dovecot.tls_port if implicit_tls else dovecot.port)
    client = imap_login(dovecot, line, implicit_tls).open()
    client.select_folder("INBOX")
    client.idle()
    line.slow_down(1)

    with closing(client.socket()), pytest.raises(Unavailable, match="too slow"):
        for number in range(5):  # each message makes the server send one more TLS record
            dovecot.deliver(b"Subject: %d\r\n\r\n" % number)
            client._imap.readline()


def test_a_dripping_token_endpoint_is_ended(postroom, gmail_service, line_to):
    stored = read_credentials(gmail_service.add_account(ADDRESS).write_credentials(postroom.folder / "user.json"))
    reroute(stored, "token_uri", line_to).slow_down(1)

    with pytest.raises(Unavailable, match="too slow"):
        access_token(build_credentials(stored, []), ADDRESS, "")


def test_a_dripping_key_server_is_ended(gmail_service, line_to, caplog):
    env = gmail_service.settings()
    reroute(env, "POSTROOM_GOOGLE_CERTS_URL", line_to).slow_down(1)
    fetch = partial(fetch_key_document, env["POSTROOM_GOOGLE_CERTS_URL"])

    with pytest.raises(Unavailable, match="No keys"):
        SigningKeys(fetch, keep_seconds=60, refetch_seconds=60, setting="the test", outage="No keys.").find(None)
    assert "too slow" in caplog.text


def test_a_dripping_smtp_server_is_ended_before_or_after_it_has_the_message(dovecot, smtp, line_to, postroom):
    smtp.start(tls=None)
    line = line_to(smtp.port)
    login = replace(imap_login(dovecot, line, True), smtp_host="127.0.0.1", smtp_port=line.port)
    line.slow_down(1, pause=0.05)
    with pytest.raises(Unavailable, match=r"^The SMTP server at 127\.0\.0\.1 is too slow.* Nothing was sent\.$"):
        SmtpConnection(login)

    line.restore()
    smtp.answer = "250 OK, queued as " + "0" * 100
    smtp.on_message = lambda _: line.slow_down(1)
    with closing(SmtpConnection(login)) as connection, pytest.raises(OutcomeUnknown):
        connection.send(ADDRESS, [ADDRESS], postroom.write("message.eml", b"Subject: Hello\r\n\r\n"))
    assert len(smtp.received) == 1


def test_a_dripping_gmail_upload_is_ended(postroom, gmail_service, line_to):
    postroom.env |= gmail_service.settings()
    line = reroute(postroom.env, "POSTROOM_GMAIL_API_URL", line_to)
    account = gmail_service.add_account(ADDRESS)
    account.scopes.add(COMPOSE_SCOPE)
    stored = read_credentials(account.write_credentials(postroom.folder / "user.json")) | {"write": True}
    outbox = open_outbox("gmail", Account(ADDRESS, stored, now(), lambda _: None), postroom.program.settings)
    outbox.draft(MAIL)  # only the first upload is preceded by a request for the account's profile
    line.slow_down(1)

    with closing(outbox), pytest.raises(Unavailable, match="too slow"):
        outbox.send(MAIL)
    assert account.sent == []


def test_a_dripping_drive_file_waits_and_then_arrives(postroom, gmail_service, line_to):
    drive = postroom.enter_context(DriveSimulator(gmail_service))
    postroom.env |= gmail_service.settings() | drive.settings()
    line = reroute(postroom.env, "POSTROOM_DRIVE_API_URL", line_to)
    line.slow_down(1, 600)
    mail = authenticated() + linked.mail_with_links(drive.add(linked.INVOICE))
    linked.ingest_mail(postroom, gmail_service.add_account(linked.AP), mail)

    assert postroom.rows("SELECT attempts FROM job WHERE error LIKE '%too slow%'") == [(0,)]

    line.restore()
    linked.retry_now(postroom)
    assert [postroom.content(each) for each in postroom.attachments()] == [linked.INVOICE.content]


class DrippingHeaders(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):
            for byte in b"HTTP/1.1 204 No Content\r\nPadding: " + b"x" * 300 + b"\r\n\r\n":
                self.wfile.write(bytes([byte]))
                time.sleep(0.01)


@pytest.mark.parametrize("library", ["httplib2", "httpx", "botocore"])
def test_https_is_ended_when_it_drips(dovecot, postroom, monkeypatch, tmp_path, library):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(dovecot.ca_file, dovecot.folder / "key.pem")
    server = postroom.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), DrippingHeaders))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    postroom.callback(server.shutdown)
    url = f"https://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(dovecot.ca_file))
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.ca_file))
    google = postroom.enter_context(closing(google_http()))
    google.ca_certs = str(dovecot.ca_file)
    client = postroom.enter_context(httpx.Client(event_hooks={"request": [minimum_rate.minimum_rate_hook]}))
    calls = {
        "httplib2": lambda: google.request(url),
        "httpx": lambda: client.get(url),
        "botocore": lambda: S3Bucket("s3://mail", None).as_file("a/1", tmp_path),
    }

    with pytest.raises(Unavailable, match="too slow"):
        calls[library]()


def test_a_long_wait_for_the_start_of_a_reply_is_allowed():
    app = FastAPI()
    app.post("/pull")(lambda: time.sleep(2 * minimum_rate.WINDOW_SECONDS) or "x" * 1000)

    with on_loopback(app) as url, closing(SlowLine(urlsplit(url).port)) as line:
        line.slow_down(500)
        with httpx.Client(event_hooks={"request": [minimum_rate.minimum_rate_hook]}) as client:
            assert client.post(f"{line.url}/pull").json() == "x" * 1000


def test_a_long_imap_search_that_reports_its_progress_is_allowed():
    def serve(listener):
        with listener.accept()[0] as connection, connection.makefile("rwb", 0) as stream:
            stream.write(b"* PREAUTH Ready\r\n")
            for request in stream:
                tag, command = request.split()[:2]
                if command == b"CAPABILITY":
                    stream.write(b"* CAPABILITY IMAP4rev1\r\n")
                elif command == b"UID":
                    for percent in range(0, 100, 20):
                        time.sleep(minimum_rate.WINDOW_SECONDS / 2)
                        stream.write(b"* OK Searched %d%% of the mailbox\r\n" % percent)
                    stream.write(b"* SEARCH 7\r\n")
                stream.write(tag + b" OK Done\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        client = MinimumRateClient("127.0.0.1", listener.getsockname()[1], ssl=False, timeout=30)
        client.select_folder("INBOX")
        assert client.search() == [7]
        client.shutdown()


@pytest.fixture
def s3(s3_settings, line_to, monkeypatch):
    line = reroute(s3_settings, "AWS_ENDPOINT_URL", line_to)
    monkeypatch.setenv("AWS_ENDPOINT_URL", line.url)
    return line, S3Bucket(s3_settings["POSTROOM_STORE_URL"], None)


@pytest.mark.parametrize("after", [0, 50_000], ids=["headers", "body"])
def test_a_dripping_store_is_ended_and_a_steady_one_is_read(s3, tmp_path, after):
    line, bucket = s3
    bucket.put({"a/1": CONTENT})

    line.slow_down(1, after)
    with pytest.raises(Unavailable, match=r"^The store at 127\.0\.0\.1 is too slow"):
        bucket.as_file("a/1", tmp_path)

    line.slow_down(STEADY)
    assert bucket.as_file("a/1", tmp_path).read_bytes() == CONTENT


def test_an_upload_that_the_store_accepts_too_slowly_is_ended(s3, tmp_path, monkeypatch):
    line, bucket = s3
    content = CONTENT * 160  # more than the operating system buffers
    line.slow_down(2**15, upload=True)

    monkeypatch.setattr(minimum_rate, "WINDOW_BYTES", 16 * MB)
    with pytest.raises(Unavailable, match=r"^The store at 127\.0\.0\.1 is too slow: it accepted"):
        bucket.put({"a/1": content})
    assert not bucket.has("a/1")

    monkeypatch.setattr(minimum_rate, "WINDOW_BYTES", 4096)
    bucket.put({"a/1": content[: 2 * MB]})
    assert bucket.as_file("a/1", tmp_path).read_bytes() == content[: 2 * MB]


def test_the_wait_for_the_reply_to_an_upload_begins_when_nearly_all_of_it_was_sent(s3, tmp_path, monkeypatch):
    """The line needs over two seconds for a file that the operating system would buffer whole."""
    line, bucket = s3
    monkeypatch.setattr("pipeline.store.objects.s3._SILENCE_SECONDS", 1.5)
    monkeypatch.setattr(minimum_rate, "WINDOW_SECONDS", 60)
    (file := tmp_path / "file").write_bytes(CONTENT * 13)
    line.slow_down(2**13, upload=True)

    bucket.put({"a/1": file})

    assert bucket.as_file("a/1", tmp_path).read_bytes() == CONTENT * 13
