"""`postroom mcp` with no `serve`, as real processes."""

import json
import os
import socket
import subprocess
from contextlib import suppress
from itertools import count
from urllib.parse import urlsplit

import httpx
import pytest

from postroom.demo.documents import mail
from tests.support.driver import kill, until
from tests.support.forked_command import COMMAND
from tests.support.samples.bad_pdfs import endless_pdf

ADDRESS = "ap@example.com"
STARTS, STOPS = "this process takes in mail", "no longer takes in mail"
numbers = count()


class Session:
    """A minimal MCP client. Any output on stdout that is not a protocol message fails the test."""

    def __init__(self, postroom):
        self._log = postroom.folder / f"mcp-{next(numbers)}.log"
        with self._log.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            process = subprocess.Popen([COMMAND, "mcp"], env=os.environ | postroom.env, start_new_session=True, **pipes)
        self.process = postroom.enter_context(process)
        postroom.callback(kill, process)

    def initialize(self):
        client = {"name": "test", "version": "1"}
        self._ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")
        return self

    def link(self, attachment):
        text, resource = self._ask("tools/call", name="get_download_link", arguments={"id": attachment.id})["content"]
        self.warned = "Warning" in text["text"]
        return resource["uri"]

    def count_in_log(self, words):
        return self._log.read_text().count(words)

    def _ask(self, method, **params):
        self._send(id=next(numbers), method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def _send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.process.stdin.flush()


def fetch(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, timeout=60).content


@pytest.fixture
def stored(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None) | {"POSTROOM_POLL_SECONDS": "0.2", "POSTROOM_LEASE_SECONDS": "3"}
    return postroom.add(mail(("a.txt", b"invoice 1")))[0]


@pytest.fixture
def arrives(postroom, gmail_service, stored):
    account = postroom.connect_gmail(gmail_service, ADDRESS)

    def arrives(word):
        account.deliver(mail(("new.txt", word.encode())))
        return until(lambda: postroom.attachments(word))

    return arrives


@pytest.mark.slow
def test_of_two_clients_one_does_the_work_and_the_other_takes_over(postroom, stored, arrives):
    both = [Session(postroom), Session(postroom)]
    links = [session.initialize().link(stored) for session in both]
    assert [fetch(link) for link in links] == [b"invoice 1"] * 2
    assert len({urlsplit(link).port for link in links}) == 1
    assert arrives("aardvark")
    second, first = sorted(both, key=lambda session: session.count_in_log(STARTS))
    assert (first.count_in_log(STARTS), second.count_in_log(STARTS)) == (1, 0)

    kill(first.process)
    assert fetch(second.link(stored)) == fetch(links[0]) == b"invoice 1"
    assert arrives("buffalo")

    Session(postroom).initialize()
    second.process.stdin.close()
    assert second.process.wait(30) == 0 and second.process.stdout.read() == b""
    assert until(lambda: fetch(links[0])) == b"invoice 1"
    assert arrives("cheetah")


@pytest.mark.slow
def test_it_steps_aside_for_serve_and_comes_back(postroom, stored, arrives):
    session = Session(postroom).initialize()
    early = session.link(stored)
    assert arrives("aardvark")

    serve = postroom.serve()
    until(lambda: session.count_in_log(STOPS))
    assert session.link(stored).startswith(postroom.url)
    assert fetch(early) == b"invoice 1"

    kill(serve)
    assert fetch(session.link(stored)) == b"invoice 1"
    assert arrives("buffalo")
    assert session.count_in_log(STARTS) == 2


@pytest.mark.slow
def test_links_open_without_the_public_url_and_nothing_else_is_served(postroom, stored):
    postroom.env["POSTROOM_PUBLIC_URL"] = "http://127.0.0.1:9"
    session = Session(postroom).initialize()
    link = session.link(stored)
    assert fetch(link) == b"invoice 1" and not session.warned
    assert httpx.get(link + "0").status_code == 403
    base = link.partition("/files/")[0]
    assert {httpx.post(base + path).status_code for path in ("/mcp", "/hooks/gmail")} == {404}


def test_another_port_is_used_when_the_last_one_is_taken(postroom, stored):
    with socket.create_server(("127.0.0.1", 0)) as other:
        (postroom.home / "mcp.url").write_text(f"http://127.0.0.1:{other.getsockname()[1]}")
        assert fetch(Session(postroom).initialize().link(stored)) == b"invoice 1"


@pytest.mark.parametrize("leave", [lambda process: process.stdin.close(), subprocess.Popen.terminate])
@pytest.mark.slow
def test_leaving_hands_back_a_job_that_waits_for_its_provider(postroom, arrives, leave):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        postroom.env["POSTROOM_GMAIL_API_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        session = Session(postroom).initialize()
        silent.settimeout(60)
        with silent.accept()[0]:
            assert postroom.rows("SELECT id FROM job WHERE lease IS NOT NULL")
            leave(session.process)
            assert session.process.wait(20) == 0
    assert postroom.rows("SELECT id FROM job WHERE lease IS NOT NULL OR attempts > 0") == []


def test_with_a_broker_it_only_reads(postroom, stored):
    postroom.env["POSTROOM_BROKER_URL"] = "redis://127.0.0.1:9/0"
    session = Session(postroom).initialize()
    session.link(stored)
    assert session.warned and not session.count_in_log(STARTS)


@pytest.mark.slow
def test_closing_the_client_releases_a_running_job_without_counting_the_attempt(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None) | {"POSTROOM_MAX_FILE_SECONDS": "200"}
    postroom.connect_gmail(gmail_service, ADDRESS).deliver(mail(("long.pdf", endless_pdf())), push=False)
    session = Session(postroom).initialize()
    reading = "SELECT state, attempts FROM job WHERE kind = 'extract'"
    until(lambda: postroom.rows(reading) == [("running", 1)])
    session.process.stdin.close()
    assert session.process.wait(30) == 0
    assert postroom.rows(reading) == [("waiting", 0)]
