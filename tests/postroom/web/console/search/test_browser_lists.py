"""Lists, filters and erasing in Chromium."""

import pytest
from playwright.sync_api import expect

from postroom.demo.documents import mail
from tests.postroom.web.console.browsing import axe_violations, browsing, needs_axe
from tests.postroom.web.console.site import days_ago
from tests.support.samples.mime_parts import zipped

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser, empty, errors):
    for days, sender in ((5, "ann"), (4, "ann"), (3, "bob")):
        terms = ("terms.txt", b"The warehouse deposit is refundable.")
        empty.add(mail(terms, sender=f"{sender}@example.com", date=days_ago(days)))
    empty.add(mail(("bank.zip", zipped({"rent.txt": "The deposit is held by the bank."})), date=days_ago(2)))
    empty.add(mail(*((f"{n}.txt", f"Fee number {n}".encode()) for n in range(25)), date=days_ago(6)))
    with browsing(browser, empty.url, errors) as page:
        page.goto(empty.link())
        yield page


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.get_by_role("searchbox").press("Enter")


def test_full_matches_come_first_and_copies_are_a_link(page):
    search(page, "warehouse deposit")
    expect(page.locator(".group > header h2")).to_have_text(["With every word", "With only some of the words"])
    expect(page.get_by_role("link", name="2 more copies")).to_be_visible()
    page.get_by_label("Sender").fill("ann@example.com")
    page.get_by_role("button", name="Apply").click()
    page.get_by_role("link", name="1 more copy").click()
    expect(page.locator("h1")).to_have_text("1 file")
    search(page, "filename:terms")
    expect(page.locator("h1")).to_have_text("3 files")
    expect(page.locator(".hit")).to_have_count(3)


def test_back_undoes_a_filter(page):
    page.get_by_label("Type").select_option("spreadsheet")
    page.get_by_label("Sender").fill("nobody")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("h1")).to_have_text("No results")
    page.go_back()
    expect(page.locator(".tally")).to_contain_text("30 files")
    search(page, "deposit")
    expect(page.locator("h1")).to_have_text("2 results")
    expect(page.get_by_role("searchbox")).to_have_value("deposit")


@pytest.mark.parametrize("query", ["", "fee"])
def test_results_returns_to_the_page_that_one_came_from(page, query):
    page.goto(f"/?q={query}")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".paging")).to_contain_text("21–")
    id = page.locator(".hit").last.get_attribute("id")
    page.locator(".hit h2 a").last.click()
    page.get_by_role("link", name="← Results").click()
    expect(page.locator(".paging")).to_contain_text("21–")
    expect(page.locator(f"#{id}")).to_be_in_viewport()
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".paging")).to_contain_text("1–20 of")


def test_a_list_and_a_file_are_erased_after_a_preview(page, empty):
    page.goto("/?q=from:ann@example.com")
    page.get_by_role("link", name="Erase…").click()
    page.get_by_role("button", name="Erase 2 files").click()
    expect(page.locator("h1")).to_have_text("No results")
    page.goto(empty.path("rent.txt"))
    page.get_by_role("link", name="Erase…").click()
    expect(page.locator("#containers")).to_contain_text("bank.zip")
    page.get_by_role("button", name="Erase 1 file").click()
    expect(page.locator(".tally")).to_contain_text("27 files")


@needs_axe
def test_axe_finds_nothing(page):
    for path in ("/?q=type:text", "/?q=warehouse deposit", "/erase?q=deposit", "/erase?q=quokka"):
        page.goto(path)
        assert axe_violations(page) == []
