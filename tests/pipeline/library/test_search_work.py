"""Counts the database's work for the parts of an answer that are added to the ranked hits."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from pipeline.errors import Unavailable
from pipeline.jobs.ingestion.file_import import FileImport
from pipeline.model import OPERATOR
from postroom.demo.documents import mail


def day(number):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=number)


def add_thread(postroom, name, length, referenced):
    """`referenced(n)` gives the numbers of the messages that message n refers to. Returns the first one's file."""
    paths = []
    for number in range(length):
        references = " ".join(f"<{each}@{name}>" for each in referenced(number))
        headers = {"Message-ID": f"<{number}@{name}>"} | ({"References": references} if references else {})
        file = (f"{name} v{number}.txt", f"{name} {number}".encode())
        paths.append(postroom.write("a.eml", mail(file, headers=headers, date=day(number))))
    FileImport(postroom.worker, "ap").run(paths)
    return postroom.attachments(name)[-1]


@contextmanager
def counting(postroom):
    """Counts statements, and the steps of SQLite's virtual machine in tens."""
    postroom.program.index.catch_up(60)
    work, connections = {"statements": 0, "steps": 0}, set()

    def step():
        work["steps"] += 1

    def statement(_, cursor, *__):
        work["statements"] += 1
        cursor.connection.set_progress_handler(step, 10)
        connections.add(cursor.connection)

    sa.event.listen(postroom.program.catalog.engine, "before_cursor_execute", statement)
    yield work
    sa.event.remove(postroom.program.catalog.engine, "before_cursor_execute", statement)
    for connection in connections:
        connection.set_progress_handler(None, 0)


@pytest.mark.slow
def test_work_grows_with_a_threads_messages_and_not_with_their_references(postroom):
    """Both threads have 30 messages. One has 29 references in all, and the other 435."""
    work = {}
    for name, referenced in {"short": lambda n: range(min(n, 1)), "full": range}.items():
        first = add_thread(postroom, name, 30, referenced)
        with counting(postroom) as work[name]:
            assert len(postroom.library.emails(OPERATOR, first.id, thread=True)) == 30
            assert len(postroom.attachments(f"thread:{first.message.thread_id}")) == 30
            assert postroom.library.search(OPERATOR, name).hits[-1].later[0].file.filename == f"{name} v29.txt"
    assert work["full"]["steps"] < 1.1 * work["short"]["steps"]


def test_a_thread_is_walked_once_for_all_hits(postroom):
    add_thread(postroom, "chain", 30, lambda n: range(max(n - 1, 0), n))  # nearly every message has its own thread id
    work = {}
    for limit in (3, 30):
        with counting(postroom) as work[limit]:
            hits = postroom.library.search(OPERATOR, "chain", limit).hits
        assert {later.file.filename for hit in hits for later in hit.later} == {"chain v29.txt"}
    assert work[30]["statements"] <= work[3]["statements"]
    assert work[30]["steps"] < 3 * work[3]["steps"]


def test_a_search_with_words_reads_no_rows_of_other_files(postroom):
    postroom.add(mail(("lease.txt", b"rent"), date=day(0)))
    work = []
    for others in (1, 60):
        postroom.add(mail(*((f"{number}.txt", b"other") for number in range(others)), date=day(others)))
        with counting(postroom) as counted:
            assert postroom.library.search(OPERATOR, "rent other1x after:2020-01-01", 1).hits[0].missing
        work.append(counted["steps"])
    assert work[1] < work[0] + 10


def test_later_files_need_no_index_in_a_search_without_words(postroom, monkeypatch):
    (old,) = postroom.add(mail(("Büro Nelson.txt", b"old"), date=day(0)))
    (new,) = postroom.add(mail(("BÜRO Nelson v2.txt", b"new"), date=day(1)))

    def unavailable(*_):
        raise Unavailable("The search index is unavailable.")

    monkeypatch.setattr(postroom.program.index.engine, "top", unavailable)
    (hit,) = postroom.library.search(OPERATOR, "before:2026-03-02").hits
    assert [later.file.id for later in hit.later] == [new.id]
    assert postroom.library.related_files(OPERATOR, old.id).versions == ()
