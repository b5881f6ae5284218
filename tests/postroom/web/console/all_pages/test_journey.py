"""A bookkeeper sets up and uses a real `postroom serve` in Chromium, with no terminal after it has started."""

import csv
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.browsing import browsing, downloaded, is_loaded
from tests.postroom.web.console.invoices.books import printed_invoice
from tests.support.driver import until
from tests.support.samples.ledger import IBAN, OTHER_IBAN, invoice_mail
from tests.support.samples.locked_files import encrypted_pdf
from tests.support.services.dovecot import ADDRESS
from tests.support.services.webhook_receiver import receiving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PAYSLIP = encrypted_pdf(pdf("Payslip for February\nNet pay: 2,480.00 EUR"), "hunter2")


def february(day):
    return datetime(2026, 2, day, tzinfo=UTC)


def follow(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).click()
        page.wait_for_load_state()


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def reload_until(page, locator, count):
    def is_shown():
        page.reload()
        return locator.count() == count

    until(is_shown, 180)


def connect_mailbox(page, dovecot):
    follow(page, "Add a mailbox")
    page.get_by_label("Mail address").fill(ADDRESS)
    press(page, "Continue")
    page.get_by_label("IMAP server").fill("127.0.0.1")
    page.get_by_label("Port", exact=True).fill(str(dovecot.tls_port))
    page.get_by_label("Password").fill(dovecot.password)
    page.get_by_text("Trust a private authority").click()
    page.get_by_label("Certificate file").set_input_files(dovecot.ca_file)
    page.get_by_label("Take mail since").fill("2026-01-01")
    press(page, "Connect")
    expect(page.get_by_role("status")).to_contain_text(f"Connected {ADDRESS}")


def add_rule(page, url):
    """Returns the signing secret."""
    follow(page, "Settings", "Rules")
    page.get_by_label("Name").fill("invoices")
    page.get_by_label("Query").fill("is:invoice")
    page.get_by_label("Webhook URL").fill(url)
    press(page, "Add rule")
    return page.locator("#secret").inner_text()


def create_token(page):
    follow(page, "Settings", "Tokens")
    page.get_by_label("Name").fill("clerk")
    page.get_by_label(ADDRESS, exact=True).check()
    press(page, "Create token")
    return page.locator("#secret").inner_text()


def unlock_payslip(page):
    follow(page, "Search", "payslip.pdf", "Add its password")
    page.get_by_label("Name").fill("payslips")
    page.get_by_label("Password", exact=True).fill("hunter2")
    press(page, "Add password")
    page.locator("#opened").get_by_role("link", name="payslip.pdf").click(timeout=180_000)  # The page reloads itself.
    expect(page.locator("#page-1")).to_contain_text("Net pay: 2,480.00 EUR")


def tag_changed_iban(page):
    follow(page, "Invoices")
    reload_until(page, page.locator("td.number"), 4)
    page.get_by_label("With a warning").check()
    press(page, "Apply")
    expect(page.locator("td.number bdi")).to_have_text(["N-10"])
    follow(page, "Nordlicht GmbH")
    expect(page.get_by_role("heading", name="The IBAN has changed")).to_be_in_viewport()
    page.get_by_role("textbox", name="Tag").fill("hold")
    press(page, "Add tag")
    expect(page.get_by_role("link", name="hold", exact=True)).to_be_visible()


def export_february(page):
    follow(page, "Invoices")
    page.get_by_label("Invoice month").select_option(label="February 2026")
    press(page, "Apply")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert download.value.suggested_filename == "invoices-2026-02.csv"
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("database_settings", "store"), [("sqlite", "folder"), ("postgresql", "s3")], indirect=["database_settings"]
)
def test_from_an_empty_home_to_the_export_of_a_month(browser, errors, postroom, dovecot, request, store):
    postroom.env |= request.getfixturevalue("s3_settings") if store == "s3" else {}
    dovecot.deliver(printed_invoice("N-9", IBAN, 10), at=february(10))
    dovecot.deliver(printed_invoice("N-10", OTHER_IBAN, 20), at=february(20))
    dovecot.deliver(mail(("payslip.pdf", PAYSLIP), sender="payroll@example.com", date=february(27)), at=february(27))
    dovecot.deliver(invoice_mail("Acme GmbH", "A-1", date="2026-01-30", received="2026-02-02"), at=february(2))
    assert not postroom.home.exists()
    postroom.serve()
    link = until(lambda: re.search(r"Sign in to the console, once: (\S+)\n", postroom.log))[1]

    with receiving() as receiver, browsing(browser, postroom.url, errors) as page:
        page.set_default_timeout(120_000)
        page.goto(link)
        connect_mailbox(page, dovecot)
        follow(page, "Search")
        reload_until(page, page.locator(".hit"), 4)
        reload_until(page, page.locator(".hit .badge.pending"), 0)

        secret, token = add_rule(page, receiver.url), create_token(page)
        dovecot.deliver(invoice_mail("Acme GmbH", "A-2", received="2026-03-05"))
        until(lambda: receiver.accepted, 180)
        assert "bill.xml" in str(receiver.events(secret)[0])

        unlock_payslip(page)
        assert is_loaded(page.locator("#page-1 img"))
        assert downloaded(page) == ("payslip.pdf", PAYSLIP)

        tag_changed_iban(page)
        assert is_loaded(page.locator("#page-1 img"))
        rows = export_february(page)
        assert sorted((row["number"], row["total"], row["iban"], row["tags"]) for row in rows) == [
            ("N-10", "1190.00", OTHER_IBAN, "hold"),
            ("N-9", "1190.00", IBAN, ""),
        ]

        press(page, "Sign out")
        page.get_by_label("token").fill(token)
        press(page, "Sign in")
        expect(page.locator(".hit")).to_have_count(5)
        expect(page.get_by_role("link", name="Settings")).to_have_count(0)
    assert not [each for each in (dovecot.password, "hunter2", secret, token) if each in postroom.log]
