"""The list of commands, and the Typer application that is built from it."""

from importlib import import_module
from typing import Annotated

import typer

# Each command's function or Typer group, as `module:name` within `postroom.cli`.
COMMANDS = {
    "init": "init:init",
    "demo": "run.demo:demo",
    "import": "manage.import_files:import_paths",
    "serve": "run.serve:serve",
    "service": "run.service:app",
    "console": "run.console:console",
    "worker": "run.serve:worker",
    "mcp": "run.mcp:mcp",
    "setup": "run.setup:setup",
    "search": "read.search:search",
    "list": "read.search:list_attachments",
    "invoices": "read.invoices:invoices",
    "totals": "read.invoices:totals",
    "read": "read.files:read",
    "thread": "read.thread:thread",
    "person": "read.people:person",
    "waiting": "read.people:waiting",
    "compare": "read.compare:compare",
    "get": "read.files:get",
    "link": "read.files:link",
    "export": "read.export:export",
    "events": "read.events:events",
    "tag": "tags:app",
    "mail": "mail:app",
    "rule": "manage.rules:app",
    "password": "access.passwords:app",
    "iban": "access.ibans:app",
    "status": "manage.status:status",
    "doctor": "manage.doctor:doctor",
    "reprocess": "manage.reprocess:reprocess_files",
    "retry": "manage.retry:retry_failures",
    "erase": "manage.erase:erase_files",
    "rebuild": "manage.rebuild:rebuild",
    "reindex": "manage.reindex:reindex",
    "audit": "manage.audit:audit",
    "rotate-key": "manage.rotate_key:rotate_key",
    "connect": "connect:app",
    "mailbox": "connect.mailbox:app",
    "disconnect": "connect.disconnect:disconnect",
    "token": "run.tokens:app",
}
# In a query, `-draft` excludes a word and is not an option. `query_arguments` rejects real unknown options.
_QUERY_COMMANDS = {"search", "list", "invoices", "totals", "waiting", "export", "events", "reprocess", "erase"}


def build_cli(wanted: str | None = None) -> typer.Typer:
    """If `wanted` is a command, the application has only that one, and the modules of the others are not imported."""
    # Rich help would take longer to import than everything else that `--help` needs.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )
    app.callback()(_options)
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        module, _, attribute = COMMANDS[name].partition(":")
        command = getattr(import_module(f"postroom.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings={"ignore_unknown_options": name in _QUERY_COMMANDS})(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"postroom {version('postroom')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Search, read and download every attachment of your mail. To start, run: postroom init"""
    from pipeline.operating_system.console import use_utf8_when_redirected

    use_utf8_when_redirected()
