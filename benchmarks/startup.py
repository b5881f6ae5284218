"""How long `postroom --help` and `postroom mcp` take to answer, beside importing the library that each is built on.

Usage: python -m benchmarks.startup [RUNS [REVISION]]. Each time is from starting a process to its line of output, so
none includes Python's exit. The commands take turns.

With a git revision, it also times `search` and `read` as whole commands, exit included, beside that revision's. Both
run with this environment's libraries and with bytecode caches, each on a home that it filled itself.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.temporary_home import COMMAND, TemporaryHome
from postroom.demo.documents import pdf

ROOT = Path(__file__).parents[1]
# No `search` or `read` can be faster than importing these. Garbage collection and Python's exit are left out.
LIBRARIES = "import gc, os; gc.disable(); import typer, pydantic_settings, sqlalchemy, rich.console; os._exit(0)"
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
SEARCH = {"name": "search_attachments", "arguments": {"query": "7731"}}


def first_line(*command: str) -> float:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        took = time.perf_counter() - started
        process.stdout.read()
    if process.returncode:
        raise SystemExit(f"{command} failed.")
    return took


def importing(module: str) -> float:
    return first_line(sys.executable, "-c", f"import {module}; print(flush=True)")


def mcp_replies() -> Iterator[float]:
    """Times the replies to the handshake, to the request for the list of tools, and to a search."""
    started = time.perf_counter()
    with subprocess.Popen([COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)

        def ask(method: str, params: object, expected: str) -> float:
            send(id=method, method=method, params=params)
            if expected not in (reply := server.stdout.readline()):
                raise SystemExit(f"The reply to {method} was: {reply}")
            return time.perf_counter() - started

        yield ask("initialize", HELLO, "serverInfo")
        send(method="notifications/initialized")
        yield ask("tools/list", {}, "read_attachment")
        yield ask("tools/call", SEARCH, "invoice.pdf")


def compare_with_revision(revision: str, file: Path, runs: int) -> None:
    folder = file.parent
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "earlier", filter="data")
    trees = {"now": ROOT, "then": folder / "earlier"}
    caching = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def python(side: str, *arguments: str | Path) -> str:
        env = caching | {"POSTROOM_HOME": str(folder / side), "PYTHONPATH": str(trees[side])}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True).stdout

    commands: dict[tuple[str, str], list[str]] = {("libraries", "now"): ["-c", LIBRARIES]}
    for side in trees:
        python(side, "-m", "postroom", "import", file)
        id = json.loads(python(side, "-m", "postroom", "search", "7731", "--json"))["id"]
        commands["search", side] = ["-m", "postroom", "search", "7731"]
        commands["read", side] = ["-m", "postroom", "read", id]
    took: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(1 + runs):  # the first round writes the bytecode caches, and is not counted
        for (name, side), arguments in commands.items():
            started = time.perf_counter()
            printed = python(side, *arguments)
            took[name, side].append(time.perf_counter() - started)
            if name != "libraries" and "Invoice 7731" not in printed:
                raise SystemExit(f"`postroom {name}` printed: {printed}")
    for label, name, baseline in (
        ("`postroom search`", "search", "search"),
        ("`postroom read`", "read", "read"),
        ("Importing their libraries alone", "libraries", "search"),
    ):
        own, earlier = (statistics.median(took[each][1:]) * 1000 for each in ((name, "now"), (baseline, "then")))
        print(f"| {label} | {own:.0f} ms | `{baseline}` at {revision}: {earlier:.0f} ms | {own / earlier:.2f} |")


def main(runs: int, revision: str | None) -> None:
    took: dict[str, list[float]] = defaultdict(list)
    replies = ("`postroom mcp`, first reply", "and its list of tools", "and its first search")
    with TemporaryHome() as home:
        (home.folder / "invoice.pdf").write_bytes(pdf("Invoice 7731"))
        home.run("import", home.folder / "invoice.pdf")
        for _ in range(runs):
            took["typer"].append(importing("typer"))
            took["`postroom --help`"].append(first_line(COMMAND, "--help"))
            took["mcp.server"].append(importing("mcp.server"))
            for name, seconds in zip(replies, mcp_replies(), strict=True):
                took[name].append(seconds)
        print("| Start, median | Time | Baseline | Ratio |")
        for name, module in [("`postroom --help`", "typer"), *((name, "mcp.server") for name in replies)]:
            own, floor = (statistics.median(took[each]) * 1000 for each in (name, module))
            print(f"| {name} | {own:.0f} ms | `import {module}`: {floor:.0f} ms | {own / floor:.2f} |")
        if revision:
            compare_with_revision(revision, home.folder / "invoice.pdf", runs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 15, sys.argv[2] if len(sys.argv) > 2 else None)
