"""The checks of `postroom doctor`, from the settings to each mailbox. Each failed check says how to fix it."""

import os
import secrets
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from difflib import get_close_matches
from functools import partial
from urllib.parse import urlsplit

import httpx

from pipeline.env_file import read_env_file
from pipeline.errors import PostroomError
from pipeline.extract.ocr import engine_version
from pipeline.failure_words import connection_failure
from pipeline.jobs.embedding.backlog import EmbeddingBacklog
from pipeline.library.monitoring.mailbox_status import MailboxRow
from pipeline.library.results import MailboxStatus
from pipeline.model import OPERATOR, MailboxState, now
from pipeline.search.index.backlog import measure_backlog
from pipeline.settings import Settings, is_loopback
from pipeline.sources.protocol import Account, Finding
from pipeline.store.catalog.tables.job_table import QUEUES, Lane
from pipeline.store.catalog.tables.subscriptions import to_subscription
from pipeline.store.objects.folder import FolderBucket
from pipeline.store.secrets.vault import WRONG_KEY
from postroom.wiring import Program

Check = Callable[[], Iterator[Finding]]
PROBE_OBJECT_KEY = "doctor/probe"


def run_checks(program: Program) -> Iterator[tuple[str, Finding]]:
    """Runs every check, and yields each finding with the name of what was checked."""
    yield from _run_check("settings", partial(_check_settings, program))
    yield from _run_check(
        "store", partial(_check_store, program), "Check POSTROOM_STORE_URL and the AWS keys, or the disk."
    )
    database = _run_check("database", partial(_check_database, program), "Check POSTROOM_DATABASE_URL, or the disk.")
    yield from database
    yield from _run_check("broker", partial(_check_broker, program), "Start Redis, or correct POSTROOM_BROKER_URL.")
    yield from _run_check("server", partial(_check_server, program))
    if program.settings.gmail_subscription:
        from pipeline.sources.gmail.pull import check_pull

        yield from _run_check("pub/sub", partial(check_pull, program.settings))
    if all(finding.ok for _, finding in database):
        yield from _run_check("queues", partial(_check_queues, program))
        yield from _run_check("readers", partial(_check_readers, program))
        yield from _run_check("search", partial(_check_search_index, program))
        if program.embedding_backlog:
            yield from _run_check("meaning", partial(_check_search_by_meaning, program.embedding_backlog))
        statuses = {each.mailbox: each for each in program.library.mailboxes(OPERATOR)}
        connected = program.library.connected_mailboxes(OPERATOR)
        with ThreadPoolExecutor(8) as pool:
            checks = {row.name: partial(_check_mailbox, program, row, statuses[row.name]) for row in connected}
            for findings in pool.map(_run_check, checks, checks.values()):
                yield from findings
        for rule in program.library.rules(OPERATOR):
            counts = f"Delivered: {rule.delivered:,}. Waiting: {rule.waiting:,}."
            yield f"rule {rule.name}", Finding(rule.problem is None, rule.problem or counts)


def _run_check(subject: str, check: Check, fix: str = "") -> list[tuple[str, Finding]]:
    findings = []
    try:
        for finding in check():
            findings.append((subject, finding))
    except PostroomError as error:
        findings.append((subject, Finding(False, f"{error} {fix}".strip())))
    return findings


def _check_settings(program: Program) -> Iterator[Finding]:
    settings = program.settings
    problems = [*_find_unknown_settings(settings), *_find_conflicting_settings(settings)]
    yield from (Finding(False, problem) for problem in problems)
    _ = program.vault
    if not problems:
        yield Finding(True, f"The home folder is {settings.home}.")
    if settings.ocr and engine_version():
        yield Finding(True, "OCR is on.")
    else:
        yield Finding(True, "Scans are not read. For them, install the `ocr` extra and leave POSTROOM_OCR on.")


def _find_unknown_settings(settings: Settings) -> Iterator[str]:
    known = [f"POSTROOM_{name.upper()}" for name in Settings.model_fields]
    for name in sorted({*os.environ, *read_env_file(settings.home / ".env")}):
        if name.upper().startswith("POSTROOM_") and name.upper() not in known:
            similar = get_close_matches(name.upper(), known, n=1, cutoff=0.8)
            yield f"{name} is not a setting. " + (f"Rename it to {similar[0]}." if similar else "Remove it.")


