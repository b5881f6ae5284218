"""Matching events against rules, and delivering them to receivers."""

import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from pipeline.actions.access.key_rotation import KeyRotation
from pipeline.actions.erase import erase
from pipeline.actions.rebuild.copy_catalog import parse_catalog_url
from pipeline.actions.rebuild.rebuilder import Rebuilder
from pipeline.actions.rules import Rules
from pipeline.errors import Forbidden, InvalidArgument, NotFound
from pipeline.jobs.webhooks import backoff, request
from pipeline.library.monitoring.metrics import collect_metrics
from pipeline.library.monitoring.rule_status import rule_statuses
from pipeline.model import OPERATOR, Caller, Origin, now
from pipeline.search.matching.rule_triggers import Trigger
from pipeline.store.catalog.schema.rules import delivery, rule
from pipeline.store.objects.recovery import Recovery
from postroom.web.monitoring.metrics import format_metrics
from tests.pipeline.sources.gmail.test_mailbox import ADA, connect, invoice, sync
from tests.support.driver import Postroom, until
from tests.support.ports import free_port
from tests.support.services.webhook_receiver import receiving

IMPORTS = Trigger("", [Origin.IMPORT])


@pytest.fixture
def receiver():
    with receiving() as running:
        yield running


def rules(postroom):
    return Rules(postroom.program.catalog, postroom.program.vault, postroom.program.guard, postroom.program.settings)


def add_rule(postroom, url, trigger=IMPORTS, name="pay"):
    return rules(postroom).add(OPERATOR, name, trigger, url)


def status(postroom):
    with postroom.program.catalog.read() as db:
        return rule_statuses(db, OPERATOR)[0]


def names(events):
    return sorted(each["data"]["filename"].removesuffix(".txt") for each in events)


def advance_time(postroom, **period):
    """Moves all backoff times into the past by the period, then runs the due jobs."""
    microseconds = timedelta(**period) // timedelta(microseconds=1)
    with postroom.program.catalog.write() as db:
        for table, columns in (("rule", ("next_request", "next_retry")), ("delivery", ("due",))):
            changes = ", ".join(f"{each} = {each} - {microseconds}" for each in (*columns, "failing_since"))
            db.exec_driver_sql(f"UPDATE {table} SET {changes}")
    postroom.drain()


@pytest.fixture
def long_pauses(monkeypatch):
    """Lengthens the backoff so that only `advance_time` makes a retry due, even on a slow machine."""
    monkeypatch.setattr(backoff, "SHORTEST", timedelta(minutes=2))


@pytest.mark.both_databases
def test_only_new_incoming_mail_fires_and_none_is_lost_to_an_outage(postroom, gmail_service, receiver):
    postroom.env |= gmail_service.settings()
    account, long_ago = gmail_service.add_account(ADA), now() - timedelta(days=2)
    secret = add_rule(postroom, receiver.url, Trigger("invoice -draft"))
    receiver.answer = lambda *_: 503
    account.deliver(invoice("backfilled"), received_at=long_ago, push=False)
    rescued = account.deliver(invoice("rescued"), folder="spam", received_at=long_ago, push=False)
    connect(postroom, account)
    live = account.deliver(invoice("live"), push=False)
    account.deliver(invoice("draft"), push=False)
    account.deliver(invoice("sent"), folder="sent", push=False)
    account.move(rescued, "inbox", push=False)
    sync(postroom)
    account.move(live, "Paid", push=False)
    account.deliver(invoice("resynced"), push=False)
    account.expire_history()
    postroom.add(invoice("imported"))
    assert sync(postroom) == ["backfilled", "draft", "imported", "live", "rescued", "resynced", "sent"]
    assert (status(postroom).waiting, status(postroom).last_error) == (2, "The receiver answered 503.")

    receiver.answer = lambda *_: 200
    advance_time(postroom, hours=1)
    assert names(receiver.events(secret)) == ["live", "resynced"]
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 2
    assert (status(postroom).delivered, status(postroom).waiting, status(postroom).problem) == (2, 0, None)

    receiver.accepted.clear()
    secret = add_rule(postroom, receiver.url, Trigger("-draft", [Origin.LIVE, Origin.BACKFILL], sent=True), "all")
    postroom.drain()
    assert receiver.accepted == []
    assert rules(postroom).replay(OPERATOR, "all", long_ago) == 5
    postroom.drain()
    assert names(receiver.events(secret)) == ["backfilled", "live", "rescued", "resynced", "sent"]


