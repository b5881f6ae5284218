"""A user makes a rule and a token, unlocks a payslip and uploads a file in Chromium."""

import pytest
from playwright.sync_api import expect

from pipeline.model import MB
from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.browsing import axe_violations, browsing, needs_axe
from tests.postroom.web.console.site import console
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.services.webhook_receiver import receiving

pytestmark = [pytest.mark.slow, needs_axe]


@pytest.fixture
def office(postroom):
    postroom.env["POSTROOM_MAX_UPLOAD_MB"] = "4"
    with console(postroom) as site:
        files = ("payslip.pdf", locked_pdf("hunter2")), ("bonus.pdf", locked_pdf("other")), ("rent.pdf", pdf("Rent"))
        site.add(mail(*files, sender="payroll@example.com"))
        yield site


@pytest.fixture
def page(browser, office, errors):
    with browsing(browser, office.url, errors) as page:
        page.goto(office.link())
        yield page


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_rule_is_tested_before_it_is_added(page):
    with receiving() as receiver:
        page.goto("/settings/rules")
        page.get_by_label("Name").fill("rent")
        page.get_by_label("Query").fill("rent")
        page.get_by_label("Webhook URL").fill(receiver.url)
        click(page, "Test against recent mail")
        expect(page.locator("#not-fired").get_by_role("link")).to_have_text(["rent.pdf"])
        assert axe_violations(page) == []
        click(page, "Add rule")
        expect(page.locator("#secret")).to_contain_text("whsec_")
        assert axe_violations(page) == []
        click(page, "Yes, remove")  # `axe_violations` has opened the confirmation
        expect(page.get_by_text("There is no rule yet.")).to_be_visible()
        assert receiver.requests == []


def test_reload_makes_no_second_token(page, office, errors):
    page.goto("/settings/tokens")
    page.get_by_label("Name").fill("clerk")
    page.get_by_label("ours", exact=True).check()
    click(page, "Create token")
    secret, tokens = page.locator("#secret").inner_text(), office.postroom.program.tokens
    assert tokens.caller(secret).mailboxes == {"ours"}
    assert axe_violations(page) == []
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("exists")
    assert secret not in page.url + page.content()
    errors[:] = [each for each in errors if "400" not in each]
    row = page.get_by_role("row").filter(has_text="clerk")
    row.locator("summary").click()
    row.get_by_role("button", name="Yes, revoke").click()
    expect(row).to_contain_text("Revoked")
    assert tokens.caller(secret) is None
    page.get_by_role("link", name="Agent", exact=True).click()
    expect(page.locator("#claude-desktop")).to_contain_text("mcpServers")
    assert axe_violations(page) == []


def test_locked_file_leads_to_its_password(page, office):
    page.goto(office.path("payslip.pdf"))
    page.get_by_role("link", name="Add its password").click()
    page.get_by_label("Name").fill("payslips")
    page.get_by_label("Password", exact=True).fill("hunter2")
    assert axe_violations(page) == []
    click(page, "Add password")
    expect(page.locator("#waiting")).to_contain_text("payslip.pdf")
    office.postroom.drain()
    expect(page.locator("#opened").get_by_role("link")).to_have_text(["payslip.pdf"])
    expect(page.locator("#locked").get_by_role("link")).to_have_text(["bonus.pdf"])
    assert axe_violations(page) == []
    page.get_by_role("link", name="payslip.pdf").click()
    expect(page.get_by_text("Salaries for March")).to_be_visible()


def test_upload_lands_on_the_file(page, errors):
    def send(name, size):
        page.get_by_label("File").set_input_files({"name": name, "mimeType": "text/plain", "buffer": b"a" * size})
        click(page, "Upload")

    page.get_by_role("navigation", name="Console").get_by_role("link", name="Upload").click()
    send("huge.txt", 12 * MB)
    expect(page.get_by_role("alert")).to_contain_text("up to 4 MB")
    errors[:] = [each for each in errors if "413" not in each]
    assert axe_violations(page) == []
    send("notes.txt", 3 * MB)
    expect(page.get_by_role("heading", level=1)).to_contain_text("notes.txt")
