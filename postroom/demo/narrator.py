"""Prints the demo's output, laid out for 80 columns."""

from itertools import count
from textwrap import wrap

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from mcp_server.size_limits.budget import BYTES_PER_TOKEN
from pipeline.model import Json
from postroom.demo.summary import Arrival, DemoAccess, TokenCounts

_WIDTH = 72
_BAR_WIDTH = 36
_INVOICE_FIELDS = ("supplier", "number", "due_date", "total", "iban")


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._steps = count(1)

    def opening(self) -> None:
        self._console.print("Postroom demo", style="bold")
        self._console.print("Gmail and Outlook are simulated on this machine, and a script plays the", style="dim")
        self._console.print("agent. The SDKs, hooks, workers and MCP server are the real ones.", style="dim")

    def step(self, title: str, aside: str = "") -> None:
        heading = Text.assemble((f"{next(self._steps)}  ", "bold cyan"), (title, "bold"))
        if aside:
            heading.append(aside.rjust(_WIDTH - len(heading)), "dim")
        self._console.print()
        self._console.print(heading)

    def note(self, text: str) -> None:
        self._line((text, "dim"))

    def connected(self, provider: str, address: str) -> None:
        self._line((f"{provider:9}", "cyan"), address)

    def arrival(self, mail: Arrival) -> None:
        pages = f"{mail.pages:2} page{'' if mail.pages == 1 else 's'}"
        seconds = f"{mail.seconds_to_searchable:9.2f} s"
        self._line((f"{mail.provider:9}", "cyan"), f"{mail.filename:41}", (f"{pages:8}", "dim"), (seconds, "green"))

    def question(self, text: str) -> None:
        self._line((f'"{text}"', "italic"))
        self._console.print()

    def call(self, tool: str, subject: str, **options: str) -> None:
        arguments = [f'"{subject}"', *(f'{name}="{value}"' for name, value in options.items())]
        self._line((tool, "cyan"), f"({', '.join(arguments)})")

    def result(self, text: str, style: str = "") -> None:
        self._line((text, style), indent=5)

    def tokens(self, tokens: TokenCounts, size: int) -> None:
        self.step("What the agent had to read", aside="tokens")
        rows = [
            ("Search, page and link", tokens.search + tokens.read + tokens.link, "green"),
            ("The file as base64", tokens.base64, "yellow"),
        ]
        most = max(spent for _, spent, _ in rows)
        mark = "#" if self._console.options.ascii_only else "━"
        for label, spent, colour in rows:
            bar = mark * round(_BAR_WIDTH * spent / most)
            self._line(f"{label:24}", (bar.ljust(_BAR_WIDTH), colour), (f"{spent:9,}", "bold"))
        self.note(f"Both are estimates: the bytes returned, at {BYTES_PER_TOKEN} a token. The base64 is")
        self.note(f"of this {size / 1000:.0f} kB PDF, which is plain uncompressed text with no images.")

    def invoice(self, invoice: Json) -> None:
        for name in _INVOICE_FIELDS:
            line = " ".join(invoice["evidence"][name]["text"].split())
            self._line((f"{name:10}", "cyan"), f"{invoice[name]:26}", (line, "dim"))
        for warning in invoice["warnings"]:
            for line in wrap(f"Warning {warning['code']}: {warning['message']}", _WIDTH - 3):
                self._line((line, "yellow"))

    def closing(self, command: str) -> None:
        self._heading("Look around")
        self._command(command, "demo --serve", "keep the console and MCP running")
        self._heading("Try your own mail")
        self._command(command, "import PATH", ".eml files, folders or documents")
        self._command(command, "search WORDS", "find a file and its page")
        self._command(command, "init", "connect your mailbox, step by step")

    def serving(self, access: DemoAccess) -> None:
        self._heading("Open the console")
        self._unwrapped_line((access.sign_in_link, "cyan"))
        self.note("The link works once. After that, sign in with the token below.")
        self._heading("Connect an MCP client")
        self._unwrapped_line("URL    ", (access.mcp_url, "cyan"))
        self._unwrapped_line("Token  ", (access.token, "cyan"))
        self.note("Send it in the header Authorization: Bearer TOKEN.")
        self._heading("Ctrl-C stops the demo and deletes its data.")

    def _heading(self, text: str) -> None:
        self._console.print()
        self._console.print(text, style="bold")

    def _command(self, command: str, arguments: str, purpose: str) -> None:
        self._unwrapped_line((f"{command} {arguments:16}", "cyan"), (f"# {purpose}", "dim"))

    def _unwrapped_line(self, *parts: str | tuple[str, str]) -> None:
        self._console.print(Text.assemble("   ", *parts), soft_wrap=True)

    def _line(self, *parts: str | tuple[str, str], indent: int = 3) -> None:
        self._console.print(Padding.indent(Text.assemble(*parts), indent))
