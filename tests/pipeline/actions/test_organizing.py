"""The guard, the journal and undo. The tests of each source run every action against its provider."""

import json
from dataclasses import replace

import pytest

from mcp_server.server import build_server
from pipeline.actions.organize.requests import OrganizeRequest
from pipeline.actions.organize.states import find_folder
from pipeline.actions.tagging.rule_steps import run_rule_step
from pipeline.errors import Forbidden, InvalidArgument, MissingScope, NotFound, Throttled
from pipeline.model import OPERATOR, Caller, Scope
from pipeline.sources.gmail.auth.connecting import obtain_credentials
from pipeline.sources.organizer import Folder
from pipeline.store.catalog.rule_actions import RuleActions
from postroom.demo.documents import mail
from postroom.demo.gmail.account import COMPOSE_SCOPE, MODIFY_SCOPE
from postroom.demo.gmail.methods import GoogleError
from tests.mcp_server.conftest import Agent
from tests.pipeline.sources.gmail.test_connecting import Person
from tests.support.driver import kill, until

AP = "ap@example.com"
CLERK = Caller("token:clerk", frozenset({AP}), frozenset({Scope.READ, Scope.ORGANIZE}))
slow = pytest.mark.slow


class Mailbox:
    """A Gmail mailbox with three stored messages in its inbox, and the labels Paid and Disputed."""

    def __init__(self, postroom, service, address=AP, write=True):
        self.postroom, self.service = postroom, service
        self.account = service.add_account(address)
        self.account.scopes |= {COMPOSE_SCOPE, MODIFY_SCOPE}
        self.account.label_names |= {"Label_1": "Paid", "Label_2": "Disputed"}
        file = self.account.write_credentials(postroom.folder / "google.json")
        credentials = obtain_credentials(file, address, postroom.program.settings, Person(), write=write)
        postroom.program.mailboxes.connect("gmail", address, credentials)
        self.sources = [self.account.deliver(mail((f"{n}.txt", b"Invoice %d" % n))) for n in range(3)]
        postroom.drain()
        by_source = {each.message.source: each for each in postroom.attachments()}
        self.files = [by_source[source].id for source in self.sources]
        self.ids = [by_source[source].message.id for source in self.sources]
        self.organizing = postroom.program.organizing

    @property
    def labels(self):
        return [set(self.account.mail[source].labels) for source in self.sources]

    def move(self, folder="Paid", caller=CLERK, **options):
        return self.organizing.apply(caller, OrganizeRequest("move", self.ids, folder, **options))

    def on_write(self, monkeypatch, number, before=lambda: None, after=lambda: None):
        """Calls the functions around the provider's handling of its `number`th write from now."""
        call, writes = self.service._methods.call, []

        def watched(account, method, path, *rest):
            if not path.endswith("/modify"):
                return call(account, method, path, *rest)
            writes.append(path)
            if len(writes) == number:
                before()
            reply = call(account, method, path, *rest)
            if len(writes) == number:
                after()
            return reply

        monkeypatch.setattr(self.service._methods, "call", watched)


INBOX, PAID = {"INBOX"}, {"Label_1"}


@pytest.fixture
def postroom(postroom, gmail_service):
    postroom.env |= gmail_service.settings() | {"POSTROOM_ALLOW_ORGANIZE": "true"}
    return postroom


@pytest.fixture
def box(postroom, gmail_service):
    return Mailbox(postroom, gmail_service)


def outcomes(result):
    return [each.outcome for each in result.outcomes]


def audited(postroom, action="organize"):
    return [each["detail"] for each in postroom.json("audit", "--action", action)]


def fail(status, reason):
    def raise_error():
        raise GoogleError(status, reason, "Failed")

    return raise_error


