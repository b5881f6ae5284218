import pytest
from playwright.sync_api import sync_playwright

from pipeline.store.catalog.tables.job_table import Kind
from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.browsing import OFFLINE, browsing
from tests.postroom.web.console.samples import LEASE, MARKUP, PAGE, PICTURE, REVISED
from tests.postroom.web.console.site import console, days_ago
from tests.support.driver import Postroom
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.services.fixtures import require
from tests.support.services.webhook_receiver import receiving


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """This fixture is shared, so tests must not change its mail."""
    with Postroom(tmp_path_factory.mktemp("site")) as postroom, console(postroom) as site, receiving() as receiver:
        receiver.answer = lambda *_: 500
        site.add_rule("filename:lease", receiver.url)
        others = ("locked.pdf", locked_pdf()), ("rent.txt", b"The deposit is held by the bank."), ("empty.txt", b"")
        site.add(mail(("lease.pdf", LEASE), *others, date=days_ago(3)))
        site.add(mail(("lease v2.pdf", REVISED), date=days_ago(2)))
        site.add(mail(("page.html", PAGE), ("picture.svg", PICTURE)), "theirs")
        for days, name in ((5, "old"), (4, "new")):
            files = (f"{MARKUP} {name}.pdf", pdf(f"Quokka {MARKUP} {name * 2} {MARKUP}"))
            envelope = {"sender": f'"{MARKUP}" <eve@example.com>', "subject": MARKUP, "note": MARKUP}
            site.add(mail(files, **envelope, date=days_ago(days)), "theirs")
        postroom.drain()
        site.fail_job(Kind.INGEST, f"The provider said {MARKUP} and `{MARKUP}`.", "theirs")
        yield site


@pytest.fixture(scope="package")
def operator(site):
    return site.visitor()


@pytest.fixture
def empty(postroom):
    with console(postroom) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    """The scope is the module, because this thread can run no other event loop while Playwright runs."""
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def errors():
    """The errors that the browser logged. A test removes those that it expects."""
    return []


@pytest.fixture
def page(browser, site, errors):
    with browsing(browser, site.url, errors) as page:
        yield page
