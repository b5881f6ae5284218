"""Which files are versions of one document, and in which order."""

from datetime import UTC, datetime, timedelta

import pytest

from pipeline.library.compare.passages import PageText
from pipeline.model import OPERATOR
from postroom.demo.documents import mail

TERMS = (
    "The tenant pays a deposit of {} before moving in, keeps the rooms in good repair, and may give notice in writing."
)
MAP = "Visitors park on the second level of the garage. The entrance is in Mill Lane, and the gate opens with a ticket."
INVOICE = """Acme Supplies Ltd
INVOICE
Invoice number: {}
Invoice date: {}
Cleaning of the offices at Mill Lane, as agreed in the service contract
Subtotal 1,000.00
VAT 20% 200.00
Total due EUR 1,200.00
{}"""
PAYSLIP = "Acme Ltd\nPayslip for {} 2026\nEmployee Dana Reyes\nBasic pay 3,000.00\nTax 600.00\nNet pay 2,400.00"
SLOW = pytest.mark.slow
STRANGER = "Eve <eve@elsewhere.example>"


@pytest.fixture
def send(postroom):
    """Sends `(name, text)` files on a day, in one thread unless `thread` is false. Returns their ids."""

    def send(day, *files, thread=True, **envelope):
        date = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day)
        headers = {"References": "<first@example.com>"} if thread else {}
        raw = mail(*((name, text.encode()) for name, text in files), date=date, headers=headers, **envelope)
        ids = {each.filename: each.id for each in postroom.add(raw)}
        return [ids[name] for name, _ in files]

    return send


def versions(postroom, id):
    postroom.program.index.catch_up(60)
    return {
        each.file.id: ("later" if each.later else "earlier") if each.order_sure else "unsure"
        for each in postroom.library.related_files(OPERATOR, id).versions
    }


def announced(postroom, query):
    """Maps each hit that has later files to their ids."""
    hits = postroom.library.search(OPERATOR, query, 50).hits
    return {hit.attachment.id: [each.file.id for each in hit.later] for hit in hits if hit.later}


ORDERED_NAMES = [
    ("contract-v1", "contract-v2"),
    ("lease v2", "lease v10"),
    ("Nelson MSA v1.9", "Nelson MSA v1.10"),
    ("offer draft", "offer FINAL"),
    ("terms_final", "terms_signed"),
    ("plan rev A", "plan rev B"),
    ("Wharf 2025-12-30", "Wharf 2026-01-04"),
    ("deed 28.02.2026", "deed 1 March 2026"),
]


@pytest.mark.parametrize(
    "arrival",
    ["together", "reversed", *(pytest.param(each, marks=SLOW) for each in ("together, reversed", "in order"))],
)
def test_marks_in_the_names_give_the_order_however_the_files_arrive(postroom, send, arrival):
    old, new = (
        [(f"{names[side]}.txt", TERMS.format(f"{number}{side}00")) for number, names in enumerate(ORDERED_NAMES)]
        for side in (0, 1)
    )
    first, second = (new, old) if "reversed" in arrival else (old, new)
    if "together" in arrival:
        ids = send(0, *first, *second)
    else:
        ids = send(0, *first, thread=False) + send(1, *second, thread=False)
    id_of = dict(zip(first + second, ids, strict=True))
    pairs = [(id_of[was], id_of[now]) for was, now in zip(old, new, strict=True)]
    assert announced(postroom, "deposit") == {was: [now] for was, now in pairs}
    for was, now in pairs:
        assert (versions(postroom, was), versions(postroom, now)) == ({now: "later"}, {was: "earlier"})


@pytest.mark.both_databases
@pytest.mark.parametrize("names", [("contract-v1.txt", "contract-v2.txt"), ("lease.txt", "lease.txt")])
def test_a_version_that_is_forwarded_again_stays_the_earlier_one(postroom, send, names):
    old, new = (names[0], TERMS.format(500)), (names[1], TERMS.format(900))
    [first], [second], [again] = send(0, old), send(1, new), send(2, old, subject="Fwd: Documents")
    assert (versions(postroom, again), versions(postroom, second)) == ({second: "later"}, {first: "earlier"})
    assert list(announced(postroom, "deposit").values()) == [[second]]
    assert postroom.library.compare(OPERATOR, again, second).order == "as_given"
    assert "shown backwards" in postroom.library.compare(OPERATOR, second, again).order_note