@pytest.mark.both_databases
def test_a_batch_is_undone_except_for_what_has_changed_since(box, postroom):
    dry = box.move(dry_run=True)
    assert (outcomes(dry), dry.batch, box.labels) == (["changed"] * 3, None, [INBOX] * 3)

    moved = box.move()
    assert moved.complete and box.labels == [PAID] * 3
    assert len(postroom.attachments("folder:Paid")) == 3
    again = box.move("paid")
    assert (outcomes(again), again.batch) == (["unchanged"] * 3, None)

    box.account.modify(box.sources[0], add=["STARRED"])
    box.account.modify(box.sources[1], add=["Label_2"], remove=["Label_1"])
    box.account.delete(box.sources.pop())
    assert outcomes(box.organizing.undo(CLERK, dry_run=True)) == ["changed", "left_alone", "missing"]
    assert box.labels == [PAID | {"STARRED"}, {"Label_2"}]
    undone = box.organizing.undo(CLERK)

    assert (undone.batch, outcomes(undone)) == (moved.batch, ["changed", "left_alone", "missing"])
    assert "Disputed" in undone.outcomes[1].reason
    assert box.labels == [{"INBOX", "STARRED"}, {"Label_2"}]
    assert [each.id for each in postroom.attachments("folder:inbox")] == box.files[:1]
    assert [(each.messages, each.undone) for each in box.organizing.history(CLERK, 5)] == [(3, 1)]
    with pytest.raises(NotFound, match="no batch left"):
        box.organizing.undo(CLERK)


@slow
def test_undo_goes_back_batch_by_batch_and_never_restores_twice(box, postroom):
    first = box.move()
    box.organizing.apply(CLERK, OrganizeRequest("trash", [box.files[0], box.ids[0]]))
    assert box.labels[0] == PAID | {"TRASH"}
    assert [len(postroom.attachments(f"folder:{name}")) for name in ("trash", "Paid")] == [1, 2]

    assert outcomes(box.organizing.undo(CLERK)) == ["changed"]
    assert box.organizing.undo(CLERK).batch == first.batch
    assert box.labels == [INBOX] * 3

    box.move()
    assert outcomes(box.organizing.undo(CLERK, first.batch)) == ["unchanged"] * 3
    assert box.labels == [PAID] * 3


@slow
@pytest.mark.parametrize(
    ("moment", "error", "expected", "labels"),
    [
        ("before", fail(400, "invalidArgument"), ["changed", "failed", "changed"], [PAID, INBOX, PAID]),
        ("before", fail(429, "rateLimitExceeded"), ["changed", "failed", "not_tried"], [PAID, INBOX, INBOX]),
        ("before", fail(503, "backendError"), ["changed", "unknown", "not_tried"], [PAID, INBOX, INBOX]),
        ("after", fail(503, "backendError"), ["changed", "unknown", "not_tried"], [PAID, PAID, INBOX]),
    ],
)
def test_a_batch_that_fails_halfway_says_what_changed(box, postroom, monkeypatch, moment, error, expected, labels):
    box.on_write(monkeypatch, 2, **{moment: error})

    done = postroom.run("mail", "move", *box.ids, "--to", "Paid", "--json", check=False)

    reported = {each["message_id"]: each["outcome"] for each in map(json.loads, done.stdout.splitlines())}
    assert (done.returncode, reported, box.labels) == (1, dict(zip(box.ids, expected, strict=True)), labels), (
        done.stderr
    )
    (entry,) = audited(postroom)
    assert (entry["outcome"], entry["messages"]) == ("incomplete", reported)
    postroom.run("mail", "undo")
    assert box.labels == [INBOX] * 3


