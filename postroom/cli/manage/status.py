"""`postroom status`."""

from typing import TYPE_CHECKING

from pipeline.errors import Unavailable
from pipeline.model import OPERATOR
from postroom.cli.options import AsJson
from postroom.cli.terminal import open_program, print_json, print_note

if TYPE_CHECKING:
    from postroom.wiring import Program


def status(as_json: AsJson = False) -> None:
    """Show how fresh each mailbox is, and what is pending or failed."""
    from postroom.cli.views import show_mailboxes

    with open_program() as program:
        mailboxes = program.library.mailboxes(OPERATOR)
        queues = program.library.queues(OPERATOR)
        rules = program.library.rules(OPERATOR)
        index_problem = _index_problem(program)
    if as_json:
        for mailbox in mailboxes:
            print_json(mailbox.record())
    elif mailboxes:
        show_mailboxes(mailboxes)
    else:
        print_note("There are no mailboxes yet. Add one with `postroom init` or `postroom import PATH`.")
    shown = {mailbox.problem for mailbox in mailboxes}
    for queue in queues:
        if queue.problem and queue.problem not in shown:
            print_note(queue.problem)
    if index_problem:
        print_note(index_problem)
    for rule in rules:
        if rule.problem:
            print_note(f"Rule {rule.name}: {rule.problem}")


def _index_problem(program: "Program") -> str | None:
    from pipeline.search.index.backlog import measure_backlog

    try:
        backlog = measure_backlog(program.index)
    except Unavailable as error:
        return str(error)
    if not backlog.is_overdue:
        return None
    return f"Files that are not in the search index yet: {backlog.files:,}. For the cause, run `postroom doctor`."
