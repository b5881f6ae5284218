"""The home page's lists, and the links that count files."""

from datetime import UTC, datetime

import pytest

from pipeline.model import OPERATOR
from postroom.demo.documents import mail
from tests.pipeline.search.meaning.test_meaning_ranking import FILES, VACATION, add, embed, turn_on
from tests.postroom.web.console.site import console, days_ago, document, texts
from tests.support.driver import Postroom
from tests.support.samples.bad_pdfs import locked_pdf

TERMS = ("terms.txt", b"The warehouse deposit is refundable.")


@pytest.fixture(scope="module")
def mailroom(tmp_path_factory):
    with Postroom(tmp_path_factory.mktemp("lists")) as postroom, console(postroom) as site:
        locked = ("payslip.pdf", locked_pdf())
        for hour, sender, mailbox in ((9, "ann", "ours"), (10, "ann", "ours"), (11, "bob", "ours"), (12, "bob", "x")):
            date = datetime(2026, 3, 2, hour, tzinfo=UTC)
            site.add(mail(TERMS, locked, sender=f"{sender}@example.com", date=date), mailbox)
        site.add(mail(("rent.txt", b"The deposit is held by the bank."), date=days_ago(2)))
        site.add(mail(*((f"{n}.txt", f"Fee number {n}".encode()) for n in range(41)), date=days_ago(1)))
        yield site


def shown_ids(visitor, href):
    """Follows Next to the end, and checks that each page gives the total of all."""
    ids, totals = [], set()
    while href:
        page = document(visitor.get(href))
        ids += page.xpath("//li[@class='hit']/@id")
        totals.update(texts(page, "//div[@class='tally']//*[@data-count]") or ["0"])
        href = next(iter(page.xpath("//a[@rel='next']/@href")), None)
    assert [int(total.split()[0]) for total in totals] == [len(ids)]
    return ids


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 50),
        ("status:locked", 4),
        ("from:ann", 4),
        ("filename:terms -mailbox:x", 3),
        ("-fee", 9),
        ("sort:date -is:decoration", 50),
        ("is:decoration", 0),
        ("after:2026-03-02T10:00 before:2026-03-02T12:00:00Z", 4),
    ],
)
def test_filters_alone_show_what_list_lists(mailroom, query, count):
    listed = [each.id for each in mailroom.postroom.program.library.attachments(OPERATOR, query)]
    assert shown_ids(mailroom.visitor(), f"/?q={query}") == listed
    assert len(listed) == count


@pytest.mark.parametrize(
    ("filters", "mailboxes", "count"),
    [("", (), 3), ("", ("ours",), 2), ("mailbox:ours", (), 2), ("from:ann", (), 1), ('-"5%" from:bob', (), 1)],
)
def test_the_copies_link_opens_the_other_copies_that_pass_the_filters(mailroom, filters, mailboxes, count):
    visitor = mailroom.visitor(mailroom.token(*mailboxes))
    [hit] = document(visitor.get("/", params={"q": f"warehouse {filters}"})).xpath("//li[@class='hit']")
    [link] = hit.xpath(".//p[@class='facts']/a")
    copies = shown_ids(visitor, link.get("href"))
    assert int(link.text.split()[0]) == len(copies) == count
    assert hit.get("id") not in copies


def test_a_file_that_the_viewer_cannot_see_has_no_copies(mailroom):
    hidden = mailroom.files["terms.txt"].id
    for query in (f"copyof:{hidden}", f"copyof:{hidden} filename:terms"):
        assert len(shown_ids(mailroom.visitor(), f"/?q={query}")) == 3
        assert shown_ids(mailroom.visitor(mailroom.token("ours")), f"/?q={query}") == []


def test_the_count_of_unsearched_files_opens_them(mailroom):
    visitor = mailroom.visitor()
    [link] = document(visitor.get("/?q=deposit from:ann")).xpath("//ul[@class='notes']//a")
    assert (link.text, len(shown_ids(visitor, link.get("href")))) == ("2 locked", 2)


@pytest.mark.parametrize("query", ["type:text", "fee"])
def test_previous_returns_to_each_earlier_page(mailroom, query):
    visitor = mailroom.visitor()
    pages = [document(visitor.get(f"/?q={query}"))]
    for turn in ("next", "next", "prev", "prev"):
        pages.append(document(visitor.get(pages[-1].xpath(f"//a[@rel='{turn}']/@href")[0])))
    ids = [page.xpath("//li[@class='hit']/@id") for page in pages]
    assert ids == ids[::-1]
    assert texts(pages[1], "//nav[@class='paging']/span")[0].startswith("21–40 of 4")
    assert not pages[-1].xpath("//a[@rel='prev']")


def test_files_that_lack_words_stand_apart(mailroom):
    page = document(mailroom.visitor().get("/?q=warehouse deposit"))
    assert texts(page, "//section[@class='group full']//li//h2") == ["terms.txt"]
    assert texts(page, "//section[@class='group partial']//li//h2") == ["rent.txt"]


def test_a_corrected_word_is_marked_in_the_hit_and_in_the_file(mailroom):
    visitor = mailroom.visitor()
    results = document(visitor.get("/?q=warehuose"))
    opened = document(visitor.get(results.xpath("//a[@class='passage']/@href")[0]))
    assert texts(results, "//mark") == texts(opened, "//mark") == ["warehouse"]
    assert opened.xpath("//p[@class='back']/a/@href")[0].startswith("/?q=warehuose#att_")


@pytest.mark.parametrize("query", ["copyof:lease.pdf", "after:2026-03-02T25:00", "before:2026-02-30T10:00"])
def test_a_wrong_value_is_explained(mailroom, query):
    assert texts(document(mailroom.visitor().get(f"/?q={query}"), 400), "//p[@role='alert']")


@pytest.mark.slow
def test_a_hit_by_meaning_stands_apart(postroom, embedding_model):
    turn_on(postroom, embedding_model)
    for name, pages in FILES.items():
        add(postroom, name, *pages)
    embed(postroom)
    with console(postroom) as site:
        page = document(site.visitor().get("/", params={"q": VACATION}))
    groups = {group.get("class"): texts(group, ".//li//h2") for group in page.xpath("//section")}
    assert groups == {"group meaning": ["handbook.pdf"]}
