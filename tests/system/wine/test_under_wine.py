"""The commands on Windows Python, under Wine. Wine is more forgiving than Windows about files that are open."""

import signal
import subprocess
from contextlib import suppress

import anyio
import httpx
import mcp
import pytest

from postroom.demo.documents import mail, pdf
from tests.support.driver import until
from tests.support.ports import free_port
from tests.support.samples.bad_pdfs import endless_pdf, memory_hungry_pdf

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

LEASE = pdf("The walnut lease")
NOTE = "Счёт за орехи 請求書 🙂"
READER = "child.py"


def import_file(windows, name, content):
    (windows.folder / name).write_bytes(content)
    windows.run("import", name)
    return {each["original_filename"]: each for each in windows.json("list")}


def files_that_hold(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_help_and_the_demo(windows):
    assert b"Usage: postroom" in windows.run("--help")
    [results] = windows.json("demo")
    assert results["answer"]["page"] > 1
    assert results["invoice"]["total"]
    until(lambda: not windows.pythons())


def test_mail_is_imported_found_saved_and_erased(windows):
    files = import_file(windows, "письмо.eml", mail(("CON.pdf", LEASE), ("счёт.txt", NOTE.encode())))
    assert {name: each["status"] for name, each in files.items()} == {"CON.pdf": "ready", "счёт.txt": "ready"}
    lease = files["CON.pdf"]["id"]

    found = windows.run("search", "орехи").decode()
    assert "счёт.txt" in found
    assert "請求書 🙂" in found

    assert windows.run("get", lease, "-o", "-") == LEASE
    windows.run("get", lease)
    assert (windows.folder / "_CON.pdf").read_bytes() == LEASE

    assert files_that_hold(windows.home, b"walnut")
    windows.run("erase", lease, "--yes")
    assert files_that_hold(windows.home, b"walnut") == []
    assert windows.json("search", "walnut") == []


def test_an_agent_searches_and_reads_over_stdio(windows):
    note = import_file(windows, "note.txt", NOTE.encode())["note.txt"]["id"]
    command, *args = windows.command
    server = mcp.StdioServerParameters(command=command, args=[*args, "mcp"], env=windows.env)

    async def ask():
        async with mcp.Client(mcp.stdio_client(server, errlog=subprocess.DEVNULL)) as agent:
            found = await agent.call_tool("search_attachments", {"query": "орехи"})
            read = await agent.call_tool("read_attachment", {"id": note})
            return found.content[0].text, read.content[0].text

    found, read = anyio.run(ask)
    assert note in found
    assert NOTE in read
    until(lambda: not windows.pythons())


def test_serve_reads_an_upload_and_stops_on_ctrl_c(windows):
    token = (
        windows.run("token", "create", "agent", "--all-mailboxes", "--scope", "read", "--scope", "upload")
        .decode()
        .strip()
    )
    port = free_port()
    server = windows.start("serve", "--port", str(port))
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as api:

        def answers():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return api.get("/healthz").is_success

        until(answers, seconds=180)
        upload = api.post("/api/v1/attachments", files={"file": ("lease.pdf", LEASE)}).json()["id"]
        until(lambda: api.get("/api/v1/search?q=walnut").json()["items"], seconds=180)
        assert api.get(f"/api/v1/attachments/{upload}/content", follow_redirects=True).content == LEASE
    [python] = windows.pythons("-m postroom serve")
    python.send_signal(signal.SIGINT)  # Wine turns this into Ctrl-C
    assert server.wait() == 130
    until(lambda: not windows.pythons())


def test_a_reader_that_hangs_is_ended(windows):
    windows.env["POSTROOM_MAX_FILE_SECONDS"] = "8"
    endless = import_file(windows, "endless.pdf", endless_pdf())["endless.pdf"]
    assert endless["status"] == "failed"
    assert "longer than the limit of 8 seconds" in endless["reason"]
    until(lambda: not windows.pythons())


def test_a_reader_that_needs_too_much_memory_is_ended(windows):
    """Wine ignores a job object's memory limit, so this shows only the parent's check of the reader's memory."""
    windows.env["POSTROOM_MAX_MEMORY_MB"] = "256"
    hungry = import_file(windows, "hungry.pdf", memory_hungry_pdf())["hungry.pdf"]
    assert hungry["status"] == "too_large"
    assert "256 MB" in hungry["reason"]


def test_a_busy_reader_dies_with_its_killed_parent(windows):
    windows.env["POSTROOM_MAX_FILE_SECONDS"] = "600"
    (windows.folder / "endless.pdf").write_bytes(endless_pdf())
    windows.start("import", "endless.pdf")
    until(lambda: any(each.cpu_times().user > 4 for each in windows.pythons(READER)), seconds=180)
    [parent] = windows.pythons("-m postroom import")
    parent.kill()
    until(lambda: not windows.pythons(READER))