@slow
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_batch_and_its_undo_survive_being_killed(box, postroom, monkeypatch, moment):
    def run_until_killed(*args):
        started = []

        def end():
            kill(until(lambda: started)[0])
            if moment == "before":
                raise GoogleError(503, "backendError", "The request was lost.")

        box.on_write(monkeypatch, 2, **{moment: end})
        started.append(postroom.start("mail", *args))
        until(lambda: started[0].poll() is not None)
        assert started[0].returncode == -9

    run_until_killed("move", *box.ids, "--to", "Paid")
    assert box.labels == [PAID, PAID if moment == "after" else INBOX, INBOX]
    assert [each["outcome"] for each in audited(postroom)] == ["unknown"]
    (batch,) = postroom.json("mail", "history")
    postroom.run("mail", "undo", batch["batch"])
    assert box.labels == [INBOX] * 3

    postroom.run("mail", "move", *box.ids, "--to", "Paid")
    run_until_killed("undo")
    assert box.labels == [INBOX, INBOX if moment == "after" else PAID, PAID]
    postroom.run("mail", "undo")
    assert box.labels == [INBOX] * 3


@slow
def test_a_refused_batch_changes_nothing(box, postroom, gmail_service):
    other = Mailbox(postroom, gmail_service, "hr@example.com", write=False)
    (imported,) = postroom.add(mail(("a.txt", b"text")))
    settings = postroom.program.settings
    refusals = [
        (replace(CLERK, scopes=frozenset({Scope.SEND})), ("flag", box.ids), MissingScope, "organize scope"),
        (CLERK, ("flag", box.ids + other.ids), NotFound, other.ids[0]),
        (CLERK, ("flag", [*box.ids, "\0\ud800"]), NotFound, "No stored message"),
        (OPERATOR, ("flag", box.ids + other.ids), Forbidden, "--write"),
        (OPERATOR, ("flag", [*box.ids, imported.id]), InvalidArgument, "imported"),
        (CLERK, ("flag", [str(n) for n in range(settings.max_messages + 1)]), InvalidArgument, "MAX_MESSAGES"),
        (CLERK, ("flag", []), InvalidArgument, "at least one"),
        (CLERK, ("flag", box.ids, "Paid"), InvalidArgument, "Only move and label"),
        (CLERK, ("delete", box.ids), InvalidArgument, "The actions are"),
        (CLERK, ("move", box.ids), InvalidArgument, "which folder"),
        (CLERK, ("move", box.ids, "Payd"), InvalidArgument, "no folder 'Payd'.*'Paid'"),
        (CLERK, ("move", box.ids, "sent"), InvalidArgument, "cannot be put"),
        (CLERK, ("label", box.ids, "trash"), InvalidArgument, "not a label"),
    ]
    for caller, arguments, error, text in refusals:
        with pytest.raises(error, match=text):
            box.organizing.apply(caller, OrganizeRequest(*arguments))
    assert [each["outcome"] for each in audited(postroom)] == ["refused"] * len(refusals)
    for name, value in (("POSTROOM_ALLOW_ORGANIZE", "false"), ("POSTROOM_READ_ONLY", "true")):
        postroom.env[name] = value
        for args in (("flag", *box.ids), ("undo",)):
            assert name in postroom.run("mail", *args, check=False).stderr
    assert box.labels + other.labels == [INBOX] * 6


@slow
def test_only_its_caller_or_the_operator_undoes_a_batch(box):
    batch = box.move().batch
    for stranger in (replace(CLERK, name="token:other"), replace(CLERK, mailboxes=frozenset({"hr@example.com"}))):
        for named in (batch, ""):
            with pytest.raises(NotFound):
                box.organizing.undo(stranger, named)
    assert box.labels == [PAID] * 3
    assert box.organizing.undo(OPERATOR, batch).complete
    assert box.labels == [INBOX] * 3


@slow
def test_a_rule_is_not_held_to_the_callers_rate(postroom, gmail_service):
    postroom.env["POSTROOM_WRITES_PER_HOUR"] = "1"
    box = Mailbox(postroom, gmail_service)
    box.move()
    with pytest.raises(Throttled):
        box.move("inbox")
    assert box.organizing.apply(CLERK, OrganizeRequest("flag", box.ids), rate_limited=False).complete


@slow
def test_erasing_a_message_erases_its_journal_rows(box, postroom):
    box.move()
    postroom.run("erase", box.files[0], "--yes")
    assert sorted(id for (id,) in postroom.rows("SELECT message_id FROM mail_change")) == sorted(box.ids[1:])
    assert box.organizing.undo(CLERK).complete
    assert box.labels == [PAID, INBOX, INBOX]