def _find_conflicting_settings(settings: Settings) -> Iterator[str]:
    public = urlsplit(settings.public_url or "")
    if public.scheme == "http" and not is_loopback(public.hostname):
        yield "Providers notify only https addresses. Put a TLS proxy in front, and correct POSTROOM_PUBLIC_URL."
    if settings.gmail_subscription and not settings.gmail_topic:
        yield "Gmail publishes nothing to pull. Set POSTROOM_GMAIL_TOPIC to the subscription's topic."
    if settings.gmail_topic and not (
        settings.gmail_subscription or (settings.public_url and settings.gmail_push_account)
    ):
        yield (
            "Nothing receives what Gmail publishes. Set POSTROOM_PUBLIC_URL and POSTROOM_GMAIL_PUSH_ACCOUNT, "
            "or POSTROOM_GMAIL_SUBSCRIPTION."
        )


def _check_store(program: Program) -> Iterator[Finding]:
    program.bucket.put({PROBE_OBJECT_KEY: (written := secrets.token_bytes(16))})
    with program.bucket.open(PROBE_OBJECT_KEY) as stored:
        same = stored.read() == written
    yield Finding(
        same, "It can be written and read." if same else "It gave back other bytes. Remove any cache in front."
    )
    if not isinstance(program.bucket, FolderBucket):
        yield _check_link(
            program.bucket.presign(PROBE_OBJECT_KEY, now() + timedelta(minutes=1)), written, program.settings
        )


def _check_link(url: str, expected: bytes, settings: Settings) -> Finding:
    """Downloads from a signed URL. The finding shows only the URL's origin, because its query is a secret."""
    parts = urlsplit(url)
    origin = f"{parts.scheme}://{parts.netloc}"
    bundle = os.environ.get("AWS_CA_BUNDLE")
    try:
        verify = ssl.create_default_context(cafile=bundle) if bundle else True
        reply = httpx.get(url, timeout=10, follow_redirects=True, verify=verify)
    except (httpx.HTTPError, OSError) as error:
        if isinstance(error, httpx.ConnectError) and settings.s3_public_url and is_loopback(parts.hostname):
            return Finding(
                True, f"Links were not checked: {origin} cannot be reached from here, as is usual inside a container."
            )
        cause = connection_failure(error)
    else:
        if reply.content == expected:
            return Finding(True, f"A link opens at {origin}.")
        cause = "it gave other bytes" if reply.is_success else f"HTTP {reply.status_code}"
    return Finding(
        False,
        f"A link to {origin} does not open ({cause}). Check POSTROOM_S3_PUBLIC_URL and AWS_DEFAULT_REGION, "
        "and that any proxy passes on the Host header and the path unchanged.",
    )


def _check_database(program: Program) -> Iterator[Finding]:
    program.library.check_database(writable=True)
    count = len(program.library.connected_mailboxes(OPERATOR))
    yield Finding(True, f"It is up to date and writable. Connected mailboxes: {count:,}.")


def _check_broker(program: Program) -> Iterator[Finding]:
    program.broker.ping()
    yield Finding(
        True, "Redis answers." if program.settings.broker_url else "`postroom serve` runs the workers itself."
    )


def _check_queues(program: Program) -> Iterator[Finding]:
    queues = program.library.queues(OPERATOR)
    problems = [queue.problem for queue in queues if queue.problem]
    yield from (Finding(False, problem) for problem in problems)
    if not problems:
        queues = [each for each in queues if program.settings.semantic or each.name != QUEUES[Lane.EMBED]]
        unserved = [queue.name for queue in queues if not queue.workers]
        names = "any queue" if len(unserved) == len(queues) else ", ".join(unserved)
        yield Finding(True, "None is stalled." + (f" No worker is running for {names}." if unserved else ""))


def _check_readers(program: Program) -> Iterator[Finding]:
    count = program.library.count_outdated(OPERATOR)
    advice = " To read them again, run `postroom reprocess`." if count else ""
    yield Finding(True, f"Stored files that a newer reader may read better: {count:,}.{advice}")


