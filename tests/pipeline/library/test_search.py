from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import InvalidArgument
from pipeline.model import OPERATOR, Caller
from pipeline.search.query.parser import tokenize
from pipeline.search.query.question import question_tokens
from postroom.demo.documents import mail, pdf

pytestmark = pytest.mark.both_databases


def day(number):
    return datetime(2026, 3, number, 12, tzinfo=UTC)


def add(postroom, name, *pages, mailbox="ap", **envelope):
    postroom.add(mail((name, pdf(*pages)), **envelope), mailbox=mailbox)


def search(postroom, query, caller=OPERATOR, **options):
    return postroom.library.search(caller, query, **options)


def names(results):
    return [hit.attachment.filename for hit in results.hits]


def listed(postroom, query):
    return [each.filename for each in postroom.library.attachments(OPERATOR, query)]


@pytest.fixture
def office(postroom):
    letter = ("Engagement of Nelson Ltd", "Scope\nA&E fee    fixed    $48,500.00\nPayable in 30 days")
    add(postroom, "letter.pdf", *letter, sender="Ann Lee <ann@law.example>", subject="Signed terms", date=day(1))
    spoof = '"ann@law.example" <eve@outlaw.example>'
    add(postroom, "draft.pdf", "Draft for Nelson\nThe fee is open", sender=spoof, to="Bo <bo@x.example>", date=day(2))
    postroom.add(mail(("notes.txt", "請求書を送付します INV-2024-0042".encode()), date=day(3)), mailbox="HR")
    return postroom


def test_list_matches_strictly_and_newest_first(office):
    expected = {
        "": "notes draft letter",
        "nelson fees": "draft letter",
        "nelson zebra": "",
        "signed 48500": "letter",
        "nelson -draft": "letter",
        '"nelson fee"': "",
        "“a&e fee”": "letter",
        '"pdf signed"': "",
        "engagem*": "letter",
        "fee draft OR 0042": "draft",
        "(from:eve OR subject:signed) fee": "draft letter",
        "書": "notes",
        "from:ann@law.example": "letter",
        "from:law.example": "letter",
        "-from:@law.example": "notes draft",
        'From:"ann lee"': "letter",
        "from:%@law.example": "",
        "to:bo@x.example": "draft",
        "to:bo": "draft",
        "subject: terms": "letter",
        "subject:nelson": "",
        "filename:*.pdf": "draft letter",
        "filename:lett*": "letter",
        "type:PDF": "draft letter",
        "type:text/plain": "notes",
        "type:spreadsheet": "",
        "after:2026/03/02 before:2026-03-03": "draft",
        "smaller:100": "notes",
        "larger:1.5M": "",
        "mailbox:hr": "notes",
        "status:ready auth:unknown direction:in fee": "draft letter",
    }
    found = {query: " ".join(name[:-4] for name in listed(office, query)) for query in expected}
    assert found == expected
    newest = next(iter(office.library.attachments(OPERATOR)))
    assert listed(office, f"thread:{newest.message.thread_id}") == ["notes.txt"]


def test_a_question_gets_the_page_and_the_whole_row(office):
    results = search(office, "What is the A&E fee in the Nelson engagement letter?")
    best = results.hits[0]
    assert (best.attachment.filename, best.missing, best.passages[0].page) == ("letter.pdf", (), 2)
    assert ["A&E", "fee", "fixed", "$48,500.00"] in [line.split() for line in best.passages[0].text.splitlines()]


def test_files_with_most_words_follow_and_say_what_they_lack(office):
    results = search(office, "nelson fee payable zebra")
    assert names(results) == ["letter.pdf", "draft.pdf"]
    assert [hit.missing for hit in results.hits] == [("zebra",), ("payable", "zebra")]
    assert "zebra" in results.notes[0]


def test_phrases_operators_and_exclusions_never_relax(office):
    assert names(search(office, 'nelson fee payable "is open"')) == ["draft.pdf"]
    assert names(search(office, "nelson fee payable after:2026-03-02")) == ["draft.pdf"]
    assert names(search(office, "nelson fee payable -scope")) == ["draft.pdf"]


def test_a_hit_on_the_envelope_or_by_operators_shows_the_opening(office):
    for query in ("signed", "from:law.example"):
        [hit] = search(office, query).hits
        assert [(each.page, each.text) for each in hit.passages] == [(1, "Engagement of Nelson Ltd")]


def test_an_unknown_operator_is_text_and_the_answer_says_so(office):
    results = search(office, "scope:a&e")
    assert names(results) == ["letter.pdf"]
    assert "scope:" in results.notes[0]


