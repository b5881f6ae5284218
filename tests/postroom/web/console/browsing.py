"""Helpers for the tests that use headless Chromium. `.ci/run` installs it, and axe-core."""

import os
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

AXE = Path(__file__).with_name("axe") / "node_modules" / "axe-core" / "axe.min.js"
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}

expect.set_options(timeout=30_000)

needs_axe = pytest.mark.skipif(not AXE.exists() and not os.environ.get("CI"), reason="needs axe-core: see .ci/run")


@contextmanager
def browsing(browser, url, errors, **options):
    """Yields a page in a new browser context. No error may be left in `errors`, and no other host may be asked."""
    with browser.new_context(**{"base_url": url, "viewport": DESKTOP} | options) as context:
        hosts = set()
        context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        context.on("console", lambda said: errors.append(said.text) if said.type == "error" else None)
        context.on("weberror", lambda raised: errors.append(str(raised.error)))
        context.on("dialog", lambda dialog: (errors.append("A script ran."), dialog.dismiss()))
        yield context.new_page()
    assert (errors, hosts) == ([], {"127.0.0.1"}), (errors, hosts)


def is_loaded(picture):
    expect(picture).to_have_js_property("complete", True)
    return picture.evaluate("image => image.naturalWidth") > 0


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def axe_violations(page):
    """Returns what axe finds on the open page, in the light theme on a desktop and in the dark theme on a phone."""
    page.evaluate("document.querySelectorAll('details').forEach(panel => panel.open = true)")
    page.evaluate(AXE.read_text())
    found = []
    for theme, size in (("dark", PHONE), ("light", DESKTOP)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(size)
        violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(r => r.violations)")
        found += [(page.url, theme, each["id"], node["html"]) for each in violations for node in each["nodes"]]
    return found
