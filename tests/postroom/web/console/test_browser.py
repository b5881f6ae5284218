"""The console in headless Chromium."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.postroom.web.console.browsing import downloaded, is_loaded
from tests.postroom.web.console.samples import LEASE, MARKUP, PAGE, PICTURE


def test_from_signing_in_to_signing_out(page, site):
    page.goto("/")
    page.get_by_label("Token").fill(site.token("ours"))
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Newest attachments")
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("searchbox").fill("deposits after:2020/1/2")
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".hit")).to_have_count(3)
    page.get_by_label("Type").select_option("pdf")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("searchbox")).to_have_value("deposits after:2020/1/2 type:pdf")
    expect(page.locator(".hit")).to_have_count(2)
    assert is_loaded(page.locator(".thumb img").first)

    page.locator(".passage", has_text="$48,500").click()
    expect(page).to_have_url(re.compile(f"{site.path('lease.pdf')}/pages/5"))
    expect(page.locator("#page-5 mark")).to_have_text("deposit")
    expect(page.locator("#page-5 mark")).to_be_in_viewport()
    assert is_loaded(page.get_by_alt_text("Picture of page 5"))
    assert downloaded(page) == ("lease.pdf", LEASE)

    page.get_by_role("link", name="Compare", exact=True).first.click()
    expect(page.locator("del")).to_contain_text("48,500")
    expect(page.locator("ins")).to_contain_text("52,000")

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url("/login")
    page.goto(site.path("lease.pdf"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_further_pages_load_as_they_are_neared(page, site):
    page.goto(f"{site.link()}&next={site.path('lease.pdf')}")
    assert is_loaded(page.get_by_alt_text("Picture of page 1"))
    expect(page.locator(".page")).to_have_count(3)
    for last in (6, 9, 12):
        page.locator(".page").last.evaluate("section => section.scrollIntoView(false)")
        expect(page.locator(f"#page-{last}")).to_be_attached()
    expect(page.locator(".page h2")).to_have_text([f"Page {number}" for number in range(1, 13)])
    expect(page.locator("[rel=next]")).to_have_count(0)


def test_the_keyboard_alone_reaches_a_cited_page(page, site):
    def tab_to(target):
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                assert target.evaluate("element => getComputedStyle(element).outlineStyle") != "none"
                return
        pytest.fail("Tab never gets there.")

    page.goto(site.link())
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    expect(page.get_by_role("link", name="Skip to content")).to_be_in_viewport()
    page.keyboard.press("/")
    page.keyboard.type("48500 after:2020/1/2")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value("48500 after:2020/1/2")
    tab_to(page.locator(".passage").first)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#page-5 mark")).to_have_text("48,500")
    tab_to(page.get_by_role("spinbutton"))
    page.keyboard.type("11")
    page.keyboard.press("Enter")
    expect(page.locator(".page h2").first).to_have_text("Page 11")


def test_markup_shows_as_text(page, site):
    old, new = sorted(site.postroom.attachments("quokka"), key=lambda each: each.message.received_at)
    page.goto(site.link())
    shown = {
        f"/?{urlencode({'q': f'quokka {MARKUP}'})}": [".hit .sender", ".hit .origin > bdi", ".passage"],
        f"/attachments/{old.id}?{urlencode({'q': MARKUP})}": [".sender", ".note", ".about dd", ".text"],
        f"/compare?old={old.id}&new={new.id}": [".sender", ".pair p[dir]"],
        "/health": [".notice"],
    }
    for path, places in shown.items():
        page.goto(path)
        for place in places:
            expect(page.locator(place, has_text=MARKUP).first).to_be_visible()
        expect(page.locator("#planted")).to_have_count(0)
    page.goto(f"/attachments/{old.id}")
    expect(page.get_by_role("heading", level=1)).to_have_text(old.filename)
    expect(page.locator(".about")).to_contain_text(f"{MARKUP} old.pdf")
    query = f'"{MARKUP} quokka'
    page.goto(f"/?{urlencode({'q': query})}")
    expect(page.get_by_role("searchbox")).to_have_value(query)


@pytest.mark.parametrize(("name", "content"), [("page.html", PAGE), ("picture.svg", PICTURE)], ids=["html", "svg"])
def test_an_attached_page_runs_no_script(page, site, operator, name, content):
    page.goto(f"{site.link()}&next={site.path(name)}")
    assert downloaded(page) == (name, content)
    expect(page).to_have_url(site.path(name))
    for path in (f"{site.path(name)}/download", f"/api/v1{site.path(name)}/content"):
        headers = operator.get(path, follow_redirects=True).headers
        assert headers["Content-Disposition"].startswith("attachment;")
        assert headers["Content-Security-Policy"].startswith("sandbox;")
    assert operator.get(f"{site.path(name)}/pages/1/image").status_code == 422
