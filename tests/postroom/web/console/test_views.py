from urllib.parse import parse_qs, urlsplit

import pytest

from pipeline.store.catalog.tables.job_table import Lane
from postroom.demo.documents import mail
from tests.postroom.web.console.site import console, days_ago, document, texts
from tests.support.driver import until
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.samples.mime_parts import zipped

HUGE = "9" * 30


def submitted(client, query, **changed):
    """The query after the search form is sent with these controls changed."""
    answer = client.get("/", params={"q": query})
    [form] = [each for each in document(answer, answer.status_code).forms if "q" in each.fields]
    sent = {name: value or "" for name, value in form.fields.items()} | changed
    return parse_qs(urlsplit(client.get("/", params=sent).headers["Location"]).query).get("q", [""])[0]


@pytest.mark.parametrize(
    ("query", "changed", "expected"),
    [
        ("fee", {"type": "pdf", "after": "2026-03-02"}, "fee type:pdf after:2026-03-02"),
        ("TYPE:PDF fee", {"type": "image"}, "fee type:image"),
        ("type: pdf fee", {"type": "image"}, "fee type:image"),
        ("fee type:pdf", {"type": ""}, "fee"),
        ("fee type:xlsx after:2026/03/02", {}, "fee type:xlsx after:2026/03/02"),
        ("fee type:pdf", {"q": "rate type:image"}, "rate type:image"),
        ("fee type:pdf", {"q": "rate"}, "rate"),
        ("fee after:soon", {"type": "pdf"}, "fee after:soon type:pdf"),
        ("fee", {"mailbox": "old mail"}, 'fee mailbox:"old mail"'),
        ("fee", {"mailbox": "mail(old)"}, 'fee mailbox:"mail(old)"'),
        ("mailbox:“old mail” fee", {"mailbox": "ours"}, "fee mailbox:ours"),
        ('"a type:pdf" -type:text', {"type": "image"}, '"a type:pdf" -type:text type:image'),
        ("type:pdf OR type:text", {"status": "ready"}, "type:pdf OR type:text status:ready"),
        ('5" pipe type:pdf', {"type": "text"}, '5" pipe type:text'),
        ('"late fee', {"type": "pdf"}, '"late fee type:pdf'),
        ('from:"Ann', {"type": "pdf"}, 'type:pdf from:"Ann'),
        ("type: of contract", {"type": "pdf"}, "type: of contract type:pdf"),
        ("fee OR", {"type": "pdf"}, "fee type:pdf"),
    ],
)
def test_filters_write_the_query(operator, query, changed, expected):
    assert submitted(operator, query, **changed) == expected


def test_the_controls_show_the_query_s_filters(operator):
    page = document(operator.get("/", params={"q": "mailbox:Ours type:xlsx status:ready after:2026/3/2"}))
    [form] = [each for each in page.forms if "q" in each.fields]
    shown = [form.fields[name] for name in ("mailbox", "type", "status", "after")]
    assert shown == ["ours", "xlsx", "ready", "2026-03-02"]


def test_a_file_shows_its_folder_and_original_sender(empty):
    archive = zipped({"../2025\u202e/<i>/report.txt": "Freight"})
    empty.add(mail(("original.eml", mail(("a.zip", archive), sender="ola@nordlicht.example"))))
    visitor = empty.visitor()
    results = document(visitor.get("/?q=freight"))
    opened = document(visitor.get(results.xpath("//li//h2/a/@href")[0]))
    assert texts(results, "//li//h2") == texts(opened, "//h1") == ["2025/<i>/report.txt"]
    for page in (results, opened):
        assert "Originally from (unverified) ola@nordlicht.example" in texts(page, "//p[@class='origin']")[0]


def test_paging_shows_each_file_once(empty):
    names = [f"note {number}.txt" for number in range(23)]
    empty.add(mail(*((name, f"The fee of {name}".encode()) for name in names)))
    visitor = empty.visitor()
    for path in ("/", "/?q=fee"):
        first = document(visitor.get(path))
        second = document(visitor.get(first.xpath("//a[@rel='next']/@href")[0]))
        assert sorted(texts(first, "//li//h2") + texts(second, "//li//h2")) == sorted(names)
        assert not second.xpath("//a[@rel='next']")


def test_every_file_opens_and_an_unreadable_one_says_why(site, operator):
    for name, file in site.files.items():
        [said] = texts(document(operator.get(site.path(name))), "//main")
        assert (file.reason or "").replace("`", "") in said


@pytest.mark.both_databases
def test_odd_addresses_get_a_clear_page(empty):
    empty.add(mail(("a.txt", b"The fee"), date=days_ago(1)))
    visitor, file, id = empty.visitor(), empty.path("a.txt"), empty.files["a.txt"].id
    statuses = {
        "/?q=fee%00%ff%ed%a0%80": 200,
        "/?q=%00": 200,
        "/?q=%21": 400,
        "/?q=" + "fee+" * 600: 400,
        f"/?q=larger:{HUGE}": 400,
        "/?q=after:0000-00-00": 400,
        "/?q=fee&cursor=%00": 400,
        f"/?cursor={HUGE}": 400,
        "/?mailbox=%00%22&after=x": 400,
        "/attachments/%00": 404,
        "/attachments/": 404,
        f"{file}/pages": 404,
        f"{file}/pages/1/": 200,
        f"{file}?q=%21": 200,
        f"{file}?page=x": 400,
        f"{file}?page={HUGE}": 404,
        f"{file}/pages/0": 404,
        f"{file}/pages/-1": 404,
        f"{file}/pages/{'9' * 5_000}": 400,
        f"{file}/pages/1/image": 422,
        "/compare": 400,
        f"/compare?old=%00&new={id}": 404,
        f"/compare?old={id}&new={id}&start={HUGE}": 200,
        "/health?span=%00": 400,
        "/login?next=%00": 200,
    }
    answers = {path: visitor.get(path, follow_redirects=True) for path in statuses}
    assert {path: answer.status_code for path, answer in answers.items()} == statuses
    for answer in answers.values():
        assert texts(document(answer, answer.status_code), "//h1")


@pytest.mark.parametrize("page", ["0", "13", HUGE])
def test_a_picture_of_no_page_names_the_pages(site, operator, page):
    refusal = document(operator.get(f"{site.path('lease.pdf')}/pages/{page}/image"), 400)
    assert "from 1 to 12" in refusal.text_content()


@pytest.mark.slow
def test_a_file_that_was_not_opened_yet_has_no_thumbnail(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    account = postroom.connect_gmail(gmail_service, "ap@example.com")
    postroom.drain()
    account.deliver(mail(("locked.pdf", locked_pdf())), push=False)
    postroom.program.notifications.request_sync(["ap@example.com"])
    [file] = until(lambda: postroom.run_next(Lane.MAIL) and postroom.attachments("status:pending"))
    with console(postroom) as site:
        operator = site.visitor()
        [hit] = document(operator.get("/")).find_class("hit")
        assert hit.xpath(".//img") == []
        assert operator.get(f"/attachments/{file.id}/pages/1/image?small=1").status_code == 422