@pytest.mark.both_databases
def test_a_long_outage_costs_one_request_a_round_and_ends_as_failed(postroom, receiver, long_pauses):
    secret = add_rule(postroom, receiver.url)
    receiver.answer = lambda *_: 500
    for number in range(8):
        postroom.add(invoice(f"n{number}"))
    postroom.drain()
    for _ in range(4):
        advance_time(postroom, days=1)
    assert (len(receiver.requests), status(postroom).waiting) == (8 + 4, 8)

    advance_time(postroom, days=1)
    advance_time(postroom, days=1)
    assert (len(receiver.requests), status(postroom).waiting, status(postroom).failed) == (8 + 5, 0, 8)
    assert "postroom rule replay pay" in status(postroom).problem
    with postroom.program.catalog.read() as db:
        assert b'postroom_webhook_deliveries{rule="pay",state="failed"} 8.0' in format_metrics(collect_metrics(db))

    receiver.answer = lambda *_: 200
    assert rules(postroom).replay(OPERATOR, "pay") == 8
    postroom.drain()
    assert names(receiver.events(secret)) == [f"n{number}" for number in range(8)]


def test_a_rejected_event_holds_up_no_later_one(postroom, receiver):
    secret = add_rule(postroom, receiver.url)
    receiver.answer = lambda event, _: 500 if event["data"]["filename"] == "odd.txt" else 200
    postroom.add(invoice("odd"))
    for _ in range(4):
        advance_time(postroom, days=1)
    postroom.add(invoice("later"))
    postroom.drain()
    assert names(receiver.events(secret)) == ["later"]
    advance_time(postroom, days=2)
    assert (status(postroom).delivered, status(postroom).failed) == (1, 1)


def test_retry_after_pauses_the_whole_rule(postroom, receiver):
    add_rule(postroom, receiver.url)
    receiver.answer, receiver.headers = lambda *_: 429, {"Retry-After": "9" * 400}
    postroom.add(invoice("a"))
    postroom.add(invoice("b"))
    postroom.drain()
    advance_time(postroom, minutes=50)
    assert len(receiver.requests) == 1
    receiver.answer = lambda *_: 200
    advance_time(postroom, minutes=10)
    assert status(postroom).delivered == 2


@pytest.mark.both_databases
@pytest.mark.slow
def test_receivers_that_hang_delay_neither_mail_nor_another_rule(postroom, receiver, monkeypatch):
    monkeypatch.setattr(request, "DEADLINE_SECONDS", 300)
    with ThreadPoolExecutor(1) as pool, receiving() as stuck:
        stuck.answer = lambda *_: stuck.released.wait() and 200
        for number in range(20):
            add_rule(postroom, stuck.url, name=f"stuck {number}")
        secret = add_rule(postroom, receiver.url)
        postroom.add(invoice("first"))
        draining = pool.submit(postroom.drain)
        until(lambda: len(stuck.requests) == 20)
        postroom.add(invoice("second"))
        until(lambda: names(receiver.events(secret)) == ["first", "second"])
        stuck.released.set()
        draining.result()
        assert len(stuck.accepted) == 40
    assert postroom.rows("SELECT * FROM job") == []


