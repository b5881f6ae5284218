"""The `postroom` command. Each command imports what it needs when it runs, so that it starts fast."""

import atexit
import gc
import io
import os
import sys

# These spend most of their time on imports, and close all that they open.
_SHORT_COMMANDS = {"search", "read", "thread", "link"}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else None
    if command in _SHORT_COMMANDS:
        _tune_for_short_run()
    from pipeline.errors import PostroomError
    from postroom.cli.commands import build_cli
    from postroom.cli.terminal import print_error

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            # On Windows, Typer expands wildcards and variables itself. That suits paths, but would change a query.
            build_cli(command)(prog_name="postroom", windows_expand_args=command == "import")
        finally:
            sys.stdout.flush()
    except (PostroomError, OSError) as error:
        from pipeline.operating_system.console import is_closed_output

        if not is_closed_output(error):
            print_error(error)
        # Discard unwritten output. Python would try to flush it again at exit, and print an error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _tune_for_short_run() -> None:
    # Imports make many objects and almost no garbage. Python would search them often, and again at its exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Pydantic would read the metadata of every installed package to find its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
