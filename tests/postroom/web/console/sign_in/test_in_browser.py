"""Signing in and out in Chromium."""

import pytest
from playwright.sync_api import expect

from postroom.demo.documents import mail
from tests.postroom.web.console.browsing import OFFLINE, axe_violations, needs_axe
from tests.postroom.web.console.sign_in.issuer import console_with_issuer
from tests.support.services.fixtures import require

pytestmark = pytest.mark.slow


def heading(page):
    return page.get_by_role("heading", level=1)


def test_the_link_lands_on_the_cited_page_whether_opened_or_pasted(page, site):
    cited = f"{site.path('lease.pdf')}/pages/5"
    page.goto(cited)
    tab = page.context.new_page()
    tab.goto(site.link())
    expect(tab).to_have_url(cited)
    tab.get_by_role("button", name="Sign out").click()
    expect(heading(tab)).to_have_text("Sign in")

    page.get_by_label("Token").fill(site.link())
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(cited)


def test_two_homes_stay_signed_in_and_an_ended_session_says_why(page, site, empty):
    page.goto("/health")
    page.get_by_label("Token").fill(site.token(name="in the browser"))
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url("/health")
    page.goto(empty.link())
    for url in (empty.url, site.url):
        page.goto(f"{url}/health")
        expect(page).to_have_url(f"{url}/health")
    site.postroom.program.tokens.revoke("in the browser")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("its token was revoked")


@needs_axe
def test_mistyped_addresses_and_the_api_page(page, site, errors):
    page.goto("/login/")
    expect(heading(page)).to_have_text("Sign in")
    page.goto(site.link())
    page.goto("/health/")
    expect(page).to_have_url("/health")
    for path, title in (("/nothing", "Not found"), ("/logout", "Sign out?")):
        page.goto(path)
        expect(heading(page)).to_have_text(title)
        assert axe_violations(page) == []
    errors[:] = [each for each in errors if "404" not in each]
    page.get_by_role("link", name="REST API").click()
    expect(page.get_by_role("heading", name="Get a token")).to_be_visible()
    assert axe_violations(page) == []


def test_sign_out_fits_a_phone_with_large_text(page, site):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"{site.link()}&next=/health")
    page.evaluate("document.documentElement.style.fontSize = '200%'")
    for control in page.locator(".bar nav a, .bar button").all():
        expect(control).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Sign out").click()
    expect(heading(page)).to_have_text("Sign in")


@needs_axe
def test_single_sign_on_through_another_site(browser, postroom):
    arguments = [each.replace("MAP *", "MAP localhost 127.0.0.1, MAP *") for each in OFFLINE]
    with (
        console_with_issuer(postroom) as (site, _),
        browser.browser_type.launch(executable_path=require("chromium"), args=arguments) as chromium,
    ):
        site.add(mail(("mine.txt", b"mine")), "ap@example.com")
        page, cited = chromium.new_page(), site.url + site.path("mine.txt")
        page.goto(cited)
        assert axe_violations(page) == []
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_role("button", name="Continue").click()
        expect(page).to_have_url(cited)
        expect(page.locator(".viewer")).to_have_text("oauth:ann")
