"""Reading and downloading an attachment in headless Chromium."""

import io
import re
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect

from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.browsing import PHONE, axe_violations, browsing, downloaded, needs_axe
from tests.postroom.web.console.document.test_tables import as_csv
from tests.postroom.web.console.samples import LEASE
from tests.postroom.web.console.site import console
from tests.support.driver import Postroom
from tests.support.rest import bearer

pytestmark = pytest.mark.slow

LEDGER = [
    ["Customer", "Region", *(f"Month {letter}" for letter in "ABCDEFGH"), "Total"],
    *([f"Customer {n}", "North", *[""] * 7, f"{n}.50", str(72_700 + n)] for n in range(70)),
]


def noise(format, **options):
    Image.effect_noise((300, 300), 60).save(data := io.BytesIO(), format, **options)
    return data.getvalue()


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    with Postroom(tmp_path_factory.mktemp("reading")) as postroom, console(postroom) as site:
        long = pdf("\n".join(["The walrus comes first.", *["Nothing here."] * 40, "A walrus pays the penalty."]))
        files = {"ledger.csv": as_csv(LEDGER), "long.pdf": long, "lease.pdf": LEASE}
        site.add(mail(*files.items(), ("cut.png", noise("PNG")[:30_000]), ("cut.jpg", noise("JPEG")[:20_000])))
        yield site


@pytest.fixture
def page(browser, shelf, errors):
    with browsing(browser, shelf.url, errors) as page:
        page.goto(shelf.link())
        yield page


def test_a_hit_scrolls_to_its_marked_words(page):
    page.set_viewport_size(PHONE)
    for query, words in (("walrus penalty", "penalty"), ("72758", "72758")):
        page.goto(f"/?q={query}")
        expect(page.locator(".passage").first).not_to_contain_text("|")
        page.locator(".passage").first.click()
        expect(page.locator(".page mark", has_text=words)).to_be_in_viewport()


@needs_axe
def test_a_wide_table_scrolls_by_keyboard_on_a_phone(page, shelf):
    page.set_viewport_size(PHONE)
    page.goto(shelf.path("ledger.csv"))
    last = page.get_by_role("columnheader", name="Total").first
    expect(last).not_to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_role("link", name="Page 1").focus()
    page.keyboard.press("Tab")
    expect(page.get_by_role("region", name="Table 1 of page 1")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".cells").first).not_to_have_js_property("scrollLeft", 0)
    assert axe_violations(page) == []


def test_reload_and_back_keep_the_page(page, shelf):
    page.goto(shelf.path("lease.pdf"))
    for last in (6, 9):
        page.locator(".page").last.evaluate("section => section.scrollIntoView(false)")
        expect(page.locator(f"#page-{last}")).to_be_attached()
    page.locator("#page-7").evaluate("section => scrollBy(0, section.getBoundingClientRect().top + 100)")
    expect(page).to_have_url(re.compile("/pages/7$"))
    expect(page.get_by_role("spinbutton")).to_have_value("7")

    def expect_the_same_place():
        expect(page.locator("#page-7")).to_be_in_viewport()
        assert page.locator("#page-7").bounding_box()["y"] < 0

    page.reload()
    expect_the_same_place()
    page.goto("/health")
    page.go_back()
    expect_the_same_place()


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
def test_a_truncated_image_has_a_plain_reason_and_no_picture(page, shelf, name):
    file = shelf.files[name]
    assert (file.status, file.reason) == (
        "corrupt",
        "The image is cut off or damaged. Ask the sender to send it again.",
    )
    page.goto(shelf.path(name))
    expect(page.locator(".pages .notice")).to_contain_text(file.reason)
    expect(page.locator("main img")).to_have_count(0)


def test_a_picture_that_cannot_be_drawn_is_explained(page, shelf):
    page.route("**/pages/1/image", lambda route: route.fulfill(content_type="image/png", body=b"no picture"))
    page.goto(shelf.path("long.pdf"))
    expect(page.locator("#page-1")).to_contain_text("This page could not be drawn.")
    expect(page.locator("#page-1 img")).to_have_count(0)


@contextmanager
def tunnel(url):
    """Forwards another loopback port to the URL's port, as `ssh -L` does."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server, suppress(OSError):
                other = {server: self.request, self.request: server}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65_536):
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_a_download_stays_in_the_tunnel(browser, errors, postroom, request, store):
    postroom.env |= request.getfixturevalue("s3_settings") if store == "s3" else {}
    if endpoint := postroom.env.get("AWS_ENDPOINT_URL"):
        request.getfixturevalue("monkeypatch").setenv("AWS_ENDPOINT_URL", endpoint)
    content = b"Large enough for several chunks.\n" * 20_000
    with console(postroom) as site, tunnel(site.url) as url, browsing(browser, url, errors) as page:
        site.add(mail(("notes.bin", content)))
        page.goto(site.link().replace(site.url, url))
        page.goto(site.path("notes.bin"))
        assert downloaded(page) == ("notes.bin", content)
        assert postroom.rows("select caller from audit where action = 'link'") == [("operator",)]
        answer = page.request.get(f"{site.path('notes.bin')}/download", max_redirects=0)
        assert (answer.status, answer.headers["x-content-type-options"]) == (200, "nosniff")
        if store == "folder":
            rest = f"{url}/api/v1{site.path('notes.bin')}/content"
            followed = httpx.get(rest, headers=bearer(postroom), follow_redirects=True, timeout=100)
            assert (followed.url.port, followed.content) == (urlsplit(url).port, content)
