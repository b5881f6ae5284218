import random
from dataclasses import replace
from email import message_from_bytes, policy
from email.headerregistry import Address
from email.message import EmailMessage

import httpx
import pytest

from pipeline.errors import Forbidden, ProviderRefused, Throttled, TooLarge, Unavailable
from pipeline.model import now
from pipeline.settings import load_settings
from pipeline.sources import open_outbox
from pipeline.sources.graph import transport
from pipeline.sources.graph.auth.credentials import obtain_credentials
from pipeline.sources.graph.auth.sign_in import DelegatedSignIn
from pipeline.sources.outbox import OriginalMessage, OutcomeUnknown, OutgoingFile, OutgoingMessage
from pipeline.sources.protocol import Account
from tests.pipeline.sources.graph.test_sign_in import Person
from tests.support.driver import until

ADDRESS, MB = "ap@example.com", 2**20
SAM = Address("Müller, Sam", "sam", "example.org")
MAIL = OutgoingMessage(ADDRESS, (SAM,), (), (), "Rechnung für März", "<b>Grüße</b>\n", (), "<1@example.com>")


@pytest.fixture
def account(graph_service):
    return graph_service.add_account(ADDRESS)


@pytest.fixture
def outbox(graph_service, account, tmp_path):
    given = {name.removeprefix("POSTROOM_").lower(): value for name, value in graph_service.settings().items()}
    settings = load_settings(home=tmp_path, **given)

    def outbox(write=True, **person):
        if person:
            credentials = DelegatedSignIn(Person(), graph_service.client_id, write=write, **person).credentials(
                ADDRESS, settings
            )
        else:
            credentials = obtain_credentials(
                ADDRESS, graph_service.client_id, graph_service.tenant, settings, write=write
            )
        return open_outbox("graph", Account(ADDRESS, credentials, now(), credentials.update), settings)

    return outbox


@pytest.fixture
def with_files(tmp_path):
    def with_files(*sizes):
        files = []
        for number, size in enumerate(sizes):
            (path := tmp_path / str(number)).write_bytes(random.Random(number).randbytes(size))
            files.append(OutgoingFile(f"請求書 März {number}.pdf", "application/pdf", path, size))
        return replace(MAIL, files=tuple(files))

    return with_files


def parsed(draft):
    return message_from_bytes(draft.raw, policy=policy.default)


def count_sends(graph_service):
    return sum(each.endswith("/send") for each in graph_service.requests)


@pytest.mark.parametrize(
    "sizes", [[20 * MB], [0, 1, 2_999_999, 3_100_000, 3 * MB], [MB] * 5], ids=["large", "edges", "many"]
)
@pytest.mark.slow
def test_files_arrive_with_their_bytes_and_names(account, outbox, with_files, sizes):
    outbox().send(mail := with_files(*sizes))
    [sent] = account.sent
    assert [(each.name, each.content_type) for each in sent.files] == [(f.filename, f.media_type) for f in mail.files]
    assert all(got.content == file.path.read_bytes() for got, file in zip(sent.files, mail.files, strict=True))
    assert not account.drafts


def test_a_file_too_large_for_a_request_and_too_small_for_a_session_is_refused(account, outbox, with_files):
    with pytest.raises(TooLarge, match="link"):
        outbox().send(with_files(3 * MB - 1))
    assert (account.drafts, account.sent) == ({}, [])


def test_the_command_connects_for_writing_only_when_told(postroom, graph_service, account):
    postroom.env |= graph_service.settings()
    command = ["connect", "outlook", ADDRESS, "--client-id", graph_service.client_id, "--tenant", graph_service.tenant]
    for options in ([], ["--write"]):
        account.grant()
        postroom.run(*command, *options)
        account.revoke()  # the status then shows the reconnect command, built from the stored options
        postroom.drain()
        advice = " ".join(["POSTROOM_GRAPH_CLIENT_SECRET='YOUR_CLIENT_SECRET' postroom", *command, *options])
        assert f"`{advice}`" in postroom.mailbox(ADDRESS).problem


def test_a_draft_holds_everything_and_is_not_sent(account, outbox, with_files):
    mail = replace(with_files(9), cc=(Address("", "cc", "example.org"),), bcc=(Address("", "bcc", "example.org"),))
    draft = account.drafts[outbox().draft(mail)]
    message = parsed(draft)
    assert draft.recipients == ["sam@example.org", "cc@example.org", "bcc@example.org"]
    assert (message["To"].addresses, message["Subject"], message["Message-ID"]) == (
        (SAM,),
        MAIL.subject,
        MAIL.internet_id,
    )
    assert message.get_body(("plain",)).get_content().strip() == "<b>Grüße</b>"
    assert [each.get_filename() for each in message.iter_attachments()] == ["請求書 März 0.pdf"]
    assert not account.sent


