"""Prints the text of `init`, and asks its questions."""

from collections.abc import Callable
from textwrap import fill
from typing import TypeVar

import typer

from pipeline.errors import InvalidArgument
from postroom.cli.terminal import print_line, rich_console, sanitize

T = TypeVar("T")

MAX_WIDTH = 100


def say(text: str, style: str | None = None) -> None:
    """Wraps each line between words, so that a URL or a path stays whole. An indented line is a command, left as is."""
    width = min(rich_console().width, MAX_WIDTH)
    for line in sanitize(text).split("\n"):
        wrapped = line if line.startswith(" ") else fill(line, width, break_long_words=False, break_on_hyphens=False)
        print_line(wrapped, style)


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def warn(text: str) -> None:
    say(text, "yellow")


def ask(question: str, parse: Callable[[str], T], default: str | None = None) -> T:
    """Asks again for as long as `parse` rejects the answer."""
    while True:
        try:
            return parse(typer.prompt(question, default, show_default=bool(default)).strip())
        except InvalidArgument as error:
            warn(str(error))
