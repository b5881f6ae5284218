"""The operators on invoices give the same files in list, search, the feed, rules and erase."""

import pytest

from pipeline.actions.erase_selection import parse_ids_or_query, select_for_erasure
from pipeline.errors import InvalidArgument
from pipeline.model import OPERATOR, Caller, Origin
from pipeline.search.matching import resolving
from pipeline.search.matching.rule_triggers import Trigger
from pipeline.search.query.parser import parse
from pipeline.search.query.question import parse_question
from postroom.demo.documents import mail
from tests.support.samples.ledger import OTHER_IBAN, invoice_mail
from tests.support.samples.xml_invoices import hybrid

EXPECTED = {
    "is:invoice": "first copy changed other blank",
    "-is:invoice": "letter",
    "IS:Invoice -is:duplicate": "first changed other blank",
    "is:duplicate": "copy",
    "is:warned": "changed",
    "has:attachment": "first copy changed other blank letter",
    "-has:attachment": "",
    "supplier:muller": "first copy changed",
    'supplier:"MÜLLER Söhne"': "first copy changed",
    "supplier:mul": "",
    "supplier:mul*": "first copy changed",
    "supplier:m%r": "",
    "supplier:a+b": "other blank",
    "total:1190.5": "first copy",
    "total:>1190.50": "changed",
    "total:>=1190.50": "first copy changed",
    "total:<1190.50": "other",
    "total:40..1190.50": "first copy other",
    "total:1191..": "changed",
    "-total:>40": "other blank letter",
    "due:2026-03-31": "other",
    "due:>2026-03-31": "first copy changed blank",
    "due:<=2026/4/1": "first copy other blank",
    "due:2026-04-01..9999-12-31": "first copy changed blank",
    "dated:2026-01-01..2026-02-28": "other",
    "due:2026-03": "other",
    "due:>2026-04": "changed",
    "due:2026-03..2026-04": "first copy other blank",
    "dated:2026": "first copy changed other blank",
    "is:warned OR heron": "changed letter",
}


@pytest.fixture
def names(postroom):
    """Maps each id to a name. The copy is read before the invoice that it repeats, and is in another mailbox."""
    messages = {
        "copy": invoice_mail("Müller & Söhne GmbH", "1", "1190.50", note="again", received="2026-03-09"),
        "first": invoice_mail("Müller & Söhne GmbH", "1", "1190.50"),
        "changed": invoice_mail(
            "Müller & Söhne GmbH", "2", "2000", due="2026-05-01", iban=OTHER_IBAN, received="2026-03-10"
        ),
        "other": invoice_mail("A+B Ltd", "1", "40.00", date="2026-02-28", due="2026-03-31"),
        "blank": invoice_mail("A+B Ltd", "2", ""),
        "letter": mail(("letter.txt", b"The heron is due: 2026-03-31"), subject="Your document"),
    }
    return {postroom.add(each, "late" if name == "copy" else "ap")[0].id: name for name, each in messages.items()}


def selection(postroom, query):
    with postroom.program.catalog.read() as db:
        return select_for_erasure(db, postroom.program.index, OPERATOR, parse_ids_or_query(query))


@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.parametrize("engine", ["tantivy", "opensearch"])
def test_every_way_to_ask_gives_the_same_files(postroom, request, monkeypatch, engine):
    if engine == "opensearch":
        postroom.env |= request.getfixturevalue("opensearch").new_index()
    monkeypatch.setattr(resolving, "MAX_VALUES", 2)
    names, library = request.getfixturevalue("names"), postroom.library
    postroom.program.index.make_current()
    since = min(each.message.received_at for each in postroom.attachments())
    for operators, expected in EXPECTED.items():
        for query in (f"document {operators}", *([operators] if engine == "tantivy" else [])):  # words use the engine
            fired = library.triggered_events(OPERATOR, Trigger(query, [Origin.IMPORT]), since)
            found = {
                "list": [each.id for each in postroom.attachments(query)],
                "search": [hit.attachment.id for hit in library.search(OPERATOR, query).hits],
                "feed": [each.attachment_id for each in library.events(OPERATOR, query).events],
                "rule": [each.attachment_id for each in fired],
            }
            chosen = selection(postroom, query)
            found["erase"] = [*chosen.chosen, *(each.id for each in chosen.unchecked)]
            for door, ids in found.items():
                assert sorted(names[id] for id in ids) == sorted(expected.split()), (door, query)


def test_a_copy_is_no_duplicate_for_a_caller_who_cannot_see_the_first(postroom, names):
    caller = Caller("late", frozenset({"late"}))
    query = "document is:invoice -is:duplicate"
    postroom.program.index.make_current()
    assert [names[each.id] for each in postroom.library.attachments(caller, query)] == ["copy"]
    assert [names[hit.attachment.id] for hit in postroom.library.search(caller, query).hits] == ["copy"]
    (event,) = postroom.library.events(caller, query).events
    assert event.record()["data"]["invoice"]["duplicate_of"] is None


@pytest.mark.slow
def test_erase_leaves_out_what_may_be_excluded(postroom, names):
    (torn,) = postroom.add(mail(("torn.pdf", b"%PDF-1.4 torn")))
    found = selection(postroom, "-total:>40")
    assert sorted(names[id] for id in found.chosen) == ["letter", "other"]
    assert sorted(names.get(each.id, "torn") for each in found.unchecked) == ["blank", "torn"]
    assert [each.id for each in selection(postroom, "-is:invoice").unchecked] == [torn.id]
    assert "1 corrupt" in " ".join(postroom.library.search(OPERATOR, "is:invoice").notes)

    with postroom.program.catalog.write() as db:  # as an earlier release left the files
        db.exec_driver_sql("DELETE FROM invoice")
        db.exec_driver_sql("UPDATE blob SET invoice = NULL, invoice_version = 0")
    assert selection(postroom, "-is:invoice").chosen == {}


@pytest.mark.slow
def test_erasing_duplicates_does_not_erase_a_hybrid_pdf_through_its_xml(postroom):
    postroom.add(mail(("bill.pdf", hybrid())))
    with pytest.raises(InvalidArgument, match="would also erase the first copy"):
        selection(postroom, "is:duplicate")
    assert selection(postroom, "is:duplicate -type:xml").chosen == {}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("is:paid", "one of invoice, duplicate, warned"),
        ("has:drive", "one of attachment"),
        ("supplier:&", "needs a name"),
        ("total:1,190", "not an amount"),
        ("total:>€5", "not an amount"),
        ("total:1e9", "not an amount"),
        ("total:..", "not an amount"),
        ("total:>1..5", "not an amount"),
        ("total:9..5", "lower end first"),
        ("due:<tomorrow", "as in due:"),
        ("due:2026-02-30", "not a date"),
        ("due:2026-13", "not a date"),
        ("due:2026-04..2026-03", "lower end first"),
    ],
)
def test_a_wrong_value_is_refused(query, message):
    for reader in (parse, parse_question):
        with pytest.raises(InvalidArgument, match=message):
            reader(query)


def test_a_label_from_a_document_is_text():
    for reader in (parse, parse_question):
        terms = [term for (term,) in reader("Supplier: Acme Total: (40) due: 2026-03-31").clauses]
        assert [hasattr(term, "patterns") for term in terms] == [True] * 6
    with pytest.raises(InvalidArgument, match="no operator"):
        parse_ids_or_query("total: 40")
