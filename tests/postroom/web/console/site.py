"""A test installation that serves the console on a loopback port."""

from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import httpx
import lxml.html

from pipeline.model import OPERATOR, Origin, Scope, now
from pipeline.search.matching.rule_triggers import Trigger
from pipeline.store.catalog.schema import job
from pipeline.store.catalog.tables.job_table import Lane, State, Work, enqueue, job_id
from tests.support.rest import serving


class Site:
    def __init__(self, postroom, url):
        self.postroom, self.url = postroom, url
        self.files = {}

    def add(self, content, mailbox="ours"):
        self.files |= {each.filename: each for each in self.postroom.add(content, mailbox)}

    def path(self, filename):
        return f"/attachments/{self.files[filename].id}"

    def link(self):
        return self.postroom.program.sign_in_link(self.url)

    def token(self, *mailboxes, scope=Scope.READ, name=None):
        return self.postroom.program.tokens.create(name or uuid4().hex, frozenset(mailboxes) or None, {scope})

    def stranger(self):
        return self.postroom.enter_context(httpx.Client(base_url=self.url, timeout=100))

    def visitor(self, token=None):
        """Returns a client that is signed in with the token or, without one, as the operator."""
        client = self.stranger()
        answer = client.post("/login", data={"token": token}) if token else client.get(self.link())
        assert answer.status_code == 303, answer.text
        return client

    def add_rule(self, query, url):
        program = self.postroom.program
        program.rules.add(OPERATOR, "pay", Trigger(query, [Origin.IMPORT]), url)

    def fail_job(self, kind, error, mailbox=None):
        subject = uuid4().hex
        with self.postroom.program.catalog.write() as db:
            enqueue(db, Lane.MAIL, [Work(kind, subject, mailbox=mailbox)])
            db.execute(job.update().where(job.c.id == job_id(kind, subject)).values(state=State.FAILED, error=error))


@contextmanager
def console(postroom):
    with serving(postroom) as api:
        yield Site(postroom, str(api.base_url).removesuffix("/api/v1/"))


def csrf_token(client):
    """Returns the CSRF token of the client's session, which the sign-out form of every page holds."""
    [token] = document(client.get("/health")).xpath("//form[@action='/logout']/input[@name='csrf']/@value")
    return token


def post(client, path, data=None, *, files=None, **options):
    """Posts a form as the console's own pages do."""
    return client.post(path, data={"csrf": csrf_token(client)} | (data or {}), files=files, **options)


def days_ago(days):
    return now() - timedelta(days=days)


def document(answer, status=200):
    assert (answer.status_code, answer.headers["Content-Type"]) == (status, "text/html; charset=utf-8"), answer.text
    return lxml.html.fromstring(answer.text)


def texts(page, xpath):
    return [" ".join(each.text_content().split()) for each in page.xpath(xpath)]
