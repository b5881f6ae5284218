"""The demo, run as a newcomer runs it."""

import hashlib
import html
import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from pipeline.model import OPERATOR
from postroom.demo.agent import Agent
from postroom.demo.samples import LETTER, SAMPLES
from tests.support.ports import free_port

FEE = "The A&E fee is $86,400, fixed, for all services in this letter."


@pytest.fixture
def start(tmp_path):
    """Starts the demo in a shell whose settings and proxy would break it. It must leave no file behind."""
    scratch, closed = tmp_path / "scratch", f"http://127.0.0.1:{free_port()}"
    scratch.mkdir()
    (tmp_path / "bin").symlink_to(Path(sys.executable).parent)
    env = os.environ | {"TMPDIR": str(scratch), "COLUMNS": "80", "PATH": os.defpath, "no_proxy": "", "NO_PROXY": ""}
    env.pop("PYTHONUNBUFFERED", None)
    env |= {"POSTROOM_HOME": str(scratch / "mine"), "POSTROOM_STORE_URL": "wrong"}
    env |= {"http_proxy": closed, "ALL_PROXY": closed}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    yield lambda *args: subprocess.Popen(["bin/postroom", "demo", *args], env=env, cwd=tmp_path, **pipes)
    assert list(scratch.iterdir()) == []


def server_of(demo):
    """Waits for the demo's server to start, and returns its process."""
    next(line for line in demo.stdout if "Mail arrives" in line)
    (server,) = psutil.Process(demo.pid).children()
    return server


@pytest.mark.slow
def test_the_demo_answers_the_question_and_says_what_to_type_next(start):
    demo = start()
    shown, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")
    assert "Nelson engagement letter.pdf, page 9" in shown
    assert FEE in shown
    assert re.search(r"total +2856.00 +Total EUR 2,856.00", shown)
    assert re.search(r"due_date +2026-04-01 +Terms: Net 30", shown)
    assert "Warning iban_changed: " in shown
    assert "   bin/postroom demo --serve" in shown
    assert "   bin/postroom import PATH" in shown
    assert "   bin/postroom init" in shown
    assert max(map(len, shown.splitlines())) < 80


@pytest.mark.slow
def test_a_demo_left_serving_gives_its_figures_its_console_and_mcp(start):
    port = free_port()
    demo = start("--serve", "--json", "--port", str(port))
    try:
        figures, letter = json.loads(demo.stdout.readline()), LETTER.content()
        (server,) = psutil.Process(demo.pid).children()
        url, id = figures["mcp_url"].removesuffix("/mcp"), figures["answer"]["id"]
        assert url == f"http://127.0.0.1:{port}"
        assert FEE in Agent(url, figures["token"]).call("read_attachment", id=id, pages="9")
        with httpx.Client(base_url=url, follow_redirects=True) as browser:
            assert LETTER.filename in browser.get(figures["sign_in_link"]).text
            compare = re.search(r'href="(/compare[^"]+)"', browser.get(f"/attachments/{id}").text)[1]
            assert "92,000" in browser.get(html.unescape(compare)).text
    finally:
        demo.terminate()
        rest = demo.communicate()
    assert (demo.returncode, rest, server.is_running()) == (0, ("", ""), False)

    assert (figures["answer"]["page"], figures["answer"]["line"]) == (9, FEE)
    assert figures["download"] == {"size": len(letter), "sha256": hashlib.sha256(letter).hexdigest()}
    assert {each["provider"] for each in figures["arrivals"]} == {"Gmail", "Outlook"}
    assert [each["code"] for each in figures["invoice"]["warnings"]] == ["iban_changed"]
    tokens = figures["estimated_tokens"]
    assert tokens["base64"] == pytest.approx(len(letter) * 4 / 3 / 3, abs=2)
    assert 0 < tokens["search"] + tokens["read"] + tokens["link"] < tokens["base64"]


@pytest.mark.slow
def test_a_busy_port_is_named_before_the_demo_begins(start):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        demo = start("--serve", "--port", str(port))
        shown, errors = demo.communicate()
    assert demo.returncode == 1 and "Connect two mailboxes" not in shown
    assert re.search(rf"Cannot listen on 127.0.0.1 port {port}: .*Choose another --port", " ".join(errors.split()))


@pytest.mark.slow
def test_an_interrupted_demo_stops_its_server(start):
    demo = start()
    server = server_of(demo)
    demo.send_signal(signal.SIGINT)
    assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 130
    assert not server.is_running()


@pytest.mark.slow
def test_when_the_server_dies_its_log_is_shown(start):
    demo = start()
    server = server_of(demo)
    server.kill()
    errors = demo.communicate()[1]
    assert demo.returncode == 1
    assert "Postroom is serving" in errors
    assert errors.splitlines()[-1].startswith("Error: The demo stopped")


def test_the_invoices_among_the_samples_have_a_supplier_and_a_date(postroom):
    for sample in SAMPLES:
        if sample.filename.startswith("Invoice"):
            postroom.add(sample.message())
    found = [each.invoice for each in postroom.program.library.invoices(OPERATOR)]
    assert sorted((each.supplier, str(each.date)) for each in found) == [
        ("Brightwater Surveying LLC", "2026-01-12"),
        ("Larkspur Crates Inc.", "2026-01-26"),
    ]
