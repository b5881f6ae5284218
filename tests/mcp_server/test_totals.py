"""What an answer says about the whole result and about each file's date and mail."""

from datetime import UTC, datetime

import pytest

from pipeline.store.catalog.schema import message
from postroom.demo.documents import mail


@pytest.mark.slow
def test_an_answer_counts_all_hits_and_copies_once(postroom, agent):
    postroom.add(mail(*((f"{number}.txt", f"fee {number % 3}".encode()) for number in range(4))))
    for query in ("fee", "type:txt"):
        assert agent.text("search_attachments", query=query, limit=2).startswith("2 hits, and more follow (3 in all).")
        assert agent.text("search_attachments", query=query).startswith("3 hits, and no more.")
    assert "Shown: 2 of 3 hits." in postroom.run("search", "fee", "--limit", "2").stderr


def test_a_hit_shows_the_date_that_after_compares(postroom, agent, add):
    add("a.txt", b"fee", date=datetime(2026, 3, 10, tzinfo=UTC))
    with postroom.program.catalog.write() as db:  # as if a provider had received it days after its Date header
        db.execute(message.update().values(date=datetime(2026, 3, 1, tzinfo=UTC)))
    query = "fee after:2026-03-10 before:2026-03-11"
    for answer in agent.text("search_attachments", query=query), postroom.run("search", query).stdout:
        assert "2026-03-10" in answer and "2026-03-01" not in answer


def test_list_shows_sender_and_subject_as_plain_text(postroom, add):
    add("a.txt", b"fee", sender="Ann Lee <ann@law.example>", subject="[red]Terms\x1b[2J \u202efor May")
    assert postroom.run("list").stdout.splitlines()[-1] == "  Ann Lee <ann@law.example> | [red]Terms [2J for May"
