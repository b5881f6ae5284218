"""Health lists what failed, says how to mend it, and tries it again."""

import shlex

import pytest
from playwright.sync_api import expect

from pipeline.model import OPERATOR, Scope
from pipeline.store.catalog.tables.job_table import Kind
from postroom.demo.documents import mail
from tests.pipeline.sources.imap.test_source import connect, sync
from tests.postroom.web.console import failures
from tests.postroom.web.console.browsing import axe_violations, browsing, needs_axe
from tests.postroom.web.console.failures import ADDRESS, DELIVERIES
from tests.postroom.web.console.site import console, days_ago, document, post, texts
from tests.support.samples.bad_pdfs import locked_pdf
from tests.support.services.webhook_receiver import receiving


@pytest.fixture
def failing(postroom, gmail_service):
    postroom.env |= gmail_service.settings(None)
    with console(postroom) as site:
        failures.fail_a_message_and_a_file(site, gmail_service)
        yield site


def ready(site):
    site.postroom.drain()
    return sorted(each.filename for each in site.postroom.attachments(f"status:ready mailbox:{ADDRESS}"))


@pytest.mark.both_databases
def test_a_file_and_a_message_are_tried_again_one_by_one(failing):
    admin = failing.visitor(failing.token(scope=Scope.ADMIN, name="ada"))
    file_id = failing.files["crashed.txt"].id
    answer = post(admin, "/health/retry/file", {"id": file_id}, follow_redirects=True)
    assert "Postroom is trying again" in answer.text and answer.url.path == failing.path("crashed.txt")
    assert ready(failing) == ["crashed.txt"]

    [job_id] = document(admin.get("/health/jobs")).xpath("//li//input[@name='id']/@value")
    post(admin, "/health/retry/job", {"id": job_id})
    assert ready(failing) == ["crashed.txt", "unfetched.txt"]
    assert "Nothing was left" in post(admin, "/health/retry", follow_redirects=True).text
    trail = failing.postroom.library.audit_trail(OPERATOR, since=None, by=None, action="retry", limit=9)
    assert sorted((row.caller, row.subject) for row in trail) == [
        ("token:ada", subject) for subject in ("*", file_id, job_id)
    ]


def test_only_an_admin_of_all_mailboxes_retries_or_sees_deliveries(site):
    for token in (site.token(), site.token("theirs", scope=Scope.ADMIN)):
        visitor = site.visitor(token)
        for path in ("/health", "/health/jobs"):
            assert not document(visitor.get(path)).xpath("//main//form | //main//a[starts-with(@href, '/settings')]")
        assert post(visitor, "/health/retry", {"mailbox": "theirs"}).status_code == 403
        for path in ("/health/deliveries?rule=pay", "/health/actions?rule=pay"):
            assert visitor.get(path).status_code == 403
    outsider = document(site.visitor(site.token("ours")).get("/health/jobs?mailbox=theirs"))
    assert texts(outsider, "//h1") == ["0 failed jobs"]


@pytest.mark.both_databases
def test_odd_input_gets_a_clear_page(empty):
    operator = empty.visitor()
    statuses = {
        "/health/jobs?mailbox=%00": 400,
        "/health/jobs?error=%ed%a0%80": 200,
        "/health/jobs?kind=x": 400,
        "/health/jobs?page=0": 400,
        "/health/jobs?page=7": 200,
        "/health/deliveries": 400,
        "/health/deliveries?rule=%00": 404,
        "/health/mailboxes": 200,
    }
    assert {path: operator.get(path).status_code for path in statuses} == statuses
    odd = dict.fromkeys(("id", "mailbox", "rule"), "\0")
    answers = [post(operator, f"/health/retry{end}", odd).status_code for end in ("", "/job", "/file", "/rule")]
    assert answers == [404, 303, 404, 404]


@pytest.mark.slow
def test_the_command_for_an_app_only_mailbox_mends_it(browser, errors, postroom, graph_service):
    postroom.env |= graph_service.settings(None)
    account = postroom.connect_graph(graph_service, ADDRESS)
    secret = postroom.env.pop("POSTROOM_GRAPH_CLIENT_SECRET")
    account.revoke()
    postroom.drain()
    with console(postroom) as site, browsing(browser, site.url, errors) as page:
        page.goto(site.link())
        page.goto("/health")
        command = page.locator("code.command").inner_text()
    for name in ("status", "doctor"):
        assert f"`{command}`." in postroom.run(name, check=False).stdout
    account.grant()
    setting, _, *words = shlex.split(command)
    postroom.env[setting.partition("=")[0]] = secret
    postroom.run(*words)
    postroom.drain()
    assert postroom.mailbox(ADDRESS).state == "ok"


@pytest.mark.slow
@needs_axe
def test_failures_are_listed_and_tried_again_in_a_browser(browser, errors, failing):
    for days in (2, 2, 45):
        failing.add(mail(("locked.pdf", locked_pdf()), ("note.txt", b"Readable"), date=days_ago(days)))
    with receiving() as receiver, browsing(browser, failing.url, errors) as page:
        failures.fail_deliveries(failing, receiver)
        failing.fail_job(Kind.ERASE, "The store refused.")

        def follow(name):
            page.goto("/health")
            page.get_by_role("link", name=name, exact=True).click()

        page.goto(failing.link())
        follow("3 could not be read")
        expect(page.locator("[data-item] h2")).to_contain_text(["crashed.txt", "locked.pdf", "locked.pdf"])
        page.get_by_role("link", name="crashed.txt").click()
        page.get_by_role("button", name="Read it again").click()
        expect(page.locator("main")).to_contain_text("Postroom is trying again")
        assert ready(failing) == ["crashed.txt"]

        page.goto("/health")
        expect(page.locator("section", has_text="Arrivals")).not_to_contain_text("failed", ignore_case=True)
        violations = axe_violations(page)
        page.locator(".chart .unreadable").click()
        expect(page.locator("[data-item] h2")).to_contain_text(["locked.pdf", "locked.pdf"])

        follow("1 mailbox")
        expect(page.locator("[data-item]")).to_contain_text([ADDRESS])
        violations += axe_violations(page)
        follow("1 message")
        expect(page.locator("[data-item]")).to_contain_text(["Its worker died."])
        violations += axe_violations(page)
        page.get_by_role("button", name="Try all failures of this mailbox again").click()
        expect(page.locator("main")).to_contain_text("Postroom is trying again")
        assert ready(failing) == ["crashed.txt", "unfetched.txt"]

        follow(str(DELIVERIES))
        page.get_by_role("link", name="Next").click()
        expect(page.locator("[data-item] h2 a")).to_contain_text(["order"] * 3)
        violations += axe_violations(page)
        page.get_by_role("button", name="Try all again").click()
        expect(page.locator("main")).to_contain_text("The rule pay is trying again")
        failing.postroom.drain()
        assert (len(receiver.accepted), violations) == (DELIVERIES, [])


@pytest.mark.slow
def test_the_command_for_an_imap_password_stands_apart_and_settings_is_offered(browser, errors, dovecot, empty):
    connect(empty.postroom, dovecot)
    dovecot.set_password("another")
    dovecot.start()
    sync(empty.postroom)
    with browsing(browser, empty.url, errors) as page:
        page.goto(empty.link())
        page.goto("/health")
        command = page.locator("code.command")
        expect(command).to_have_css("display", "block")
        assert f"`{command.inner_text()}`." in empty.postroom.run("status").stdout
        empty.postroom.run(*shlex.split(command.inner_text())[1:], input="another\n")
        page.get_by_role("link", name="Renew the password in Settings").click()
        expect(page.locator("input[type=password]")).to_be_visible()
