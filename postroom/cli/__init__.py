"""The `postroom` command. Each command imports what it needs when it runs, so that `--help` is fast."""

import io
import os
import sys
from typing import Annotated

import typer

from pipeline.errors import PostroomError
from postroom.cli import connect, init, mail, tags
from postroom.cli.access import ibans, passwords
from postroom.cli.connect import disconnect, mailbox
from postroom.cli.manage import (
    audit,
    doctor,
    erase,
    import_files,
    rebuild,
    reindex,
    reprocess,
    retry,
    rotate_key,
    rules,
    status,
)
from postroom.cli.read import compare, events, export, files, invoices, people, search, thread
from postroom.cli.run import console, demo, mcp, serve, service, setup, tokens
from postroom.cli.terminal import print_error

# Rich help would take longer to import than everything else that `--help` needs.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
# In a query, `-draft` excludes a word and is not an option. `query_arguments` rejects real unknown options.
_QUERY_COMMAND_SETTINGS = {"ignore_unknown_options": True}

app.command("init")(init.init)
app.command("demo")(demo.demo)
app.command("import")(import_files.import_paths)
app.command("serve")(serve.serve)
app.add_typer(service.app, name="service")
app.command("console")(console.console)
app.command("worker")(serve.worker)
app.command("mcp")(mcp.mcp)
app.command("setup")(setup.setup)
app.command("search", context_settings=_QUERY_COMMAND_SETTINGS)(search.search)
app.command("list", context_settings=_QUERY_COMMAND_SETTINGS)(search.list_attachments)
app.command("invoices", context_settings=_QUERY_COMMAND_SETTINGS)(invoices.invoices)
app.command("totals", context_settings=_QUERY_COMMAND_SETTINGS)(invoices.totals)
app.command("read")(files.read)
app.command("thread")(thread.thread)
app.command("person")(people.person)
app.command("waiting", context_settings=_QUERY_COMMAND_SETTINGS)(people.waiting)
app.command("compare")(compare.compare)
app.command("get")(files.get)
app.command("link")(files.link)
app.command("export", context_settings=_QUERY_COMMAND_SETTINGS)(export.export)
app.command("events", context_settings=_QUERY_COMMAND_SETTINGS)(events.events)
app.add_typer(tags.app, name="tag")
app.add_typer(mail.app, name="mail")
app.add_typer(rules.app, name="rule")
app.add_typer(passwords.app, name="password")
app.add_typer(ibans.app, name="iban")
app.command("status")(status.status)
app.command("doctor")(doctor.doctor)
app.command("reprocess", context_settings=_QUERY_COMMAND_SETTINGS)(reprocess.reprocess_files)
app.command("retry")(retry.retry_failures)
app.command("erase", context_settings=_QUERY_COMMAND_SETTINGS)(erase.erase_files)
app.command("rebuild")(rebuild.rebuild)
app.command("reindex")(reindex.reindex)
app.command("audit")(audit.audit)
app.command("rotate-key")(rotate_key.rotate_key)
app.add_typer(connect.app, name="connect")
app.add_typer(mailbox.app, name="mailbox")
app.command("disconnect")(disconnect.disconnect)
app.add_typer(tokens.app, name="token")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"postroom {version('postroom')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Search, read and download every attachment of your mail. To start, run: postroom init"""
    from pipeline.operating_system.console import use_utf8_when_redirected

    use_utf8_when_redirected()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            # On Windows, Typer expands wildcards and variables itself. That suits paths, but would change a query.
            app(prog_name="postroom", windows_expand_args=sys.argv[1:2] == ["import"])
        finally:
            sys.stdout.flush()
    except (PostroomError, OSError) as error:
        from pipeline.operating_system.console import is_closed_output

        if not is_closed_output(error):
            print_error(error)
        # Discard unwritten output. Python would try to flush it again at exit, and print an error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
