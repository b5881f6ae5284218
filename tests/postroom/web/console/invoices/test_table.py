"""The table of invoices, its totals and its export."""

import csv
import io
from collections import Counter
from decimal import Decimal

import openpyxl
import pytest

from pipeline.model import OPERATOR
from pipeline.store.catalog.schema import blob
from postroom.demo.documents import mail
from tests.postroom.web.console import failures
from tests.postroom.web.console.counts import Pages, check_counts
from tests.postroom.web.console.invoices.books import FORMULA, fill, numbers
from tests.postroom.web.console.site import console, document, texts
from tests.support.samples.bad_pdfs import locked_pdf

ORDERS = {
    "": "00123 C-1 A-3 A-2 A-2 N-10 N-9 T-1 A-1 X-1",
    "order=asc": "A-1 T-1 N-9 N-10 A-2 A-2 A-3 C-1 00123 X-1",
    "sort=total&order=asc": "C-1 T-1 A-1 A-2 A-2 N-10 N-9 A-3 X-1 00123",
    "sort=total": "N-10 N-9 A-2 A-2 A-1 T-1 C-1 A-3 X-1 00123",
    "sort=number&order=asc": "00123 A-1 A-2 A-2 A-3 C-1 N-9 N-10 T-1 X-1",
    "sort=supplier": "N-10 N-9 T-1 A-2 C-1 A-3 A-2 A-1 00123 X-1",
    "sort=due&order=asc": "A-1 N-10 N-9 T-1 A-2 C-1 A-3 A-2 00123 X-1",
    "sort=warnings&order=asc": "T-1 N-10 A-2 X-1 00123 C-1 A-3 A-2 A-1 N-9",
}
FILTERS = {
    "dated=2026-02": "N-10 N-9",
    "dated=-": "X-1",
    "received=2026-02": "N-10 N-9 A-1",
    "warned=1": "A-2 N-10 T-1",
    "overdue=1": "A-3 A-2 A-2 N-10 N-9 T-1 A-1",
    "q=hafenweg+OR+total:50&dated=2026-03": "A-3",
    "supplier=%00": "",
}


def exported(client, url):
    answer = client.get(url.replace("/invoices", "/invoices.csv"))
    return list(csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig"))))


def check_table(client, query, expected):
    url = f"/invoices?{query}"
    assert numbers(client, url) == [row["number"] for row in exported(client, url)] == expected.split(), query


def check_totals(site, client, by):
    """Compares the groups with `totals`, and each count and sum with the invoices that it opens."""
    answer = client.get(f"/invoices?by={by}")
    check_counts(client, answer)
    page = document(answer)
    pages = [page, *Pages(client).turned(str(answer.url), page, "next")]
    rows = [row for each in pages for row in each.xpath("//tbody/tr")]
    groups = site.postroom.library.totals(OPERATOR, "is:invoice", by).groups
    shown = [(texts(row, "td[1]")[0], " ".join(texts(row, "td[2]/a")).replace(",", "")) for row in rows]
    assert Counter(shown) == Counter((str(each.invoices), each.written_sums.replace(",", "")) for each in groups)
    for link in (link for each in pages for link in each.find_class("sum")):
        rows = exported(client, link.get("href"))
        [currency] = {row["currency"] for row in rows}
        assert link.text_content() == f"{sum(Decimal(row['total_for_sum']) for row in rows):,} {currency}"


def test_the_table_and_its_export_are_sorted_over_all_pages(bookkeeper, short_pages):
    check_table(bookkeeper, "sort=total", ORDERS["sort=total"])


def test_totals_agree_with_the_library_and_open_what_they_add_up(books, bookkeeper):
    check_totals(books, bookkeeper, "supplier")


@pytest.mark.slow
@pytest.mark.both_databases
def test_every_order_filter_and_grouping(empty, short_pages):
    client = fill(empty).visitor()
    for query, expected in (ORDERS | FILTERS).items():
        check_table(client, query, expected)
    for by in ("supplier", "dated", "month"):
        check_totals(empty, client, by)
    assert len(numbers(client, "/invoices?sort=tags")) == 10
    assert "the earlier invoice" in client.get(empty.path("N-10.pdf")).text


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "by=month&dated=2026-03", "copies=duplicate", "currency=EUR", "warned=1"])
def test_counts_stay_within_the_filters(bookkeeper, short_pages, query):
    check_counts(bookkeeper, bookkeeper.get(f"/invoices?{query}"))


