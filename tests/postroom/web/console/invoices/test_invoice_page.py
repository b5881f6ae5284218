"""An invoice's own page, and the forms that change tags."""

import pytest

from pipeline.model import OPERATOR, Scope
from pipeline.store.catalog.schema import audit
from postroom.web.console.document.marks import Citation
from tests.postroom.web.console.invoices.books import numbers, printed_invoice
from tests.postroom.web.console.site import document, post, texts
from tests.support.samples.ledger import IBAN, OTHER_IBAN


def first_id(books, query):
    return books.postroom.attachments(query)[-1].id


@pytest.mark.slow
@pytest.mark.parametrize("query", ["filename:N-10.pdf", "total:9.50"])
def test_each_field_leads_to_its_marked_line(books, bookkeeper, query):
    found = books.postroom.attachments(query)[-1]
    links = document(bookkeeper.get(f"/attachments/{found.id}")).xpath("//*[@class='invoice-fields']//a/@href")
    marked = []
    for link in links:
        page = document(bookkeeper.get(link))
        [section] = page.xpath("//*[@id='marked']/ancestor::section/@id")
        marked.append((section, " ".join(texts(page, "//mark[@class='cited']"))))
    lines = [(f"page-{line.page}", " ".join(line.text.split())) for line in found.invoice.evidence.values()]
    assert len(marked) >= 7
    assert sorted(marked) == sorted(lines)


def test_a_changed_iban_shows_both_and_links_to_the_earlier_invoice(books, bookkeeper):
    [warning] = document(bookkeeper.get(books.path("N-10.pdf"))).find_class("iban-changed")
    assert [each.replace(" ", "") for each in texts(warning, "dl//code")] == [OTHER_IBAN, IBAN]
    assert warning.xpath("dl/dd/a/@href") == [books.path("N-9.pdf")]
    assert not document(bookkeeper.get(books.path("N-9.pdf"))).find_class("iban-changed")


def test_an_admin_accepts_the_iban_that_the_confirmation_shows(empty):
    empty.add(printed_invoice("N-1", IBAN, 10))
    empty.add(printed_invoice("N-2", OTHER_IBAN, 11))
    path, ibans = empty.path("N-2.pdf"), empty.postroom.program.ibans
    admin = empty.visitor(empty.token(scope=Scope.ADMIN, name="clerk"))
    button = "//a[contains(., 'Accept this IBAN')]/@href"
    [link] = document(admin.get(path)).xpath(button)
    confirmation = document(admin.get(link))
    assert [each.replace(" ", "") for each in texts(confirmation, "//main//dl//code")] == [OTHER_IBAN, IBAN]
    [form] = confirmation.xpath("//main//form")
    fields = {name: form.fields[name] for name in ("id", "iban")}

    partial_admin = empty.visitor(empty.token("ours", scope=Scope.ADMIN, name="partial"))
    assert not document(partial_admin.get(path)).xpath(button)
    document(partial_admin.get(link), 403)
    document(post(partial_admin, form.action, fields), 403)
    document(post(admin, form.action, fields | {"iban": IBAN}), 400)
    document(post(admin, form.action, {}), 404)
    assert ibans.records() == []

    assert post(admin, form.action, fields).headers["Location"] == path
    assert [each.iban for each in ibans.records()] == [OTHER_IBAN]
    assert not document(admin.get(path)).find_class("iban-changed")
    document(admin.get(link), 400)
    with empty.postroom.program.catalog.read() as db:
        audited = db.execute(audit.select().where(audit.c.action == "iban.accept")).all()
    [done] = [each for each in audited if each.detail["outcome"] == "done"]
    assert (done.caller, done.detail["iban"]) == ("token:clerk", OTHER_IBAN)


@pytest.mark.slow
def test_the_earlier_invoice_is_found_after_a_change_of_name(empty):
    """Only the VAT id ties the second invoice to the first, and only the name ties the third to the second."""
    empty.add(printed_invoice("N-1", IBAN, 10, "Nordlicht GmbH\nVAT ID: DE123456788"))
    empty.add(printed_invoice("N-2", OTHER_IBAN, 11, "Polarstern GmbH\nVAT ID: DE123456788"))
    empty.add(printed_invoice("N-3", OTHER_IBAN, 12, "Polarstern GmbH"))
    client = empty.visitor()
    for name in ("N-2.pdf", "N-3.pdf"):
        [warning] = document(client.get(empty.path(name))).find_class("iban-changed")
        assert warning.xpath("dl/dd/a/@href") == [empty.path("N-1.pdf")]


def test_an_earlier_invoice_in_another_mailbox_stays_hidden(books, bookkeeper):
    path, earlier = f"/attachments/{first_id(books, 'mailbox:theirs')}", first_id(books, "total:9.50")
    assert earlier in bookkeeper.get(path).text
    assert earlier not in books.visitor(books.token("theirs")).get(path).text


def test_tagging_is_audited_and_returns_to_the_table(books):
    client = books.visitor(books.token("ours", scope=Scope.ADMIN, name="clerk"))
    form = {"id": [first_id(books, "total:9.50"), first_id(books, "total:50")], "tag": " Paid "}
    answer = post(client, "/tags", form, headers={"Referer": f"{books.url}/invoices?overdue=1"})
    assert answer.headers["Location"] == "/invoices?overdue=1"
    assert numbers(client, "/invoices?overdue=1") == ["A-2", "A-2", "N-10", "N-9"]
    for order in ("asc", "desc"):
        assert numbers(client, f"/invoices?sort=tags&order={order}")[:2] == ["A-3", "A-1"]
    assert client.get("/invoices.csv?q=tag:paid").text.count(",paid\r\n") == 2

    answer = post(client, "/tags", form | {"change": "remove"}, headers={"Referer": f"{books.url}//elsewhere"})
    assert answer.headers["Location"] == f"/attachments/{form['id'][0]}"
    assert books.postroom.attachments("tag:paid") == []
    trail = books.postroom.library.audit_trail(OPERATOR, since=None, by="token:clerk", action=None, limit=9)
    assert sorted(row.action for row in trail if "tag" in row.action) == ["tag", "untag"]


def test_refused_tagging_changes_nothing(books, bookkeeper):
    form = {"id": books.files["N-9.pdf"].id, "tag": "paid"}
    reader = books.visitor(books.token())
    for path in ("/invoices", books.path("N-9.pdf")):
        assert document(reader.get(path)).xpath("//form[@action='/tags']") == []
    document(post(reader, "/tags", form), 403)
    document(bookkeeper.post("/tags", data=form), 403)
    document(post(books.visitor(books.token("theirs", scope=Scope.ADMIN)), "/tags", form), 404)
    document(post(bookkeeper, "/tags", form | {"tag": "two words"}), 400)
    assert "No invoice was selected" in post(bookkeeper, "/tags", {"tag": "paid"}).text
    assert books.postroom.attachments("tag:paid") == []


def test_a_line_is_marked_where_it_stands_alone():
    text = "Net Total 100.00\n  Total 100.00 \nThank you"
    assert Citation("Total 100.00").find(text).start == text.rindex("Total")
