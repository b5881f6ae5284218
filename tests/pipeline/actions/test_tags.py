"""Tags through every interface, in queries and totals, and across a rebuild and an erasure."""

import io
import zipfile

import pytest

from mcp_server.server import build_server
from pipeline.errors import Forbidden, InvalidArgument, MissingScope, NotFound, Unavailable
from pipeline.model import OPERATOR, Caller, Scope
from postroom.demo.documents import mail
from tests.mcp_server.conftest import Agent
from tests.support import rest
from tests.support.driver import Postroom
from tests.support.samples.ledger import invoice_mail

ORGANIZER = Caller("clerk", frozenset({"ap"}), frozenset({Scope.READ, Scope.ORGANIZE}))


@pytest.fixture
def ids(postroom):
    """The ids of a.txt and b.txt, which share a message."""
    files = postroom.add(mail(("a.txt", b"Invoice for apples"), ("b.txt", b"Invoice for pears")), mailbox="ap")
    return [each.id for each in sorted(files, key=lambda each: each.filename)]


def tags_of(postroom, query=""):
    return {each.filename: each.record()["tags"] for each in postroom.attachments(query)}


def stored(postroom):
    return "".join(path.read_text() for path in postroom.home.glob("store/tags/*/*"))


def rebuild(postroom, check=True):
    for path in postroom.home.glob("catalog.db*"):
        path.unlink()
    return postroom.run("rebuild", check=check)


@pytest.mark.both_databases
def test_a_tag_counts_at_once_in_every_kind_of_query_and_raises_no_event(postroom, ids):
    change, events = postroom.program.tags.change, postroom.rows("SELECT id FROM event")
    assert change(ORGANIZER, ids[:1], add=["Paid", "gepru\u0308ft"]).changed == 1
    assert change(ORGANIZER, ids[:1], add=["paid"]).unchanged == 1
    assert tags_of(postroom) == {"a.txt": ["geprüft", "paid"], "b.txt": []}
    for query, names in {
        "tag:PAID tag:geprüft": {"a.txt"},
        "-tag:paid": {"b.txt"},
        "invoice -tag:paid": {"b.txt"},
        "pears OR tag:paid": {"a.txt", "b.txt"},
        "invoice tag:pai": set(),
        "invoice -tag:other": {"a.txt", "b.txt"},
    }.items():
        assert tags_of(postroom, query).keys() == names, query
        assert {hit.attachment.filename for hit in postroom.library.search(OPERATOR, query).hits} == names, query
    change(ORGANIZER, ids, remove=["paid", "geprüft"])
    assert (tags_of(postroom, "invoice tag:paid"), stored(postroom)) == ({}, "")
    assert postroom.rows("SELECT id FROM event") == events


def test_a_refused_call_or_a_dry_run_changes_nothing_and_is_audited(postroom, ids):
    change = postroom.program.tags.change
    (hidden,) = postroom.add(mail(("c.txt", b"Salaries")), mailbox="hr")
    with pytest.raises(MissingScope):
        change(Caller("reader"), ids, add=["paid"])
    for other in (hidden.id, "att_\0"):
        with pytest.raises(NotFound, match="no tag was changed"):
            change(ORGANIZER, [*ids, other], add=["paid"])
    invalid = ([], [""], ["two words"], ["-x"], ["a\0"], ["\ud800"], ["x" * 65], [f"t{n}" for n in range(51)])
    for add in invalid:
        with pytest.raises(InvalidArgument):
            change(ORGANIZER, ids, add=add)
    assert change(ORGANIZER, ids, add=["paid"], dry_run=True).changed == 2
    assert not any(tags_of(postroom).values())
    outcomes = postroom.rows("SELECT json_extract(detail, '$.outcome') FROM audit WHERE action = 'tag' ORDER BY key")
    assert [each for (each,) in outcomes] == ["refused"] * (3 + len(invalid)) + ["dry_run"]
    with Postroom(postroom.folder, POSTROOM_READ_ONLY="true") as read_only, pytest.raises(Forbidden):
        read_only.program.tags.change(OPERATOR, ids, add=["paid"])


def test_repeating_a_call_completes_it_after_the_store_failed(postroom, ids):
    obstacle = postroom.home / "store/tags"
    obstacle.touch()
    with pytest.raises(Unavailable, match="Repeat the call"):
        postroom.program.tags.change(OPERATOR, ids, add=["paid"])
    obstacle.unlink()
    postroom.program.tags.change(OPERATOR, ids, add=["paid"])
    assert stored(postroom).count("paid") == 2


