"""Provider quotas, and mailboxes whose provider throttles or hangs."""

import socket
from datetime import timedelta

import pytest

from pipeline.model import now
from pipeline.settings import load_settings
from postroom.demo.documents import mail
from postroom.wiring import Program
from tests.support.driver import until
from tests.support.jobs import drain

pytestmark = pytest.mark.both_databases

ADDRESS = "ap@example.com"


def deliver(account, count, **options):
    for number in range(count):
        account.deliver(mail((f"{number}.txt", b"Note %d" % number)), **options)


def sync(postroom, *names):
    postroom.program.notifications.request_sync(names)
    postroom.drain()


def a_minute_passes(postroom, gmail_service):
    gmail_service.units_per_minute *= 2  # the simulator's clock cannot be moved
    with postroom.program.catalog.write() as db:
        db.exec_driver_sql("UPDATE spending SET at = at - 61000000")
        db.exec_driver_sql("UPDATE mailbox SET paused_until = paused_until - 61000000, backfill_paused_until = NULL")


@pytest.fixture
def limited(postroom, gmail_service):
    """A quota of 20 fetches a minute."""
    gmail_service.units_per_minute = 1200
    postroom.env |= gmail_service.settings(None) | {"POSTROOM_GMAIL_UNITS_PER_MINUTE": "1200"}
    return postroom.connect_gmail(gmail_service, ADDRESS)


@pytest.mark.slow
def test_a_backfill_leaves_a_fifth_of_the_quota_to_live_mail_and_shows_its_progress(postroom, gmail_service, limited):
    deliver(limited, 20, received_at=now() - timedelta(days=3))
    postroom.drain()
    status = postroom.mailbox(ADDRESS)
    assert (status.state, status.attachments) == ("backfilling", 14)
    assert status.backfill_listed >= 14
    assert status.backfill_reached.date() == (now() - timedelta(days=3)).date()
    assert "the backfill to" in postroom.run("status").stdout

    deliver(limited, 4)
    sync(postroom, ADDRESS)
    assert len(postroom.rows("SELECT id FROM event WHERE origin = 'live'")) == 4

    a_minute_passes(postroom, gmail_service)
    postroom.drain()
    status = postroom.mailbox(ADDRESS)
    assert (status.state, status.attachments, status.backfill_listed) == ("ok", 24, None)
    assert gmail_service.refused_for_quota == 0
    assert set(limited.fetches.values()) == {1}


@pytest.mark.slow
def test_the_quota_is_shared_between_workers(postroom, gmail_service, limited):
    postroom.drain()
    deliver(limited, 25)
    sync(postroom, ADDRESS)
    with Program(load_settings(**postroom.program.settings.model_dump())) as other:
        with postroom.program.catalog.write() as db:
            db.exec_driver_sql("UPDATE mailbox SET paused_until = NULL")  # so that only the recorded usage can stop it
        drain(other.worker())
    status = postroom.mailbox(ADDRESS)
    assert (status.state, status.attachments, status.pending) == ("throttled", 18, 7)
    assert gmail_service.refused_for_quota == 0

    a_minute_passes(postroom, gmail_service)
    postroom.drain()
    assert len(postroom.attachments("status:ready")) == 25


@pytest.mark.slow
def test_graph_gets_at_most_four_requests_at_a_time_for_a_mailbox(postroom, graph_service):
    postroom.env |= graph_service.settings(postroom.url) | {"POSTROOM_CONCURRENCY": "4"}
    account = postroom.connect_graph(graph_service, ADDRESS)
    graph_service.latency = 0.05
    postroom.serve()
    until(lambda: postroom.mailbox(ADDRESS).state == "ok")
    deliver(account, 30)
    until(lambda: len(postroom.attachments()) == 30)
    assert 1 < account.most_at_once <= 4
    assert graph_service.refused_for_quota == 0


@pytest.mark.slow
def test_a_throttled_mailbox_delays_no_other(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    slow, other = (postroom.connect_gmail(gmail_service, name) for name in (ADDRESS, "other@example.com"))
    postroom.drain()
    deliver(slow, 1)
    deliver(other, 1)
    gmail_service.fail_next(429, "rateLimitExceeded", retry_after=3600)
    sync(postroom, ADDRESS)
    sync(postroom, ADDRESS, "other@example.com")
    assert [each.message.mailbox for each in postroom.attachments()] == ["other@example.com"]
    assert postroom.mailbox(ADDRESS).state == "throttled"


@pytest.mark.slow
def test_mailboxes_whose_provider_hangs_after_failing_delay_no_other(postroom, gmail_service, graph_service):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        postroom.env |= gmail_service.settings(postroom.url) | graph_service.settings(postroom.url)
        postroom.env["POSTROOM_MICROSOFT_LOGIN_URL"] = f"http://127.0.0.1:{dead.getsockname()[1]}"
        names = [f"dead{number}@example.com" for number in range(20)]
        listed = postroom.write("list.txt", "\n".join(names).encode())
        postroom.run(
            "connect",
            "outlook",
            "--from-file",
            listed,
            "--client-id",
            graph_service.client_id,
            "--tenant",
            graph_service.tenant,
        )
        postroom.drain()
        assert {postroom.mailbox(name).state for name in names} == {"error"}

        dead.listen(100)  # the socket now accepts connections, but never answers
        healthy = postroom.connect_gmail(gmail_service, ADDRESS)
        postroom.serve()
        until(lambda: postroom.rows("SELECT id FROM job WHERE state = 'running' AND mailbox LIKE 'dead%'"))
        deliver(healthy, 1)
        until(lambda: postroom.attachments("status:ready"), seconds=20)
