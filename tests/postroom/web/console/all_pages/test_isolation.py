"""A token for one mailbox reveals nothing about another mailbox."""

import re

import pytest

from pipeline.library.monitoring import activity
from pipeline.model import Scope, now
from pipeline.store.catalog.tables.job_table import Kind
from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.site import days_ago, document, texts
from tests.support.samples.bad_pdfs import locked_pdf

LEASE = pdf("The deposit is $48,500.")


@pytest.mark.both_databases
def test_another_mailbox_changes_no_byte_of_any_view(empty, monkeypatch):
    site, moment = empty, now()
    monkeypatch.setattr(activity, "now", lambda: moment)  # otherwise the chart could advance by an hour
    site.add(mail(("lease.pdf", LEASE), date=days_ago(2), headers={"Message-ID": "<first@example.com>"}))
    ours, operator = site.files["lease.pdf"], site.visitor()
    limited = [site.visitor(site.token("ours", scope=scope)) for scope in (Scope.READ, Scope.ADMIN)]
    queries = ["deposit", "deposit zebra", "mailbox:theirs", "status:locked", f"thread:{ours.message.thread_id}"]
    paths = ["/", *(f"/?q={each}" for each in queries), site.path("lease.pdf"), "/health", "/health?span=day"]

    def views(client):
        answers = [client.get(path) for path in paths]
        assert all(each.status_code == 200 for each in answers)
        return [re.sub("<time.*?</time>", "", each.text) for each in answers]

    *before, overseen = map(views, [*limited, operator])
    files = ("copy.pdf", LEASE), ("lease v2.pdf", pdf("The zebra deposit is $52,000.")), ("locked.pdf", locked_pdf())
    site.add(mail(*files, date=days_ago(0.5), headers={"In-Reply-To": "<first@example.com>"}), "theirs")
    site.fail_job(Kind.INGEST, "The provider refused.", "theirs")
    site.fail_job(Kind.EXTRACT, "The store refused.")
    site.add_rule("zebra", site.url)

    assert list(map(views, limited)) == before
    assert all(old != new for old, new in zip(overseen, views(operator), strict=True))
    panels = texts(document(operator.get(site.path("lease.pdf"))), "//summary")
    assert {"Possible versions 1", "Thread 2", "Copies 1"} <= set(panels)

    theirs, unknown = site.files["copy.pdf"].id, "att_" + "a" * 20
    picture = "/attachments/{}/pages/1/image?small=1"
    cached = {"If-None-Match": operator.get(picture.format(theirs)).headers["ETag"]}
    assert operator.get(picture.format(theirs), headers=cached).status_code == 304
    routes = [f"/attachments/{{}}{rest}" for rest in ("", "?page=1", "/pages/1", "/pages/9", "/download")]
    for client in limited:
        for route in (*routes, picture, f"/compare?old={ours.id}&new={{}}", f"/compare?old={{}}&new={ours.id}"):
            hidden, absent = (client.get(route.format(id), headers=cached) for id in (theirs, unknown))
            assert (hidden.status_code, hidden.text.replace(theirs, unknown)) == (404, absent.text)


@pytest.mark.both_databases
def test_rules_and_jobs_of_no_mailbox_are_only_for_an_admin_of_all(empty):
    empty.add(mail(("a.txt", b"text")))
    empty.fail_job(Kind.INGEST, "The provider refused.", "ours")
    empty.fail_job(Kind.EXTRACT, "The store refused.")
    empty.add_rule("zebra", empty.url)

    def details_shown(token):
        [said] = texts(document(empty.visitor(token).get("/health")), "//main")
        assert "postroom retry" in said
        return [each in said for each in ("The provider refused.", "The store refused.", "zebra")]

    assert details_shown(empty.token(scope=Scope.ADMIN)) == [True, True, True]
    assert details_shown(empty.token()) == details_shown(empty.token("ours", scope=Scope.ADMIN)) == [True, False, False]