def _check_search_index(program: Program) -> Iterator[Finding]:
    """It applies one batch, which shows whether the index can be written."""
    lag = program.index.advance(seconds=1)
    backlog = measure_backlog(program.index)
    if lag.cause and backlog.files:
        yield Finding(not backlog.is_overdue, f"Files that are not indexed yet: {backlog.files:,}. {lag.cause}")
    else:
        yield Finding(True, f"The index is current. It uses {program.index.engine}.")


def _check_search_by_meaning(backlog: EmbeddingBacklog) -> Iterator[Finding]:
    """It downloads a missing model, which shows why a worker's download fails."""
    backlog.prepare()
    yield Finding(True, f"The model {backlog.loader.name} and the vector index work.")
    left = backlog.measure()
    if left.failed:
        fix = "The workers' log has the cause. To try again, run `postroom reindex --semantic`."
        yield Finding(False, f"Files that could not be embedded: {left.failed:,}. {fix}")
    if waiting := left.files - left.failed:
        fix = "`postroom serve` or a worker with this model embeds them, and so does `postroom reindex --semantic`."
        yield Finding(True, f"Files that are not embedded yet: {waiting:,}. {fix}")
    elif not left.failed:
        yield Finding(True, "Every file with text is embedded.")


def _check_server(program: Program) -> Iterator[Finding]:
    if public_url := program.settings.public_url:
        try:
            httpx.get(f"{public_url}/healthz", timeout=10).raise_for_status()
        except httpx.HTTPError as error:
            fix = "Start `postroom serve`, and check the proxy and POSTROOM_PUBLIC_URL."
            answered = isinstance(error, httpx.HTTPStatusError) and f"HTTP {error.response.status_code}"
            cause = answered or connection_failure(error)
            yield Finding(False, f"{public_url}/healthz does not answer ({cause}). {fix}")
        else:
            yield Finding(True, f"It answers at {public_url}.")
    elif url := program.serve_lock.url():
        yield Finding(True, f"It runs at {url}.")
    elif program.mcp_lock.url():
        yield Finding(True, "It is not running, and `postroom mcp` takes in mail and serves links meanwhile.")
    else:
        needed = bool(program.library.connected_mailboxes(OPERATOR)) and not program.settings.broker_url
        yield Finding(not needed, "It is not running. For new mail and for links, start `postroom serve`.")


def _check_mailbox(program: Program, row: MailboxRow, status: MailboxStatus) -> Iterator[Finding]:
    with program.connections.open_unpooled(row) as source:
        findings = list(source.check(to_subscription(row.subscription)))
    yield from findings
    if all(finding.ok for finding in findings):
        account = program.connections.account(row)
        if account.credentials.get("drive"):
            from pipeline.sources.gmail.drive.client import check_drive

            yield from check_drive(account, program.settings)
        if program.settings.allow_organize:
            yield _check_write_access(program, account)
        if status.state in (MailboxState.ERROR, MailboxState.NEEDS_AUTH):
            yield Finding(False, _explain_earlier_error(status))


def _check_write_access(program: Program, account: Account) -> Finding:
    if not any(account.credentials.get(key) for key in ("write", "smtp_host", "write_without_smtp")):
        return Finding(True, "It is connected without --write, so its mail cannot be moved or flagged.")
    folders = program.organizing.check_access(account.address)
    has_trash = any(each.role == "trash" for each in folders)
    note = "" if has_trash else " It names no trash folder, so `postroom mail trash` is refused."
    return Finding(True, f"Mail can be moved and flagged.{note}")


def _explain_earlier_error(status: MailboxStatus) -> str:
    """Explains an error that a worker recorded earlier for a mailbox whose credentials work in this process."""
    if WRONG_KEY in str(status.problem):
        return (
            "The secret key here is the right one, but the last worker that tried had a different key. "
            "Start or restart `postroom serve` and the workers with this key, and mail resumes at once."
        )
    if status.state == MailboxState.NEEDS_AUTH:
        return (
            "The credentials work now, but mail is paused after an earlier refusal. A worker tries again within "
            f"15 minutes, or at once if you connect again. The refusal was: {status.problem}"
        )
    return str(status.problem)