@pytest.mark.slow
@pytest.mark.both_databases
def test_totals_count_a_file_under_each_tag_and_once_overall(postroom):
    first, second, _ = (postroom.add(invoice_mail("Nordlicht GmbH", f"R-{n}", f"{n}00.00"))[0].id for n in (1, 2, 4))
    postroom.run("tag", "add", "paid", first, second)
    postroom.run("tag", "add", "q1", first, second)
    postroom.run("tag", "remove", "q1", second)
    groups = [(each["key"], each["count"], each["sums"]["EUR"]) for each in postroom.json("totals", "--by", "tag")]
    assert groups == [("paid", 2, "300.00"), ("q1", 1, "100.00"), (None, 1, "400.00")]
    assert "Files: 3. Invoices: 3. Sum, less credit notes: 700.00 EUR." in postroom.run("totals", "--by", "tag").stderr
    assert [each["invoice"]["number"] for each in postroom.json("invoices", "-tag:paid")] == ["R-4"]


@pytest.mark.slow
def test_rest_and_mcp_need_the_organize_scope(postroom, ids):
    path = f"/attachments/{ids[0]}"
    with rest.serving(postroom) as api:
        organizer = rest.bearer(postroom, "ap", scope=Scope.ORGANIZE)
        assert rest.refused(api.put(f"{path}/tags/paid")) == (403, "FORBIDDEN")
        assert rest.refused(api.put(f"{path}/tags/a b", headers=organizer)) == (400, "INVALID_ARGUMENT")
        assert api.put(f"{path}/tags/paid", headers=organizer).status_code == 204
        assert rest.get(api, path)["tags"] == ["paid"]
        assert api.delete(f"{path}/tags/paid", headers=organizer).status_code == 204
        assert rest.get(api, path)["tags"] == []

    agent = Agent(postroom.library)
    agent.server = build_server(postroom.library, lambda: agent.caller, tags=postroom.program.tags)
    for agent.caller in (Caller("reader"), ORGANIZER):
        names = {tool.name for tool in agent.ask(lambda client: client.list_tools()).tools}
        assert ("tag_attachments" in names) == (agent.caller == ORGANIZER)
    assert agent.text("tag_attachments", ids=ids, add=["booked"]) == "Files whose tags changed: 2."
    assert "tags: booked" in agent.text("search_attachments", query="apples tag:booked")
    assert "tags: booked" in agent.text("read_attachment", id=ids[0])


@pytest.mark.slow
def test_tags_survive_a_rebuild_and_go_with_an_erasure(postroom):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("inner.txt", "Inside")
    postroom.run("import", postroom.write("m.eml", mail(("kept.txt", b"Kept"), ("files.zip", archive.getvalue()))))
    ids = {each["filename"]: each["id"] for each in postroom.json("list")}
    postroom.run("tag", "add", "paid", ids["kept.txt"])
    postroom.run("tag", "add", "zebrafish", ids["inner.txt"])
    postroom.run("reprocess", "type:txt")
    rebuild(postroom)
    expected = {"kept.txt": ["paid"], "files.zip": [], "inner.txt": ["zebrafish"]}
    assert {each["filename"]: each["tags"] for each in postroom.json("list")} == expected

    postroom.run("tag", "add", "zebrafish", ids["files.zip"])
    postroom.run("erase", ids["files.zip"], "--yes")
    assert [path for path in postroom.home.rglob("*") if path.is_file() and b"zebrafish" in path.read_bytes()] == []
    rebuild(postroom)
    assert [each["tags"] for each in postroom.json("list")] == [["paid"]]

    (copy,) = postroom.home.glob("store/tags/*/*")
    copy.write_text("{")
    assert f"{copy.name} is damaged" in rebuild(postroom, check=False).stderr
    postroom.run("erase", ids["kept.txt"], "--yes")
    assert stored(postroom) == ""


def test_tagging_a_duplicate_names_the_first_copy_that_still_looks_unpaid(postroom):
    [first] = postroom.add(invoice_mail("Acme GmbH", "1", "40.00"), "ap")
    [reminder] = postroom.add(invoice_mail("Acme GmbH", "1", "40.00", note="Reminder", received="2026-03-09"), "hr")
    change = postroom.program.tags.change
    assert change(OPERATOR, [reminder.id], add=["paid"]).summary.endswith(f"Do the same for: {first.id}")
    sees_only_reminder = Caller("hr", frozenset({"hr"}), frozenset({Scope.ORGANIZE}))
    assert change(sees_only_reminder, [reminder.id], add=["paid"]).first_copies == ()
    assert change(OPERATOR, [first.id, reminder.id], add=["paid"]).first_copies == ()
    assert change(OPERATOR, [reminder.id], add=["paid"]).first_copies == ()
    assert change(OPERATOR, [reminder.id], remove=["paid"]).first_copies == (first.id,)