def test_a_common_name_with_version_marks_is_found_across_senders_if_the_text_is_alike(postroom, send):
    [old] = send(0, ("contract-v1.txt", TERMS.format(500)), thread=False)
    [new] = send(1, ("contract-v2.txt", TERMS.format(900)), thread=False, sender=STRANGER)
    send(2, ("contract-v3.txt", MAP), thread=False)
    assert (versions(postroom, old), versions(postroom, new)) == ({new: "later"}, {old: "earlier"})
    assert announced(postroom, "deposit") == {old: [new]}


@SLOW
@pytest.mark.parametrize(
    ("first", "second", "day", "subject"),
    [
        ("lease.txt", "lease (1).txt", 0, "Lease"),
        ("lease final.txt", "lease.txt", 1, "Lease"),
        ("lease.txt", "lease.txt", 1, "Fwd: Lease"),
        ("lease v1 final.txt", "lease v2 draft.txt", 1, "Lease"),
        ("lease 03-04-2026.txt", "lease 04-03-2026.txt", 0, "Lease"),
    ],
)
def test_an_order_that_nothing_settles_is_not_sure(postroom, send, first, second, day, subject):
    [one], [other] = send(0, (first, TERMS.format(500))), send(day, (second, TERMS.format(900)), subject=subject)
    assert (versions(postroom, one), versions(postroom, other)) == ({other: "unsure"}, {one: "unsure"})
    hits = postroom.library.search(OPERATOR, "deposit").hits
    assert [later["order_sure"] for hit in hits for later in hit.record()["later"]] == [False] * day
    assert postroom.library.compare(OPERATOR, one, other).record()["order"] == "unsure"


def test_a_renamed_revision_is_announced_and_unrelated_files_of_the_thread_are_not(postroom, send):
    [old] = send(0, ("contract.txt", TERMS.format(500)))
    send(1, *((f"parking map {name}.txt", f"{MAP} {name}") for name in "abc"))
    assert (versions(postroom, old), announced(postroom, "deposit")) == ({}, {})
    [new] = send(2, ("Mill Lane as agreed.txt", TERMS.format(900)))
    send(3, *((f"directions {name}.txt", f"{MAP} {name * 9}") for name in "abc"))
    assert (versions(postroom, old), announced(postroom, "deposit")) == ({new: "later"}, {old: [new]})


@SLOW
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            ("Acme.txt", INVOICE.format(7731, "1 March 2026", "")),
            ("Acme.txt", INVOICE.format(7790, "1 April 2026", "")),
        ),
        (("a.txt", INVOICE.format(7731, "1 March 2026", "")), ("b.txt", INVOICE.format(7790, "1 April 2026", ""))),
        (("Reyes.txt", PAYSLIP.format("March")), ("Reyes.txt", PAYSLIP.format("April"))),
        (("Reyes 2026-03-31.txt", PAYSLIP.format("March")), ("Reyes 2026-04-30.txt", PAYSLIP.format("April"))),
        (("unit 4 lease.txt", TERMS.format(500)), ("unit 5 lease.txt", TERMS.format(900))),
        (("scan.txt", TERMS.format(500)), ("scan.txt", MAP)),
    ],
)
def test_the_next_document_of_a_series_is_no_version(postroom, send, first, second):
    [one], [other] = send(0, first), send(31, second)
    assert (versions(postroom, one), versions(postroom, other), announced(postroom, "")) == ({}, {}, {})


def test_a_corrected_invoice_is_a_version(postroom, send):
    [old] = send(0, ("invoice.txt", INVOICE.format(7731, "1 March 2026", "")))
    [new] = send(3, ("Acme again.txt", INVOICE.format(7731, "4 March 2026", "Thank you")))
    assert announced(postroom, "cleaning") == {old: [new]}


@SLOW
@pytest.mark.parametrize(
    ("old", "new", "quoted"),
    [
        ("Pay 30 now and 30 later", "Pay 30 now and 60 later", ("30", " now and 30 later")),
        ("The con-\nstruction ends", "The work ends", ("con-\nstruction", "The con-\nstruction ends")),
        ("A ﬁne of 5", "A fee of 5", ("ﬁne", "A ﬁne of 5")),
        ("Fee [-4-][+5+] net each", "Fee 6 gross each", ("5+] net", "Fee [-4-][+5+] net each")),
        ("Rent is due", "Rent is not due", ("is", "Rent is due")),
        ("is due", "Rent is due", ("is", "is due")),
        ("应在三十日内", "应在六十日内", ("三", "应在三十日内")),
    ],
)
def test_a_change_is_quoted_as_its_page_has_it(postroom, send, old, new, quoted):
    ids = send(0, ("a.txt", old), ("b.txt", new))
    (change,) = postroom.library.compare(OPERATOR, *ids).changes
    assert PageText(old).quote(change.old) == quoted
