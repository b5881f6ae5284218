"""The console stays responsive under load. These tests count calls and block requests, and measure no time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from pipeline.library import Library
from pipeline.store.catalog.schema import mailbox
from pipeline.store.objects.folder import FolderBucket
from postroom.demo.documents import mail, pdf
from tests.postroom.web.console.site import document
from tests.support.driver import until

THREADS = 40  # in the pool that routes share
REQUESTS = THREADS + 10


def test_a_long_file_costs_no_more_than_a_short_one(empty):
    for name, count in (("brief.pdf", 3), ("tome.pdf", 3_000)):
        empty.add(mail((name, pdf(*(f"Clause {number} binds." for number in range(count)))), subject=name))
    assert empty.files["tome.pdf"].pages == 3_000
    visitor = empty.visitor()
    assert empty.postroom.attachments("binds")  # brings the index up to date, which the first page would do otherwise

    def measure_page(path):
        queries = []

        def note(*_):
            queries.append(1)

        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        try:
            answer = visitor.get(path)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note)
        page = document(answer)
        return len(queries), len(page.find_class("page")), len(page.find_class("sheet")), len(answer.content)

    *short, size = measure_page(empty.path("brief.pdf"))
    assert short[0] > 0 and short[1:] == [3, 3]
    for path in (empty.path("tome.pdf"), f"{empty.path('tome.pdf')}/pages/2998"):
        assert measure_page(path) == (*short, pytest.approx(size, abs=400))


@pytest.fixture
def hook(site):
    """Sends a genuine notification from Graph."""
    program = site.postroom.program
    with program.catalog.write() as db:
        db.execute(mailbox.update().where(mailbox.c.name == "ours").values(subscription_id="one"))
    body = {"value": [{"subscriptionId": "one", "clientState": program.vault.sign("notifications", "ours")}]}
    return lambda: site.stranger().post("/hooks/graph", json=body, timeout=20).status_code


def watch(monkeypatch, owner, name, released=None):
    """Records each call of a method, and blocks the call until `released` is set."""
    real, calls = getattr(owner, name), []

    def watched(*args):
        calls.append(args)
        assert released is None or released.wait(100)
        return real(*args)

    monkeypatch.setattr(owner, name, watched)
    return calls


def test_pictures_that_are_held_up_hold_up_nothing_else(site, operator, hook, monkeypatch):
    released = threading.Event()
    arrived, drawing = watch(monkeypatch, Library, "attachment"), watch(monkeypatch, FolderBucket, "as_file", released)
    with ThreadPoolExecutor(REQUESTS) as pool:
        try:
            path = f"{site.path('lease.pdf')}/pages/1/image?small=1"
            pictures = [pool.submit(operator.get, path) for _ in range(REQUESTS)]
            until(lambda: drawing and len(arrived) >= REQUESTS + len(drawing))
            assert hook() == 202
            assert operator.get("/?q=deposit", timeout=20).status_code == 200
            assert not any(each.done() for each in pictures)
        finally:
            released.set()
    assert {each.result().status_code for each in pictures} == {200}


def test_a_hook_answers_while_searches_have_every_thread(site, operator, hook, monkeypatch):
    released = threading.Event()
    searching = watch(monkeypatch, Library, "search", released)
    with ThreadPoolExecutor(REQUESTS) as pool:
        try:
            for _ in range(REQUESTS):
                pool.submit(operator.get, "/?q=absent")
            until(lambda: len(searching) == THREADS)
            assert hook() == 202
        finally:
            released.set()