@pytest.mark.parametrize("original_is", ["here", "deleted", "elsewhere"])
def test_a_reply_stays_in_its_thread_and_takes_nothing_else_from_the_original(account, outbox, original_is):
    original = EmailMessage()
    original["From"], original["Reply-To"] = "sam@example.org", "other@example.net"
    original["Message-ID"], original["References"] = "<b@example.org>", "<a@example.org>"
    original.set_content("Private")
    original.add_related(b"picture", "image", "png", cid="<logo>")
    id = account.deliver(original.as_bytes())
    conversation = account.mail[id].conversation_id
    if original_is == "deleted":
        account.delete(id)
    answers = OriginalMessage(None if original_is == "elsewhere" else id, "b@example.org", ("a@example.org",))
    outbox().send(replace(MAIL, to=(), cc=(SAM,), answers=answers))
    [sent] = account.sent
    message = parsed(sent)
    assert (message["In-Reply-To"], message["References"]) == ("<b@example.org>", "<a@example.org> <b@example.org>")
    assert (sent.conversation_id == conversation) == (original_is == "here")
    assert (sent.recipients, sent.files, message.get_content().strip()) == (["sam@example.org"], [], "<b>Grüße</b>")


def test_size_and_read_only_are_refused_before_any_request(graph_service, outbox, tmp_path):
    huge = replace(MAIL, files=(OutgoingFile("a.zip", "application/zip", tmp_path / "absent", 27 * MB),))
    with pytest.raises(TooLarge, match=r"35 MB.*link"):
        outbox().send(huge)
    with pytest.raises(Forbidden, match=rf" postroom connect outlook {ADDRESS} --client-id \S+ --tenant \S+ --write`"):
        outbox(write=False).draft(MAIL)
    assert not graph_service.requests


@pytest.mark.parametrize("how", ["dropped", "silent", 408, 500, 503, 504])
def test_a_lost_answer_is_an_unknown_outcome_and_never_a_second_send(graph_service, account, outbox, monkeypatch, how):
    if how == "silent":
        pool = transport._pool(True)

        def shorten_timeout(request):
            if request.url.path.endswith("/send"):
                request.extensions["timeout"] = httpx.Timeout(10, read=0.2).as_dict()

        monkeypatch.setitem(pool.event_hooks, "request", [shorten_timeout])
    graph_service.lose_next_answer(how, matching="/send")
    with pytest.raises(OutcomeUnknown, match="Sent Items"):
        outbox().send(MAIL)
    until(lambda: account.sent)
    assert count_sends(graph_service) == len(account.sent) == 1


def test_a_draft_that_may_be_on_its_way_is_left_alone(graph_service, account, outbox):
    graph_service.fail_next(502, "UnknownError", matching="/send")
    with pytest.raises(OutcomeUnknown):
        outbox().send(MAIL)
    assert len(account.drafts) == 1


@pytest.mark.parametrize(
    ("where", "status", "code", "error"),
    [
        ("/attachments", 500, "UnknownError", Unavailable),
        ("/createUploadSession", 403, "ErrorQuotaExceeded", ProviderRefused),
        ("/AttachmentSessions", 503, "UnknownError", Unavailable),
        ("/AttachmentSessions", 401, "InvalidAuthenticationToken", Unavailable),
        ("/send", 429, "ApplicationThrottled", Throttled),
        ("/send", 401, "InvalidAuthenticationToken", Forbidden),
        ("/send", 400, "ErrorMessageSizeExceeded", TooLarge),
        ("/send", 400, "ErrorInvalidRecipients", ProviderRefused),
    ],
)
def test_a_clear_failure_leaves_no_draft(graph_service, account, outbox, with_files, where, status, code, error):
    for _ in range(2):  # a denied request is retried with a fresh token, except for the send request
        graph_service.fail_next(status, code, matching=where)
    with pytest.raises(error) as raised:
        outbox().send(with_files(1, 3 * MB))
    assert raised.type is error
    assert (account.drafts, account.sent, count_sends(graph_service)) == ({}, [], where == "/send")


def test_an_app_without_the_permission_is_told_which(graph_service, account, outbox):
    graph_service.login.app_permissions.remove("Mail.Send")
    with pytest.raises(Forbidden, match=r"application permissions Mail\.ReadWrite and Mail\.Send"):
        outbox().send(MAIL)
    assert not account.drafts


@pytest.mark.parametrize("device_code", [False, True])
def test_a_sign_in_keeps_its_write_scopes_when_refreshed(graph_service, account, outbox, device_code):
    graph_service.login.person = ADDRESS
    own = outbox(device_code=device_code)
    assert {each.scopes for each in graph_service.login.refresh_tokens.values()} == {
        frozenset({"Mail.Read", "Mail.ReadWrite", "Mail.Send"})
    }
    graph_service.login.age()
    own.send(MAIL)
    assert len(account.sent) == 1


def test_a_shared_mailbox_sends_once_the_person_may_send_as_it(graph_service, account, outbox, with_files):
    account.delegates.add(dana := graph_service.add_account("dana@example.com").address)
    shared = outbox(user=dana)
    with pytest.raises(Forbidden, match="Send As"):
        shared.send(MAIL)
    account.send_as.add(dana)
    with pytest.raises(Forbidden, match="app-only"):
        shared.send(with_files(3 * MB))
    shared.send(with_files(9))
    assert [each.fields["from"]["emailAddress"]["address"] for each in account.sent] == [ADDRESS]
    assert not account.drafts
