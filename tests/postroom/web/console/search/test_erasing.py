"""Erasing in the console."""

import pytest

from pipeline.model import OPERATOR, Scope
from postroom.demo.documents import mail
from tests.postroom.web.console.counts import check_counts
from tests.postroom.web.console.site import days_ago, document, post, texts
from tests.support.samples.mime_parts import zipped


def names(site):
    return sorted(each.filename for each in site.postroom.program.library.attachments(OPERATOR))


def preview(visitor, query):
    """Returns the preview page, and the fields of its form."""
    answer = visitor.get("/erase", params={"q": query})
    check_counts(visitor, answer)
    page = document(answer)
    [form] = [each for each in page.forms if each.action == "/erase"]
    return page, dict(form.fields)


@pytest.mark.slow
@pytest.mark.both_databases
def test_only_the_previewed_files_are_erased(empty):
    archive = zipped({"inner.zip": zipped({"slip.txt": "Salary"}), "other.txt": "Dana"})
    empty.add(mail(("outer.zip", archive), ("a.txt", b"Dana Weiss"), date=days_ago(2)))
    visitor = empty.visitor(empty.token(scope=Scope.ADMIN, name="boss"))
    page, fields = preview(visitor, "filename:inner OR weiss")
    shown = [sorted(texts(page, f"//section[@id='{id}']//li//a")) for id in ("matches", "contents", "containers")]
    assert shown == [["a.txt", "inner.zip"], ["slip.txt"], ["outer.zip"]]
    assert len(names(empty)) == 5

    empty.add(mail(("late.txt", b"Dana Weiss"), date=days_ago(1)))
    done = document(visitor.post("/erase", data=fields, follow_redirects=True))
    assert "Files erased: 3. Containers that lost their bytes and text: 1." in done.text_content()
    assert names(empty) == ["late.txt", "other.txt", "outer.zip"]
    trail = empty.postroom.program.library.audit_trail(OPERATOR, since=None, by=None, action="erase", limit=9)
    assert sorted((row.caller, row.detail["outcome"]) for row in trail) == [
        ("token:boss", "done"),
        ("token:boss", "dry_run"),
    ]
    assert visitor.post("/erase", data=fields).status_code == 303
    assert names(empty) == ["late.txt", "other.txt", "outer.zip"]


def test_nothing_is_erased_without_a_preview_that_showed_it(empty):
    empty.add(mail(("a.zip", zipped({"a.txt": "Dana Weiss"})), ("b.txt", b"Dana")))
    visitor, archive = empty.visitor(), empty.files["a.zip"].id
    assert texts(preview(visitor, "dana weiss")[0], "//section[@id='matches']//li//a") == ["a.txt"]
    assert texts(document(visitor.get("/erase?q=wiess")), "//h1") == ["Nothing to erase"]
    for query in ("", " ", "sort:date", "form:dana"):
        assert visitor.get("/erase", params={"q": query}).status_code == 400
    assert post(visitor, "/erase").status_code == 400
    assert post(visitor, "/erase", {"chosen": "dana"}).status_code == 409
    assert post(visitor, "/erase", {"chosen": archive, "previewed": archive}).status_code == 409
    assert names(empty) == ["a.txt", "a.zip", "b.txt"]


def test_only_an_admin_of_all_mailboxes_may_erase(empty):
    empty.add(mail(("a.txt", b"Dana")))
    operator = empty.visitor()
    fields = preview(operator, "dana")[1]
    assert operator.post("/erase", data=fields | {"csrf": ""}).status_code == 403
    del fields["csrf"]
    for token in (empty.token(), empty.token("ours", scope=Scope.ADMIN)):
        visitor = empty.visitor(token)
        assert visitor.get("/erase?q=dana").status_code == post(visitor, "/erase", fields).status_code == 403
        for path in ("/?q=dana", empty.path("a.txt")):
            assert "/erase" not in visitor.get(path).text
    assert names(empty) == ["a.txt"]
