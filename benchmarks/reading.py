"""Times reading one page of a long PDF and one page of a three-page PDF, over MCP, REST and the command line.

Usage: python -m benchmarks.reading [PAGES [MEGABYTES]]. The two files alternate, and the pages are spread over each
file. The last line is for pictures of a PDF of that size on S3, which moto simulates on this machine.
"""

import logging
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from unittest.mock import patch

import boto3
import httpx
import mcp
from anyio.from_thread import start_blocking_portal
from moto.s3.responses import S3Response
from moto.server import ThreadedMotoServer

from benchmarks.temporary_home import COMMAND, TemporaryHome
from pipeline.model import MB, OPERATOR, Attachment, Scope
from postroom.demo.documents import pdf, pdf_file, pdf_stream

SHORT = 3


def contract(pages: int) -> bytes:
    lines = "\n".join(f"Clause {line}: the parties agree on the fee and the term shown below." for line in range(30))
    return pdf(*(f"Folio {number} begins here.\n{lines}" for number in range(1, pages + 1)))


def scan(megabytes: int) -> bytes:
    """Each page is a picture of 1 MB of noise."""
    kids = b" ".join(b"%d 0 R" % (4 + 2 * index) for index in range(megabytes))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%b] /Count %d /MediaBox [0 0 600 600] >>" % (kids, megabytes),
        pdf_stream(b"600 0 0 600 0 0 cm /Scan Do"),
    ]
    picture = b"/Subtype /Image /Width 1024 /Height %d /ColorSpace /DeviceGray /BitsPerComponent 8" % (MB // 1024)
    for _ in range(megabytes):
        resources = b"<< /XObject << /Scan %d 0 R >> >>" % (len(objects) + 2)
        objects.append(b"<< /Type /Page /Parent 2 0 R /Contents 3 0 R /Resources %b >>" % resources)
        objects.append(pdf_stream(os.urandom(MB // 1024 * 1024), picture))
    return pdf_file(objects)


def pictures_on_s3(megabytes: int) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server, sent, get_object = ThreadedMotoServer("127.0.0.1", 0, verbose=False), [], S3Response.get_object

    def counted(request: S3Response) -> object:
        status, headers, body = get_object(request)
        sent.append(len(body))
        return status, headers, body

    with TemporaryHome() as home, patch.object(S3Response, "get_object", counted):
        server.start()
        home.callback(server.stop)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            AWS_ACCESS_KEY_ID="fakekey",
            AWS_SECRET_ACCESS_KEY="fakesecret",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            POSTROOM_STORE_URL="s3://pictures",
            POSTROOM_OCR="false",
        )
        boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]).create_bucket(Bucket="pictures")
        (home.folder / "scan.pdf").write_bytes(scan(megabytes))
        home.run("import", home.folder / "scan.pdf")
        (file,) = home.program.library.attachments(OPERATOR)

        def picture(page: int) -> str:
            sent.clear()
            started = time.perf_counter()
            home.program.library.picture(OPERATOR, file.id, page)
            return f"page {page}: {time.perf_counter() - started:.2f} s, {sum(sent) / MB:.0f} MB fetched"

        print(f"| Pictures of a {megabytes} MB PDF on S3 | {picture(1)} | {picture(2)} | |")


def compare(interface: str, read: Callable[[str, int], str], files: list[Attachment], times: int) -> None:
    chance, took = random.Random(1), {file.id: [] for file in files}
    for _ in range(times):
        for file in files:
            page, started = chance.randint(1, file.pages), time.perf_counter()
            text = read(file.id, page)
            took[file.id].append(time.perf_counter() - started)
            if f"Folio {page} begins" not in text:
                raise SystemExit(f"{interface} did not give page {page}: {text[:200]}")
    short, long = (statistics.median(took[file.id]) * 1000 for file in files)
    print(f"| {interface} | {short:.1f} ms | {long:.1f} ms | {long / short:.2f} |", flush=True)


def main(pages: int) -> None:
    with TemporaryHome() as home:
        for name, count in (("short.pdf", SHORT), ("long.pdf", pages)):
            (home.folder / name).write_bytes(contract(count))
            home.run("import", home.folder / name)
        files = sorted(home.program.library.attachments(OPERATOR), key=lambda file: file.pages)
        token = home.program.tokens.create("reader", None, frozenset({Scope.READ}))
        home.start_serving()
        web = home.enter_context(httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False))
        portal = home.enter_context(start_blocking_portal())
        stdio = mcp.StdioServerParameters(command=COMMAND, args=["mcp"], env=dict(os.environ))
        agent = home.enter_context(portal.wrap_async_context_manager(mcp.Client(stdio)))

        def by_mcp(id: str, page: int) -> str:
            return portal.call(agent.call_tool, "read_attachment", {"id": id, "pages": str(page)}).content[0].text

        def by_rest(id: str, page: int) -> str:
            return web.get(f"{home.url}/api/v1/attachments/{id}/text", params={"pages": page}).text

        def by_command(id: str, page: int) -> str:
            return home.run("read", id, "--pages", str(page))

        print(f"| One page, median | Of {SHORT} pages | Of {pages:,} pages | Ratio |")
        compare("MCP over stdio", by_mcp, files, max(pages // 10, 1))
        compare("REST", by_rest, files, max(pages // 10, 1))
        compare("`postroom read`", by_command, files, max(pages // 300, 1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
    pictures_on_s3(int(sys.argv[2]) if len(sys.argv) > 2 else 400)