def test_months_are_named_and_the_latest_comes_first(bookkeeper):
    page = document(bookkeeper.get("/invoices?by=dated"))
    months = ["March 2026", "February 2026", "January 2026", "December 2025", "No date"]
    assert texts(page, "//tbody//th") == texts(page, "//option")[1:] == months
    assert texts(page, "//dl//dd") == [
        "9",
        "2,484.50 EUR 50.00 USD",
        "2 duplicates, 1 without total, 1 without currency",
    ]


def test_a_workbook_keeps_text_as_text(bookkeeper):
    answer = bookkeeper.get("/invoices.xlsx?dated=2026-03")
    assert answer.headers["Content-Disposition"] == 'attachment; filename="invoices-2026-03.xlsx"'
    header, first, *_ = openpyxl.load_workbook(io.BytesIO(answer.content)).active.rows
    cells = {name.value: (cell.value, cell.data_type) for name, cell in zip(header, first, strict=True)}
    assert (cells["supplier"], cells["number"]) == ((FORMULA, "s"), ("00123", "s"))
    assert exported(bookkeeper, "/invoices")[0]["supplier"] == f"'{FORMULA}"


def test_a_limited_token_sees_and_exports_only_its_mailboxes(books):
    client = books.visitor(books.token("theirs"))
    check_table(client, "", "T-1")
    check_table(client, "warned=1", "")
    page = document(client.get("/invoices?by=supplier"))
    assert texts(page, "//option") == ["Any month", "January 2026"]
    assert texts(page, "//a[@class='sum']") == ["5.00 EUR"] * 2
    assert books.stranger().get("/invoices.csv").status_code == 303


def test_bad_input_is_explained(bookkeeper):
    page = document(bookkeeper.get("/invoices?q=total:much"), 400)
    assert page.xpath("//input[@id='q']/@value") == ["total:much"]
    assert "total:" in texts(page, "//*[@role='alert']")[0]
    for url in ("/invoices?dated=2026-13", "/invoices?sort=iban", "/invoices?page=0", "/invoices.csv?q=total:much"):
        document(bookkeeper.get(url), 400)
    assert bookkeeper.get(f"/invoices?warned=1&page={10**30}").headers["Location"] == "/invoices?warned=True"


@pytest.mark.slow
def test_the_notes_link_to_unread_files_and_to_health(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    with console(postroom) as site:
        failures.fail_a_message_and_a_file(site, gmail_service)
        site.add(mail(("a.pdf", locked := locked_pdf()), ("b.pdf", locked)))
        operator = site.visitor()
        links = document(operator.get("/invoices")).xpath("//ul[@class='notes']//a")
        assert [each.text for each in links] == ["Health", "2 locked", "1 failed"]
        assert [len(document(operator.get(each.get("href"))).find_class("hit")) for each in links[1:]] == [2, 1]


def listed_by_note(client, url, words):
    """Returns the count in the note that has these words, and the files on all the pages that it opens."""
    [link] = document(client.get(url)).xpath("//ul[@class='notes']/li[contains(., $words)]/a", words=words)
    files, pages = [], [link.get("href")]
    while pages:
        page = document(client.get(pages.pop()))
        files += page.xpath("//li/@data-item")
        pages += page.xpath("//a[@rel='next']/@href")
    return int(link.text), files


def test_the_note_on_a_missing_field_opens_those_invoices(books, bookkeeper):
    for query, name in (("total:>1", "00123"), ("dated:>2020-01-01", "X-1")):
        [id] = [each.id for each in books.postroom.program.library.invoices(OPERATOR) if each.invoice.number == name]
        assert listed_by_note(bookkeeper, f"/invoices?q={query}", "cannot match") == (1, [f"file:{id}"])
    stranger = books.visitor(books.token("theirs"))
    assert not document(stranger.get("/invoices/left-out?q=total:>1&reason=total")).xpath("//li/@data-item")
    document(bookkeeper.get("/invoices/left-out?q=total:much&reason=total"), 400)
    assert bookkeeper.get(f"/invoices/left-out?q=total:>1&reason=total&page={10**30}").is_redirect


def test_the_note_on_an_older_version_opens_the_files_that_the_viewer_may_see(empty, short_pages):
    empty.add(mail(*((f"{number}.txt", b"Note %d" % number) for number in range(5))))
    empty.add(mail(("theirs.txt", b"Theirs")), "theirs")
    with empty.postroom.program.catalog.write() as db:
        db.execute(blob.update().values(invoice_version=0))
    count, files = listed_by_note(empty.visitor(empty.token("ours")), "/invoices", "older version")
    assert (count, sorted(files)) == (5, sorted(f"file:{empty.files[f'{number}.txt'].id}" for number in range(5)))