@slow
def test_an_agent_with_the_scope_organizes_and_undoes(box, postroom, monkeypatch):
    agent = Agent(postroom.library)
    agent.server = build_server(postroom.library, lambda: agent.caller, organizing=box.organizing)
    for agent.caller, offered in ((Caller("token:reader"), set()), (CLERK, {"organize_email", "undo"})):
        listed = {tool.name for tool in agent.ask(lambda client: client.list_tools()).tools}
        assert listed & {"organize_email", "undo"} == offered

    text = agent.text("organize_email", action="label", ids=box.files[0], folder="Paid")
    assert box.labels == [INBOX | PAID, INBOX, INBOX]
    assert "1 changed" in agent.text("undo", batch=text.split('"')[1])
    assert box.labels == [INBOX] * 3

    box.on_write(monkeypatch, 2, before=fail(429, "rateLimitExceeded"))
    text = agent.error("organize_email", action="flag", ids=box.ids)
    assert f"changed: {box.ids[0]}\n" in text and f"not tried: {box.ids[2]}\n" in text and "call undo" in text


@slow
def test_doctor_checks_write_access(box, postroom, gmail_service):
    Mailbox(postroom, gmail_service, "hr@example.com", write=False)

    def report():
        return " ".join(postroom.run("doctor", check=False).stdout.split())

    assert "Mail can be moved" in (text := report()) and "connected without --write" in text
    box.account.scopes.remove(MODIFY_SCOPE)
    assert "Mail can be moved" not in (text := report()) and "gmail.modify" in text
    postroom.env["POSTROOM_ALLOW_ORGANIZE"] = "false"
    assert "gmail.modify" not in report()


def test_a_folder_is_never_guessed():
    paths = ["Inbox/Paid", "Bills", "BILLS", "Archive"]
    folders = [Folder(path, path) for path in paths] + [Folder("a", "Archiv", "archive"), Folder("i", "Post", "inbox")]
    for typed, id in {"inbox/paid/": "Inbox/Paid", "BILLS": "BILLS", "Archive": "Archive", "Inbox": "i"}.items():
        assert find_folder(folders, typed, AP).id == id
    for typed, text in {"Paid": "It has 'Inbox/Paid'", "bills": "several", "archive": "several"}.items():
        with pytest.raises(InvalidArgument, match=text):
            find_folder(folders, typed, AP)


def test_a_rule_leaves_mail_in_trash_and_spam_and_says_why(postroom, box):
    box.account.move(box.sources[0], "trash")
    box.account.move(box.sources[1], "spam")
    before = box.labels
    for id in box.ids:
        run_rule_step(postroom.program.tags, box.organizing, "paid", RuleActions(move="Paid"), id)
    assert box.labels[:2] == before[:2]
    assert "Label_1" in box.labels[2]
    trail = str(postroom.rows("SELECT * FROM audit"))
    assert "It is in trash" in trail
    assert "It is in spam" in trail


@pytest.mark.parametrize(
    ("change", "reverse"), [(("flag", ""), ("unflag", "")), (("move", "Paid"), ("trash", ""))], ids=["flag", "move"]
)
def test_undo_leaves_a_later_change_of_the_same_part_until_that_is_undone(box, change, reverse):
    organizing, original = box.organizing, box.labels
    first, second, third = (
        organizing.apply(CLERK, OrganizeRequest(action, box.ids[:1], folder)).batch
        for action, folder in (change, reverse, change)
    )
    changed = box.labels
    (only,) = organizing.undo(CLERK, first).outcomes
    assert (only.outcome, box.labels) == ("left_alone", changed)
    assert third in only.reason
    assert [organizing.undo(CLERK, each).counts for each in (third, second, first)] == [{"changed": 1}] * 3
    assert box.labels == original
