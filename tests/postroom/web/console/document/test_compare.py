"""Choosing two files and comparing them in the console."""

import pytest
from playwright.sync_api import expect

from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.browsing import axe_violations, browsing, needs_axe
from tests.postroom.web.console.counts import check_counts
from tests.postroom.web.console.site import console, days_ago, document, texts
from tests.support.driver import Postroom
from tests.support.samples.bad_pdfs import locked_pdf

pytestmark = pytest.mark.slow

THREAD = {"References": "<first@example.com>"}
OPENING = "This contract is made between Cedar Wharf and Nelson for the design of a warehouse."


def contract(days):
    return pdf(OPENING, f"Rent is due within 30 days. Notice takes {days} days.")


@pytest.fixture(scope="module")
def deal(tmp_path_factory):
    """Version 2 arrives first. Version 1 is forwarded after it, with an unrelated file and a locked one."""
    with Postroom(tmp_path_factory.mktemp("deal")) as postroom, console(postroom) as site:
        site.add(mail(("contract-v2.pdf", contract(60)), date=days_ago(3), headers=THREAD))
        files = ("contract-v1.pdf", contract(30)), ("contract-v3.pdf", locked_pdf())
        parking = ("parking map.pdf", pdf("Visitors park on the second level."))
        site.add(mail(*files, parking, subject="Fwd: Contract", date=days_ago(2), headers=THREAD))
        site.add(mail(("plan.txt", b"Two floors"), ("plan (1).txt", b"Three floors"), date=days_ago(1)))
        lists = [(name, "\n".join(f"Row {n} of the stock list costs {n}{name}" for n in range(230))) for name in "ab"]
        site.add(mail(*((f"{name}.txt", text.encode()) for name, text in lists), date=days_ago(9)))
        yield site


@pytest.fixture
def page(browser, deal, errors):
    with browsing(browser, deal.url, errors) as page:
        page.goto(deal.link())
        yield page


def version(page, name):
    return page.locator("details", has_text="Possible versions").get_by_role("listitem").filter(has_text=name)


def test_a_forwarded_first_version_is_the_old_side_and_its_change_is_marked(page, deal):
    page.goto(deal.path("contract-v1.pdf"))
    expect(version(page, "contract-v2.pdf")).to_contain_text("Later")
    expect(version(page, "parking map.pdf")).to_have_count(0)
    version(page, "contract-v2.pdf").get_by_role("link", name="Compare").click()
    expect(page.locator("del")).to_have_text("30")
    expect(page.locator("ins")).to_have_text("60")

    page.get_by_role("link", name="Swap sides").click()
    expect(page.locator("del")).to_have_text("60")
    expect(page.locator(".notice")).to_contain_text("shown backwards")
    page.get_by_role("link", name="Old, page 2").click()
    marked = page.locator("#page-2 mark.cited")
    expect(marked).to_have_text("30")
    expect(marked).to_be_in_viewport()
    assert marked.evaluate("mark => mark.previousSibling.textContent").endswith("Notice takes ")


@needs_axe
def test_any_file_can_be_picked_and_likely_versions_come_first(page, deal):
    page.goto(deal.path("contract-v2.pdf"))
    page.get_by_role("link", name="Compare with…").click()
    expect(page.locator("main h2")).to_have_text(["Possible versions", "Newest files"])
    expect(page.locator("#versions bdi")).to_have_text(["contract-v3.pdf", "contract-v1.pdf"])
    assert axe_violations(page) == []
    page.get_by_label("Find a file").fill("parking")
    page.keyboard.press("Enter")
    expect(page.locator(".choices li")).to_have_count(1)
    page.locator("#others").get_by_role("link", name="Compare").click()
    expect(page.locator(".pair.head h2 a")).to_have_text(["contract-v2.pdf", "parking map.pdf"])
    assert axe_violations(page) == []


def test_two_versions_in_one_mail_are_compared_forwards(browser, empty, errors):
    empty.add(mail(("contract-v2.pdf", contract(60)), ("contract-v1.pdf", contract(30))))
    with browsing(browser, empty.url, errors) as page:
        page.goto(empty.link())
        page.get_by_role("heading").get_by_role("link", name="contract-v2.pdf").click()
        expect(version(page, "contract-v1.pdf")).to_contain_text("Earlier")
        version(page, "contract-v1.pdf").get_by_role("link", name="Compare").click()
        expect(page.locator("del")).to_have_text("30")
        expect(page.locator("ins")).to_have_text("60")


def test_an_unsure_order_calls_neither_file_the_earlier_one(page, deal):
    page.goto(deal.path("plan.txt"))
    expect(version(page, "plan (1).txt")).to_contain_text("Order not sure")
    version(page, "plan (1).txt").get_by_role("link", name="Compare").click()
    expect(page.locator(".notice")).to_contain_text("not sure which file is the later one")
    expect(page.locator("a.cite")).to_have_text(["First file, page 1", "Second file, page 1"])


def test_a_locked_file_is_not_offered(page, deal):
    page.goto(deal.path("contract-v3.pdf"))
    expect(version(page, "contract-v2.pdf")).to_contain_text("Earlier")
    expect(page.get_by_role("link", name="Compare")).to_have_count(0)
    page.goto(deal.path("contract-v2.pdf"))
    expect(version(page, "contract-v3.pdf")).to_contain_text("No text to compare")
    expect(version(page, "contract-v3.pdf").get_by_role("link", name="Compare")).to_have_count(0)


def test_the_picker_explains_a_bad_query_and_shows_no_other_mailbox(deal):
    picker, visitor = f"{deal.path('plan.txt')}/compare", deal.visitor()
    assert texts(document(visitor.get(picker, params={"q": "after:never"}), 400), "//*[@role='alert']")
    assert "cannot be compared" in visitor.get(f"{deal.path('contract-v3.pdf')}/compare").text
    outsider = deal.visitor(deal.token("theirs"))
    assert [outsider.get(path).status_code for path in (picker, f"{picker}/{deal.files['a.txt'].id}")] == [404, 404]


def test_the_counts_of_changes_and_versions_hold(deal):
    visitor = deal.visitor()
    answer = visitor.get(f"{deal.path('a.txt')}/compare/{deal.files['b.txt'].id}", follow_redirects=True)
    assert "230 changes" in answer.text
    check_counts(visitor, answer)
    check_counts(visitor, visitor.get(deal.path("contract-v2.pdf")))


def test_many_copies_are_a_link_to_all_of_them(empty):
    empty.add(mail(*((f"copy {number}.txt", b"The same text") for number in range(23))))
    visitor = empty.visitor()
    answer = visitor.get(empty.path("copy 0.txt"))
    assert "All 22 copies" in texts(document(answer), "//aside//a")
    check_counts(visitor, answer)
