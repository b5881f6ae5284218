"""SQLite and PostgreSQL give the same answers."""

from itertools import islice, product
from random import Random

import pytest

from pipeline.errors import NotFound, PostroomError
from pipeline.jobs.ingestion.file_import import FileImport
from pipeline.model import OPERATOR, Caller
from postroom.demo.documents import mail, pdf
from tests.support.driver import Postroom
from tests.support.generated_mail import MAILBOXES, random_queries, write_random_mail


def answer(library, caller, query, id):
    try:
        first = library.search(caller, query, 4)
        second = first.next_cursor and library.search(caller, query, 20, first.next_cursor)
        listed = list(library.attachments(caller, query))
    except PostroomError as error:
        return str(error)
    try:
        return first, second, listed, list(library.find(caller, id, query))
    except PostroomError as error:
        return first, second, listed, str(error)


def test_the_same_mail_gives_the_same_records_ranking_and_passages(tmp_path, postgresql):
    rng = Random(1)
    paths = write_random_mail(rng, tmp_path)
    with Postroom(tmp_path / "a") as embedded, Postroom(tmp_path / "b", **postgresql.new_database()) as served:
        with served.program.catalog.write() as db:  # uses keys that do not fit in 32 bits
            for table in "blob", "attachment":
                db.exec_driver_sql(f"ALTER SEQUENCE {table}_key_seq RESTART WITH {2**33}")
        for home, name in product((embedded, served), MAILBOXES):
            FileImport(home.worker, name).run(paths[name])
        found = embedded.attachments()
        assert served.attachments() == found
        ready = [each for each in found if each.status == "ready"]
        texts = [embedded.text(each) for each in ready]
        assert [served.text(each) for each in ready] == texts
        for each in found[::5]:
            assert served.library.emails(OPERATOR, each.id, True) == embedded.library.emails(OPERATOR, each.id, True)

        answered = 0
        for query in random_queries(rng, found, texts):
            caller = rng.choice((OPERATOR, OPERATOR, Caller("two", frozenset(MAILBOXES[:2]))))
            id = rng.choice(ready).id
            expected = answer(embedded.library, caller, query, id)
            assert answer(served.library, caller, query, id) == expected, query
            answered += not isinstance(expected, str) and bool(expected[0].hits)
        assert answered > 150


def names(postroom, query):
    return [each.filename for each in postroom.attachments(query)]


def one_page(postroom, name, words):
    [found] = postroom.add(mail((name, pdf("\n".join(" ".join(words[at : at + 5]) for at in range(0, len(words), 5))))))
    assert (found.pages, found.truncated) == (1, False)


@pytest.mark.both_databases
def test_a_phrase_is_found_after_word_20000_of_a_page(postroom):
    one_page(postroom, "long.pdf", ["late", "x", "fee", "x"] * 5_100 + ["late", "fee", "waived"])
    assert names(postroom, '"late fee waived"') == names(postroom, '"fee waiv"*') == ["long.pdf"]
    assert names(postroom, '"fee late"') == names(postroom, '"waived fee"') == []


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_page_with_100000_distinct_words_is_searched_like_any_other(postroom):
    words = ["".join(each) + "qz" for each in islice(product("bcdfghk", repeat=8), 100_000)]
    one_page(postroom, "huge.pdf", [*words, "late", "fee"])
    one_page(postroom, "small.pdf", ["fee", "zebra"])
    for query in words[0], words[-1], f'"{words[70_000]} {words[70_001]}"', '"late fee"', "lat*", "fee -zebra":
        assert names(postroom, query) == ["huge.pdf"], query
    for query in "zebra", "zeb*", '"fee zebra"', "-late":
        assert names(postroom, query) == ["small.pdf"], query
    assert names(postroom, '"fee late"') == names(postroom, "qz") == []


@pytest.mark.both_databases
@pytest.mark.parametrize("odd", ["\0", "\ud800"], ids=["nul", "surrogate"])
def test_what_no_database_can_hold_is_no_id_and_no_word(postroom, odd):
    [found] = postroom.add(mail(("a.txt", b"late fee")))
    for call in postroom.library.attachment, postroom.library.emails, postroom.library.link:
        with pytest.raises(NotFound):
            call(OPERATOR, found.id + odd)
    assert names(postroom, f"late{odd}fee mailbox:imported{odd}") == ["a.txt"]


@pytest.mark.both_databases
def test_mail_with_nul_in_every_field_is_kept(postroom):
    plain = mail(("aXX.txt", b"late fee " * 50 + b"\0 waived"), subject="XX", note="XX", sender="XX <aXX@b.example>")
    for spelling in b"\0", b"=?utf-8?q?a=00b?=":
        headers = b"References: <rXX@b.example>\r\nCc: XX <cXX@b.example>\r\n"
        [found] = postroom.add((headers + plain).replace(b"XX", spelling))
        assert postroom.content(found).endswith(b"\0 waived")
        assert found.status not in ("pending", "failed")