def test_a_request_is_bounded_and_follows_no_redirect(receiver, monkeypatch):
    def post(url=receiver.url):
        return request.post_event(url, "whsec_c2VjcmV0", {"id": "evt_1"})

    def endless(start, piece, pause):
        def answer(_, handler):
            handler.wfile.write(start)
            while not receiver.released.wait(pause):
                handler.wfile.write(piece)

        return answer

    receiver.answer, receiver.headers = lambda *_: 307, {"Location": f"{receiver.url}/elsewhere"}
    assert "Redirects are not followed" in post().reason
    assert len(receiver.requests) == 1
    receiver.answer = endless(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 8192, 0)
    assert post() is None
    receiver.answer = lambda *_: None
    assert "broke off" in post().reason
    closed = post(f"http://ada:hunter2@127.0.0.1:{free_port()}/hunter2?key=hunter2").reason
    assert "cannot be reached" in closed
    assert "hunter2" not in closed
    monkeypatch.setattr(request, "DEADLINE_SECONDS", 0.3)
    receiver.answer = endless(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x", 0.02)
    assert "gave no answer" in post().reason


@pytest.mark.both_databases
def test_an_erasure_is_told_to_whoever_may_have_the_file_and_nothing_erased_leaves(postroom, receiver, long_pauses):
    secret = add_rule(postroom, receiver.url, Trigger("-other", [Origin.IMPORT]))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("got.txt", "Invoice")
    zip, got = sorted(postroom.add(archive.getvalue(), name="all.zip"), key=lambda each: each.filename)
    postroom.add(invoice("other"))
    postroom.drain()
    receiver.answer, receiver.headers = lambda *_: 429, {"Retry-After": "600"}
    [tried] = postroom.add(invoice("tried"))
    postroom.add(invoice("queued"))
    postroom.drain()

    erase(postroom.worker.context, postroom.program.guard, OPERATOR, "type:txt", dry_run=False)
    receiver.answer, receiver.accepted = lambda *_: 200, []
    advance_time(postroom, hours=1)
    told = {each["data"]["id"]: each for each in receiver.events(secret)}
    assert {id: each["type"] for id, each in told.items()} == {
        got.id: "attachment.erased",
        tried.id: "attachment.erased",
        zip.id: "attachment.unreadable",
    }
    assert told[got.id]["data"] == {"id": got.id}
    assert status(postroom).waiting == 0


def test_a_file_erased_in_the_middle_of_a_run_is_not_sent(postroom, receiver):
    def erase_the_next(*_):
        erase(postroom.worker.context, postroom.program.guard, OPERATOR, "filename:second", dry_run=False)
        return 200

    secret = add_rule(postroom, receiver.url)
    receiver.answer = erase_the_next
    postroom.add(invoice("first"))
    postroom.add(invoice("second"))
    postroom.drain()
    assert [each["type"] for each in receiver.events(secret)].count("attachment.ready") == 1
    assert status(postroom).waiting == 0


def test_rules_survive_a_new_key_and_a_new_database(postroom, receiver, postgresql):
    postroom.env["POSTROOM_SECRET_KEY"] = old_key = "old" * 20
    secret = add_rule(postroom, receiver.url)
    receiver.answer = lambda *_: 500
    postroom.add(invoice("owed"))
    postroom.drain()
    receiver.answer = lambda *_: 200
    env, source = (
        postroom.env | {"POSTROOM_SECRET_KEY": "new" * 20},
        parse_catalog_url(str(postroom.home / "catalog.db")),
    )

    with Postroom(postroom.folder / "new", **postgresql.new_database() | env) as new:
        move = Rebuilder(new.worker.context, Recovery(new.program.bucket), lambda _: None, pytest.fail)
        with pytest.raises(InvalidArgument, match="credentials of pay"):
            move.from_catalog(source, new.program.vault)
        assert KeyRotation(postroom.program.catalog, new.program.vault).run().unreadable_rules == ["pay"]
        with Postroom(postroom.folder, **env, POSTROOM_PREVIOUS_SECRET_KEY=old_key) as both:
            assert KeyRotation(both.program.catalog, both.program.vault).run().resealed == ["pay"]
        advance_time(postroom, hours=1)
        assert "another secret key" in status(postroom).last_error

        assert move.from_catalog(source, new.program.vault).rules == 1
        new.add(invoice("next"))
        advance_time(new, hours=2)
    assert names(receiver.events(secret)) == ["next", "owed"]


def test_a_second_rule_takes_over_what_a_removed_one_owed(postroom, receiver):
    start = now()
    add_rule(postroom, f"http://127.0.0.1:{free_port()}")
    postroom.add(invoice("owed"))
    postroom.drain()
    [failure] = status(postroom).failures
    secret = add_rule(postroom, receiver.url, name="moved")
    assert rules(postroom).remove(OPERATOR, "pay") == rules(postroom).replay(OPERATOR, "moved", start) == 1
    postroom.drain()
    assert [each["id"] for each in receiver.events(secret)] == [failure.event_id]


def test_what_is_refused(postroom, receiver):
    add_rule(postroom, receiver.url)
    for url in (
        "",
        "127.0.0.1/hunter2",
        "ftp://127.0.0.1/",
        "http://",
        "http://a:hunter2@127.0.0.1:99999",
        "http://[x",
    ):
        with pytest.raises(InvalidArgument, match="--url takes"):
            add_rule(postroom, url, name="other")
    for trigger, name, words in (
        (Trigger("form:acme"), "other", "form: is no operator"),
        (Trigger("direction:out"), "other", "--sent"),
        (Trigger("", [Origin.ERASE]), "other", "every rule is told"),
        (IMPORTS, "pay", "already"),
        (IMPORTS, f"{receiver.url}/hunter2", "name has"),
    ):
        with pytest.raises(InvalidArgument, match=words):
            add_rule(postroom, receiver.url, trigger, name)
    with pytest.raises(NotFound):
        rules(postroom).replay(OPERATOR, "other")
    with pytest.raises(Forbidden):
        rules(postroom).remove(Caller("agent"), "pay")
    with postroom.program.catalog.read() as db, pytest.raises(Forbidden):
        rule_statuses(db, Caller("agent"))
    assert "hunter2" not in str(postroom.rows("SELECT * FROM audit"))

    receiver.answer = lambda *_: 500
    postroom.add(invoice("owed"))
    postroom.drain()
    assert rules(postroom).remove(OPERATOR, "pay") == 1
    with postroom.program.catalog.read() as db:
        assert db.execute(rule.select()).all() == db.execute(delivery.select()).all() == []