def test_words_on_one_page_beat_scattered_words_unless_sorted_by_date(postroom):
    add(postroom, "together.pdf", "Cover", "The late fee is 2%", date=day(1))
    add(postroom, "scattered.pdf", "We were late", "No fee", date=day(2))
    assert names(search(postroom, "late fee")) == ["together.pdf", "scattered.pdf"]
    assert names(search(postroom, "late fee sort:date")) == ["scattered.pdf", "together.pdf"]


def test_copies_fold_into_the_newest_in_search_but_not_in_list(postroom):
    add(postroom, "first.pdf", "Invoice 7731", date=day(1))
    add(postroom, "again.pdf", "Invoice 7731", date=day(2))
    assert names(search(postroom, "7731")) == names(search(postroom, "type:pdf")) == ["again.pdf"]
    assert listed(postroom, "7731") == ["again.pdf", "first.pdf"]


def test_a_page_without_line_breaks_gives_a_short_passage(postroom):
    postroom.add(mail(("flow.txt", b"lorem ipsum " * 100 + b"the deposit is 900 " + b"dolor sit " * 100)))
    passage = search(postroom, "deposit").hits[0].passages[0]
    assert "deposit is 900" in passage.text
    assert len(passage.text) < 450


@pytest.mark.slow
def test_cursors_give_each_hit_once_in_the_same_order(postroom):
    postroom.add(mail(*((f"{n}.txt", f"{'fee ' * (n % 5 + 1)} item {n}".encode()) for n in range(25))))
    for query in ("fee", "type:txt"):
        results = search(postroom, query, limit=7)
        with pytest.raises(InvalidArgument, match="cursor"):
            search(postroom, "item", cursor=results.next_cursor)
        paged = names(results)
        while results.next_cursor:
            results = search(postroom, query, limit=7, cursor=results.next_cursor)
            paged += names(results)
        assert paged == names(search(postroom, query, limit=100))
        assert len(set(paged)) == 25


def test_another_mailbox_changes_nothing_in_an_answer(postroom):
    add(postroom, "a.pdf", "alpha", date=day(1))
    add(postroom, "b.pdf", "beta", date=day(2))
    clerk = Caller("clerk", frozenset({"ap"}))
    queries = ("alpha beta", "alpha secret", "secret", "type:pdf", "mailbox:hr", "-alpha OR secret")
    before = [search(postroom, query, clerk) for query in queries]
    add(postroom, "copy.pdf", "alpha", mailbox="hr", date=day(3))
    for number in range(3):
        add(postroom, "other.pdf", f"beta secret {number}", mailbox="hr")
    assert [search(postroom, query, clerk) for query in queries] == before


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("???", "no word"),
        ("after:03/02/2026", "year first"),
        ("before:2026-02-30", "not a date"),
        ("larger:big", "not a size"),
        ("status:done", "ready"),
        ("fee from:", "needs a value"),
        ("-(a b)", "Parentheses"),
        ("a " * 65, "at most 64"),
        ("a" * 2001, "at most 2000"),
    ],
)
def test_a_query_that_cannot_mean_anything_says_why(postroom, query, problem):
    with pytest.raises(InvalidArgument, match=problem):
        listed(postroom, query)


PIECES = [
    *" \"-*():'\\%&.\0\ud800書",
    " OR ",
    " NEAR ",
    "fee",
    "1,5",
    "from:",
    "type:",
    "mailbox:",
    "larger:",
    "subject:",
    "after:2026-03-02 ",
    "before:0001-01-01 ",
    "sort:date ",
    "thread:",
    "status:",
    "[-",
]


@settings(max_examples=150)
@given(query=st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
@pytest.mark.slow
def test_any_text_is_a_query_or_a_clear_error_and_search_finds_what_list_does(office, query):
    strict = found = None
    with suppress(InvalidArgument):
        strict = listed(office, query)
    with suppress(InvalidArgument):
        found = names(search(office, query))
    # Search reads some syntax as the punctuation of a question.
    if strict is not None and question_tokens(query) == tokenize(query):
        assert set(strict) <= set(found)


def test_the_longest_queries_run(office):
    words = [f"w{number}" for number in range(63)]
    for query in (" OR ".join([*words, "scope"]), " ".join([*(f"-{word}" for word in words), "scope"])):
        assert listed(office, query) == names(search(office, query)) == ["letter.pdf"]


def test_a_phrase_that_runs_over_a_line_end_is_in_its_passage(postroom):
    add(postroom, "lease.pdf", "Filler\n" * 12 + "subject to a late\nfee of 2%")
    assert "late\nfee of 2%" in search(postroom, '"late fee"').hits[0].passages[0].text
