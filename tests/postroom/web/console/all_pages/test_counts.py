"""Every count in the console opens exactly the things that it counts."""

from datetime import timedelta

import lxml.html
import pytest

from pipeline.model import now
from pipeline.store.catalog.tables.job_table import Kind, Lane
from postroom.demo.documents import mail, pdf
from tests.postroom.web.console import failures
from tests.postroom.web.console.counts import Pages, crawl, faults
from tests.postroom.web.console.samples import LEASE, REVISED
from tests.postroom.web.console.site import console, days_ago
from tests.support.driver import until
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.samples.ledger import invoice_mail
from tests.support.samples.mime_parts import zipped
from tests.support.services.webhook_receiver import receiving

QUERIES = ["", "deposit", "deposit+mailbox:ours", "deposit+zebra", "order", "status:locked", "filename:all.zip"]
STARTS = ["/health", "/health?span=day", *(f"{path}?q={each}" for each in QUERIES for path in ("/", "/erase"))]


def add_files(site):
    """Adds copies, versions, a thread, nested files, decoration and unreadable files, inside and outside the chart."""
    locked = ("locked.pdf", locked_pdf())
    archive = zipped({"plan.pdf": pdf("Floors"), "__MACOSX/._plan.pdf": b"\0\5\x16\7", "locked.pdf": locked[1]})
    first = {"Message-ID": "<first@example.com>"}
    site.add(mail(("lease v1.pdf", LEASE), locked, ("all.zip", archive), date=days_ago(3), headers=first))
    site.add(mail(("lease v2.pdf", REVISED), date=days_ago(2), headers={"References": first["Message-ID"]}))
    for days in (-3, 0, 0.1, 1, 29, 31):
        site.add(mail(("lease.pdf", LEASE), ("broken.pdf", b"%PDF-1.7 cut"), date=days_ago(days)))
    for days in range(7):
        site.add(mail(("copy.pdf", LEASE), locked, date=days_ago(days)), "their mail")


def add_invoices(site):
    for supplier, number, mailbox, details in (
        ("Acme", "A-1", "ours", {}),
        ("Acme", "A-1", "ours", {"received": "2026-03-06"}),
        ("Acme", "A-2", "ours", {"received": "2026-03-07", "iban": "GB82WEST12345698765432"}),
        ("Acme", "A-3", "ours", {"date": "2026-04-02", "currency": "USD"}),
        ("Acme Parts", "P-1", "ours", {"root": "CreditNote"}),
        ("Acme", "A-4", "their mail", {}),
        ("Nordlicht", "N-1", "their mail", {"total": ""}),
    ):
        site.add(invoice_mail(supplier, number, **details), mailbox)


def add_unfinished_work(site, gmail_service, receiver):
    failures.fail_deliveries(site, receiver)
    failures.fail_an_action(site)
    account = failures.fail_a_message_and_a_file(site, gmail_service)
    receiver.answer = lambda event, _: 500 if "late" in str(event["data"]["filename"]) else 204
    site.add(mail(("order late.txt", b"Late"), ("order sent.txt", b"Sent"), date=now() - timedelta(hours=2)))
    site.postroom.drain()
    for number in range(52):
        site.fail_job(Kind.INGEST, f"The provider refused, for reason {number % 2}.", "ours")
    for kind, mailbox in ((Kind.INGEST, "their mail"), (Kind.BACKFILL, "ours"), (Kind.ERASE, None)):
        site.fail_job(kind, "The provider refused, for reason 0.", mailbox)
    for name in ("unread.txt", "waiting.txt"):
        failures.deliver(site, account, name)
    until(lambda: site.postroom.run_next(Lane.MAIL) and site.postroom.attachments("status:pending"))


@pytest.mark.slow
@pytest.mark.timeout(900)  # it fetches about 400 pages
@pytest.mark.both_databases
def test_every_count_opens_exactly_what_it_counts(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    with console(postroom) as site, receiving() as receiver:
        add_files(site)
        add_invoices(site)
        add_unfinished_work(site, gmail_service, receiver)
        assert postroom.attachments("is:decoration")
        files = [f"/attachments/{each.id}" for each in postroom.attachments("-filename:order -filename:broken")]
        readers_kinds = {"file", "job", "mailbox"}
        for token, kinds in ((None, {*readers_kinds, "delivery", "action"}), (site.token("ours"), readers_kinds)):
            found, counted, paths = [], set(), set()
            for pages, url, page in crawl(site.visitor(token), STARTS + files):
                found += faults(pages, url, page)
                counted |= {each.partition(":")[0] for each in page.xpath("//a/@data-count")}
                paths.add(url.partition("?")[0].split("/")[1])
            assert not found, "\n".join(found)
            assert kinds <= counted and {"", "attachments", "compare", "invoices", "health"} <= paths


@pytest.mark.parametrize(
    ("markup", "fault"),
    [
        ("<p>8 more copies</p>", "opens nothing"),
        ("<p><a href='/'>3 could not be read</a></p>", "opens nothing"),
        ("<table><tr><td class='figure'>1,204</td></tr></table>", "opens nothing"),
        ("<details><summary>Copies <span>4</span></summary></details>", "opens nothing"),
        ("<a data-count='file:2' href='#list'>2</a><ul id='list'><li data-item='file:a'></ul>", "opens 1 items"),
        ("<b data-count='file:2'>2</b><i data-item='file:a'></i><i data-item='file:a'></i>", "1 distinct"),
    ],
)
def test_the_check_finds_a_wrong_or_unlinked_count(markup, fault):
    [found] = faults(Pages(None), "/", lxml.html.document_fromstring(markup))
    assert fault in found
