"""A bookkeeper's work in Chromium."""

import pytest
from playwright.sync_api import expect

from pipeline.model import OPERATOR
from tests.postroom.web.console.browsing import PHONE, axe_violations, browsing, needs_axe
from tests.postroom.web.console.invoices.books import fill

pytestmark = pytest.mark.slow


def test_find_a_changed_iban_tag_it_and_export_the_month(browser, empty, errors):
    with browsing(browser, fill(empty).url, errors) as page:
        numbers = page.locator("td.number bdi")
        page.goto(empty.link())
        page.get_by_role("link", name="Invoices").click()
        page.get_by_label("Invoice month").select_option(label="February 2026")
        page.get_by_role("button", name="Apply").click()
        expect(numbers).to_have_text(["N-10", "N-9"])
        page.get_by_label("With a warning").check()
        page.get_by_role("button", name="Apply").click()
        expect(numbers).to_have_text(["N-10"])

        page.get_by_role("link", name="Nordlicht GmbH").click()
        expect(page.get_by_role("heading", name="The IBAN has changed")).to_be_in_viewport()
        page.locator(".invoice-fields").get_by_role("link", name="1,190.00").click()
        expect(page.locator("#page-2 mark.cited")).to_have_text("Total: 1,190.00 EUR")
        page.get_by_role("textbox", name="Tag").fill("hold")
        page.get_by_role("button", name="Add tag").click()
        page.get_by_role("link", name="hold", exact=True).wait_for()

        page.goto("/invoices?dated=2026-02")
        page.get_by_label("Select all on this page").check()
        page.get_by_role("textbox", name="Tag").fill("booked")
        page.get_by_role("button", name="Tag selected", exact=True).click()
        expect(page.locator("tbody .tags a")).to_have_text(["booked", "hold", "booked"])
        page.get_by_label("Remove the tag hold").click()
        expect(page.locator("tbody .tags a")).to_have_text(["booked", "booked"])
        page.get_by_role("link", name="Number").click()
        expect(numbers).to_have_text(["N-9", "N-10"])
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert download.value.suggested_filename == "invoices-2026-02.csv"
        assert [line.split(",")[3] for line in download.value.path().read_text().splitlines()[1:]] == ["N-9", "N-10"]


def test_back_undoes_a_filter(browser, books, errors):
    with browsing(browser, books.url, errors) as page:
        page.goto(books.link())
        page.goto("/invoices")
        page.get_by_label("Overdue").check()
        page.get_by_role("button", name="Apply").click()
        expect(page.locator("tbody tr")).to_have_count(7)
        page.go_back()
        expect(page.locator("tbody tr")).to_have_count(10)
        expect(page.get_by_label("Overdue")).not_to_be_checked()


@needs_axe
def test_the_pages_are_accessible_and_fit_a_phone(browser, empty, errors):
    files = fill(empty).files
    with browsing(browser, empty.url, errors) as page:
        page.goto(empty.link())
        empty.postroom.program.tags.change(OPERATOR, [files["N-10.pdf"].id], add=["hold"])
        for path in ("/invoices", "/invoices?by=supplier&copies=first", "/invoices?q=none", empty.path("N-10.pdf")):
            page.goto(path)
            assert axe_violations(page) == []
            page.set_viewport_size(PHONE)
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
