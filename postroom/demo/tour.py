"""The demo's steps: connect two mailboxes, deliver mail, answer a question, download the file, check an invoice."""

import base64
import hashlib
import json
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

from pipeline.errors import Unavailable
from pipeline.model import Json, now
from postroom.demo.agent import Agent, estimated_tokens, first_match
from postroom.demo.gmail import GmailAccount, GmailSimulator
from postroom.demo.graph import GraphAccount, GraphSimulator
from postroom.demo.installation import Installation
from postroom.demo.loopback import free_port
from postroom.demo.narrator import Narrator
from postroom.demo.samples import ADDRESSES, GENUINE_INVOICE, LOOKALIKE_INVOICE, SAMPLES, Sample
from postroom.demo.summary import Answer, Arrival, DemoAccess, DemoResults, Download, TokenCounts

QUESTION = "What is the A&E fee in the Nelson engagement letter?"
QUERY = "Nelson engagement letter A&E fee"

Accounts = dict[str, GmailAccount | GraphAccount]


@dataclass(frozen=True)
class RunningDemo:
    results: DemoResults
    postroom: Installation
    url: str
    token: str

    def access(self) -> DemoAccess:
        return DemoAccess(self.postroom.run("console").strip(), f"{self.url}/mcp", self.token)


@contextmanager
def run_demo(narrator: Narrator, wanted_port: int = 0) -> Iterator[RunningDemo]:
    """Runs the demo, and yields after the last step while the server and the simulators are still running."""
    with (
        tempfile.TemporaryDirectory(prefix="postroom-demo-") as folder,
        GmailSimulator() as gmail,
        GraphSimulator() as graph,
    ):
        port = free_port(wanted_port)
        url = f"http://127.0.0.1:{port}"
        settings = gmail.settings(url) | graph.settings(url) | {"POSTROOM_POLL_SECONDS": "3600"}
        postroom = Installation(Path(folder), settings)
        narrator.step("Connect two mailboxes and start the server")
        # This runs before the parallel commands, because the first command creates the catalog.
        token = postroom.run("token", "create", "demo", "--all-mailboxes").strip()
        accounts = _connect(postroom, gmail, graph, Path(folder), narrator)

        with postroom.serving(port):
            postroom.wait_for("the subscriptions", lambda: all(each.subscribed for each in accounts.values()))
            postroom.wait_for("the first sync", postroom.is_synced)
            narrator.note("Both are subscribed. Polling is hourly, so only a push brings mail.")

            narrator.step("Mail arrives", aside="push to searchable")
            # A separate client polls for the mail, so that polling is not counted in the agent's tokens.
            watcher, arrivals = Agent(url, token), []
            for sample in SAMPLES:
                arrivals.append(_deliver(sample, accounts, postroom, watcher))
                narrator.arrival(arrivals[-1])

            agent = Agent(url, token)
            answer = _answer_question(agent, narrator)
            content = _download(agent, answer, narrator)
            tokens = _count_tokens(agent, content)
            narrator.tokens(tokens, len(content))
            invoice = _check_invoice(accounts, postroom, narrator)
            results = DemoResults(arrivals, answer, _size_and_hash(content), tokens, invoice)
            yield RunningDemo(results, postroom, url, token)


def _count_tokens(agent: Agent, content: bytes) -> TokenCounts:
    return TokenCounts(
        search=agent.tokens["search_attachments"],
        read=agent.tokens["read_attachment"],
        link=agent.tokens["get_download_link"],
        base64=estimated_tokens(base64.b64encode(content).decode()),
    )


def _connect(
    postroom: Installation, gmail: GmailSimulator, graph: GraphSimulator, folder: Path, narrator: Narrator
) -> Accounts:
    google = gmail.add_account(ADDRESSES["Gmail"])
    credentials = google.write_credentials(folder / "google.json")
    microsoft = graph.add_account(ADDRESSES["Outlook"])
    commands = {
        "Gmail": ("gmail", google.address, "--credentials", str(credentials)),
        "Outlook": ("outlook", microsoft.address, "--client-id", graph.client_id, "--tenant", graph.tenant),
    }
    with ThreadPoolExecutor() as pool:  # Each command takes seconds to import its SDK.
        running = {name: pool.submit(postroom.run, "connect", *args) for name, args in commands.items()}
        for provider, command in running.items():
            command.result()
            narrator.connected(provider, ADDRESSES[provider])
    return {"Gmail": google, "Outlook": microsoft}


def _deliver(sample: Sample, accounts: Accounts, postroom: Installation, watcher: Agent) -> Arrival:
    """Delivers a sample, and measures the time until a search finds its last page."""
    words = " ".join(sample.pages[-1].split()[-4:])
    search = partial(watcher.call, "search_attachments", query=f'filename:"{sample.filename}" "{words}"')
    message, start = sample.message(), time.monotonic()
    accounts[sample.provider].deliver(message)
    postroom.wait_for(sample.filename, lambda: f"[page {len(sample.pages)}]" in search())
    return Arrival(sample.provider, sample.filename, len(sample.pages), round(time.monotonic() - start, 3))


def _answer_question(agent: Agent, narrator: Narrator) -> Answer:
    narrator.step("An MCP client answers a question")
    narrator.question(QUESTION)
    hits = agent.call("search_attachments", query=QUERY)
    id, filename, page = (first_match(each, hits) for each in (r"^(att_\w+)", r"^file: (.+)", r"^\[page (\d+)\]"))
    narrator.call("search_attachments", QUERY)
    narrator.result(f"Best hit: {filename}, page {page}")

    text = agent.call("read_attachment", id=id, pages=page)
    answer = Answer(id, filename, int(page), first_match(r"^(.*A&E fee.*\$.*)", text).strip())
    narrator.call("read_attachment", id, pages=page)
    narrator.result(answer.line, style="bold green")
    return answer


def _download(agent: Agent, answer: Answer, narrator: Narrator) -> bytes:
    narrator.call("get_download_link", answer.id)
    content = agent.download(first_match(r"^(http\S+)", agent.call("get_download_link", id=answer.id)))
    sent = next(sample.content() for sample in SAMPLES if sample.filename == answer.filename)
    if _size_and_hash(content) != _size_and_hash(sent):
        raise Unavailable("The demo stopped: the download differs from the file that was mailed.")
    narrator.result(f"Downloaded {len(content):,} bytes. The SHA-256 is that of the file mailed.")
    return content


def _check_invoice(accounts: Accounts, postroom: Installation, narrator: Narrator) -> Json:
    """Delivers a supplier's invoice and then a lookalike's, and returns the fields of the second."""
    narrator.step("An invoice becomes data", aside="the line that states each value")
    narrator.note("A supplier sends an invoice. The next comes from a lookalike address.")
    for sample, age in ((GENUINE_INVOICE, timedelta(minutes=1)), (LOOKALIKE_INVOICE, timedelta())):
        accounts[sample.provider].deliver(sample.message(), received_at=now() - age)
    invoices: dict[str, Json] = {}

    def both_are_read() -> bool:
        records = map(json.loads, postroom.run("invoices", "--json").splitlines())
        invoices.update({record["filename"]: record["invoice"] for record in records})
        return {GENUINE_INVOICE.filename, LOOKALIKE_INVOICE.filename} <= invoices.keys()

    postroom.wait_for("the invoices", both_are_read)
    narrator.invoice(invoices[LOOKALIKE_INVOICE.filename])
    return invoices[LOOKALIKE_INVOICE.filename]


def _size_and_hash(content: bytes) -> Download:
    return Download(len(content), hashlib.sha256(content).hexdigest())
