"""Runs axe on every screen of the console. A new page's template fails this test until its screen is listed here."""

import pytest
from playwright.sync_api import expect

from postroom.demo.documents import mail, pdf
from postroom.web.console.pages import _templates as templates
from tests.postroom.web.console import failures
from tests.postroom.web.console.browsing import PHONE, axe_violations, browsing, needs_axe
from tests.postroom.web.console.invoices.books import fill
from tests.postroom.web.console.samples import LEASE, REVISED
from tests.postroom.web.console.site import console, days_ago
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.services.webhook_receiver import receiving


def add_mail_and_failures(site, gmail_service):
    failures.fail_a_message_and_a_file(site, gmail_service)
    with receiving() as receiver:
        failures.fail_deliveries(site, receiver)
    fill(site)
    ledger = ("ledger.csv", b"Customer,Region,Amount\nAnn,North,12\nBob,,7\n")
    site.add(mail(("lease.pdf", LEASE), ("locked.pdf", locked_pdf()), ledger, date=days_ago(3)))
    site.add(mail(("lease v2.pdf", REVISED), ("rent.pdf", pdf("The deposit is held by the bank.")), date=days_ago(2)))


def screens(page, site, gmail_service):
    """Opens one screen after another, and yields the words that each must show."""

    def visit(views):
        for url, words in views.items():
            page.goto(url)
            yield words

    yield from visit({"/login": "Sign in", site.link(): "No attachments yet"})
    add_mail_and_failures(site, gmail_service)
    old, new = site.files["lease.pdf"].id, site.files["lease v2.pdf"].id
    connect = "/settings/mailboxes/connect?address=new@example.com&provider="
    yield from visit(
        {
            "/?q=type:pdf": "lease.pdf",
            "/?q=deposit bank": "With only some of the words",
            "/erase?q=deposit": "rent.pdf",
            f"/attachments/{old}/pages/5?q=deposit": "Possible versions",
            site.path("locked.pdf"): "No text was read",
            site.path("ledger.csv"): "North",
            site.path("N-10.pdf"): "The IBAN has changed",
            f"/attachments/{old}/compare": "lease v2.pdf",
            f"/compare?old={old}&new={new}": "52,000",
            "/invoices": "Nordlicht GmbH",
            "/invoices?by=supplier": "Nordlicht GmbH",
            "/invoices/left-out?q=total:>1&reason=total": "no total was found",
            f"/invoices/accept-iban?id={site.files['N-10.pdf'].id}": "Accept this IBAN?",
            "/upload": "Upload",
            "/health": "postroom rule replay pay",
            "/health/mailboxes": failures.ADDRESS,
            "/health/jobs": "Its worker died.",
            "/health/deliveries?rule=pay": "The receiver answered 500.",
            "/settings": failures.ADDRESS,
            "/settings/mailboxes/new": "Mail address",
            f"/settings/mailboxes/options?address={failures.ADDRESS}": "Disconnect",
            "/settings/rules?test=pay": "filename:order",
            "/settings/agent": "mcpServers",
            "/api/v1/docs": "token",
            "/logout": "Sign out",
            "/attachments/att_gone": "Not found",
            f"{connect}imap": "IMAP server",
            f"{connect}graph": "Application (client) id",
            f"{connect}gmail": "Google's JSON file",
        }
    )
    client = gmail_service.oauth.write_client(site.postroom.folder / "client.json")
    page.get_by_label("Google's JSON file").set_input_files(client)
    page.get_by_role("button", name="Connect").click()
    yield "Continue to Google"

    page.goto("/settings/tokens")
    page.get_by_label("Name").fill("clerk")
    page.get_by_label("ours", exact=True).check()
    page.get_by_role("button", name="Create token").click()
    yield "The token clerk"

    yield from visit({"/settings/passwords": "There is no password yet."})
    page.get_by_label("Name").fill("payslips")
    page.get_by_label("Password", exact=True).fill("hunter2")
    page.get_by_label("Senders").fill("nobody@example.org")  # With a file to try, the next page would reload itself.
    page.get_by_role("button", name="Add password").click()
    yield "No file from its senders is locked."


@needs_axe
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_axe_finds_nothing_and_each_screen_fits_a_phone(browser, errors, postroom, gmail_service, monkeypatch):
    shown, get_template = set(), templates.get_template
    monkeypatch.setattr(templates, "get_template", lambda name, *rest: shown.add(name) or get_template(name, *rest))
    postroom.env |= gmail_service.settings(None)
    faults = []
    with console(postroom) as site, browsing(browser, site.url, errors) as page:
        for words in screens(page, site, gmail_service):
            expect(page.locator("body")).to_contain_text(words)
            page.wait_for_load_state()
            faults += axe_violations(page)
            page.set_viewport_size(PHONE)
            if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
                faults.append((page.url, "is wider than a phone"))
        assert "404" in errors.pop()
    assert faults == []
    sources = {name: templates.loader.get_source(templates, name)[0] for name in templates.list_templates()}
    assert {name for name, source in sources.items() if "{% extends" in source} - shown == set()
