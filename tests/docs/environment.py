"""The environment in which a page's commands run: a home with mail, sample files, and values for placeholders."""

import os
import re
import shutil
import sys
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import boto3

from pipeline.model import OPERATOR
from postroom.demo.documents import mail, pdf
from postroom.demo.samples import DRAFT, LETTER, SAMPLES
from tests.docs.pages import ROOT
from tests.docs.shell import Shell
from tests.support.ports import free_port
from tests.support.rest import serving
from tests.support.services.fixtures import is_listening, require

MAILBOX = "ap@example.com"
INVOICE = pdf("Invoice 7731")
PROGRAMS = {"postroom", "python", "curl", "sqlite3", "export", "mkdir", "mv", "cp", "cat"}
HOSTS = re.compile(r"(?:\w://(?:[^/@\s]*@)?|--(?:smtp-)?host[ =])([\w.-]+)")


def fill(postroom):
    """Imports the mail that the pages' queries look for."""
    for sample in SAMPLES:
        postroom.add(sample.message(), MAILBOX)
    postroom.add(mail(("Invoice 7731.pdf", INVOICE), date=datetime(2026, 3, 2, tzinfo=UTC)), MAILBOX)
    (order,) = postroom.add(mail(("Order.pdf", pdf("Order 12")), sender="sales@acme.example"), MAILBOX)
    postroom.library.link(OPERATOR, order.id)  # This puts a row into the audit trail.
    postroom.run("reindex")  # Otherwise `doctor` can fail while a `serve` that has just started builds the index.


def assert_only_loopback(line):
    """Fails if the line names a host other than loopback, since every new line in the docs is run automatically."""
    programs = set(re.findall(r"(?:^|\$\(|&& |\| |; )(?:\w+=[^\s(]* )*([\w./~-]+)(?= |$)", line))
    assert programs <= PROGRAMS, f"List this line in NOT_RUN, or its program in PROGRAMS: {line}"
    hosts = set(HOSTS.findall(re.sub(r"s3://\S+", "", line)))
    assert hosts <= {"127.0.0.1"}, f"List this line in NOT_RUN, or give its host a stand-in: {line}"
    for program in programs & {"curl", "sqlite3"}:
        require(program)


class DocsEnvironment:
    def __init__(self, postroom, request):
        self._postroom = postroom
        self._fixture = request.getfixturevalue
        self._port, self._receiver_port = free_port(), free_port()
        desk = postroom.folder / "desk"
        _create_files(desk)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        own = {"PATH": path, "HOME": str(desk), "CURL_HOME": str(desk), "COLUMNS": "200", "no_proxy": "*"}
        self._shell = Shell(desk, os.environ | postroom.env | own)
        postroom.callback(self._shell.stop)

    def stop_commands(self):
        """Call it before the test ends, while the services that the background commands use are still running."""
        self._shell.stop()

    def run(self, line):
        """Returns the output, or None for a command that keeps running."""
        for text, make_value in self._placeholders().items():
            if text in line:
                line = line.replace(text, make_value())
        assert_only_loopback(line)
        for text, works in self._readiness_checks().items():
            if text in line:
                return self._shell.start(line, works)
        return self._shell.run(line)

    def _placeholders(self):
        """Maps each placeholder to a function, so that a service is started only for a line that needs it."""
        return {
            "http://127.0.0.1:8470/uploads?ticket=…": lambda: self._upload_url,
            "http://127.0.0.1:8470": lambda: self._server,
            "postroom serve": lambda: f"postroom serve --port {self._new_port()}",
            "9100": lambda: str(self._receiver_port),
            "att_…": lambda: self._id(LETTER.filename),
            "OLD_ID": lambda: self._id(DRAFT.filename),
            "NEW_ID": lambda: self._id(LETTER.filename),
            "UPLOAD_ID": lambda: self._upload_id,
            "=SECRET": lambda: f"={'0123' * 16}",
            "redis://127.0.0.1:6379/0": lambda: self._fixture("redis_url"),
            "postgresql://postroom@db.example.com/postroom": self._new_database,
            "s3://my-bucket/mail": self._copy_of_the_store,
        }

    def _readiness_checks(self):
        """Maps each long-running command to a check that it is working."""
        return {
            "postroom serve": lambda output: "Sign in" in output and is_listening(self._port),
            "postroom worker": lambda output: "workers are starting" in output,
            "--cursor now --follow": self._shows_new_mail,
            "invoices_to_csv.py": lambda _: any(self._shell.folder.glob("*.csv.cursor")),
            "webhook_receiver.py": lambda _: is_listening(self._receiver_port),
        }

    def _new_port(self):
        self._port = free_port()
        return self._port

    @cached_property
    def _server(self):
        """Starts `serve`, for a page that assumes that it is running."""
        return str(self._postroom.enter_context(serving(self._postroom)).base_url.join("/")).rstrip("/")

    @property
    def _upload_url(self):
        assert self._server
        return self._postroom.program.uploads.create_url(OPERATOR, "invoice.pdf").url

    @property
    def _upload_id(self):
        return next(each.id for each in self._postroom.attachments() if each.message.mailbox.startswith("uploads:"))

    def _id(self, filename):
        return next(each.id for each in self._postroom.attachments() if each.filename == filename)

    def _new_database(self):
        server = self._fixture("postgresql")
        settings = server.new_database()
        self._postroom.callback(server.drop_database, settings)
        return settings["POSTROOM_DATABASE_URL"]

    def _copy_of_the_store(self):
        """Copies the store to a bucket, as `aws s3 sync` would."""
        settings = self._fixture("s3_settings")
        self._shell.env["AWS_ENDPOINT_URL"] = settings["AWS_ENDPOINT_URL"]
        bucket, _, prefix = settings["POSTROOM_STORE_URL"].removeprefix("s3://").partition("/")
        s3, store = boto3.client("s3", endpoint_url=settings["AWS_ENDPOINT_URL"]), self._postroom.home / "store"
        for path in filter(Path.is_file, store.rglob("*")):
            s3.put_object(Bucket=bucket, Key=f"{prefix}/{path.relative_to(store)}", Body=path.read_bytes())
        return settings["POSTROOM_STORE_URL"]

    def _shows_new_mail(self, output):
        """Keeps delivering mail, because there is no way to tell when the command has reached the end of the feed."""
        self._postroom.add(mail(("news.pdf", INVOICE)), MAILBOX)
        return "news.pdf" in output


def _create_files(desk):
    """Creates the sample files in the folder that is both `~` and the working folder."""
    files = {
        ".curlrc": b"fail\nsilent\nshow-error\n",
        "invoice.pdf": INVOICE,
        "Documents/invoices/invoice.pdf": INVOICE,
        "Takeout/Mail/All.mbox": b"From dana@example.com Mon Mar  2 09:15:00 2026\n" + mail(("a.pdf", INVOICE)),
        "Maildir/cur/1:2,S": mail(("b.pdf", INVOICE)),
        "Maildir/new/2": mail(("c.pdf", INVOICE)),
    }
    for name, content in files.items():
        (desk / name).parent.mkdir(parents=True, exist_ok=True)
        (desk / name).write_bytes(content)
    shutil.copytree(ROOT / "examples", desk / "examples")
