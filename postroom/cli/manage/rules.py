"""`postroom rule`."""

from typing import Annotated

import typer

from pipeline.errors import InvalidArgument
from pipeline.model import OPERATOR, Origin
from postroom.cli.dates import parse_since
from postroom.cli.options import AsJson
from postroom.cli.query_arguments import find_unknown_option
from postroom.cli.terminal import open_program, print_json, print_line, print_note, sanitize_line

app = typer.Typer(help="Send what matches to a webhook, or tag or move it.", no_args_is_help=True)

_ORIGINS_HELP = "live, upload, backfill, import or reprocess. May be repeated. Default: live and upload."


def _check_query(query: str | None) -> str | None:
    """Rejects an option as the query. With `--query $UNSET`, Typer takes the next option as the value."""
    if query and find_unknown_option([query]):
        raise typer.BadParameter(f"{query!r} is an option, so the query is missing.")
    return query


Name = Annotated[str, typer.Argument(metavar="NAME", help="The rule's name.")]
Origins = Annotated[
    list[Origin] | None, typer.Option("--origin", metavar="ORIGIN", case_sensitive=False, help=_ORIGINS_HELP)
]
Sent = Annotated[bool, typer.Option("--sent", help="Fire for sent mail too.")]


@app.command()
def add(
    name: Name,
    query: Annotated[
        str, typer.Option(metavar="Q", callback=_check_query, help='Which attachments, as for `list`. "" takes all.')
    ],
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="Where to POST each event.")] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Tag each file. May be repeated.")
    ] = None,
    move: Annotated[str | None, typer.Option(metavar="FOLDER", help="Move its message there.")] = None,
    label: Annotated[
        str | None, typer.Option("--label", metavar="LABEL", help="Give its message this Gmail label.")
    ] = None,
    origins: Origins = None,
    sent: Sent = False,
) -> None:
    """Send new matching events to a URL, and then tag or move. Prints the secret that signs them, only this once."""
    from pipeline.search.matching.rule_triggers import DEFAULT_ORIGINS, Trigger
    from pipeline.store.catalog.rule_actions import RuleActions

    with open_program() as program:
        trigger = Trigger(query, origins or DEFAULT_ORIGINS, sent)
        secret = program.rules.add(OPERATOR, name, trigger, url, RuleActions(tags or (), move, label))
    if url:
        print(secret)
    else:
        print_note(f"The rule {name} is added. It acts on new files while `postroom serve` or `postroom worker` runs.")


@app.command("list")
def list_rules(as_json: AsJson = False) -> None:
    """Show each rule. Counts its delivered, waiting and failed events, and gives its last error."""
    with open_program() as program:
        rules = program.library.rules(OPERATOR)
    for each in rules:
        if as_json:
            print_json(each.record())
            continue
        print_line(
            sanitize_line(f"{each.name} -> {', then '.join(filter(None, (each.receiver, each.actions)))}"), style="bold"
        )
        details = (
            f"Query: {each.query or '(all)'}",
            f"Origins: {', '.join(each.origins)}{', with sent mail' if each.sent else ''}",
            f"Delivered {each.delivered:,}, waiting {each.waiting:,}, failed {each.failed:,}",
            each.actions and f"Actions waiting {each.actions_waiting:,}, failed {each.actions_failed:,}",
            each.problem,
        )
        for line in filter(None, details):
            print_line(f"  {sanitize_line(line)}")
    if not (rules or as_json):
        print_note("There are no rules. `postroom rule add` makes one.")


@app.command("test")
def preview_rule(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A stored rule.")] = None,
    query: Annotated[
        str | None, typer.Option(metavar="Q", callback=_check_query, help="A query to try before adding its rule.")
    ] = None,
    origins: Origins = None,
    sent: Sent = False,
    since: Annotated[str, typer.Option(metavar="DATE", help="How far back to look.")] = "30d",
    as_json: AsJson = False,
) -> None:
    """Show the past events that a rule would have fired for. Nothing is sent."""
    from pipeline.search.matching.rule_triggers import DEFAULT_ORIGINS, Trigger

    if (name is None) == (query is None) or (name is not None and (origins or sent)):
        raise InvalidArgument("Give either a rule's name, or --query with any --origin and --sent.")
    start = parse_since(since)
    trigger = Trigger(query or "", origins or DEFAULT_ORIGINS, sent)
    trigger.check()
    with open_program() as program:
        if name is not None:
            trigger = program.library.rule_trigger(OPERATOR, name)
        events = program.library.triggered_events(OPERATOR, trigger, start)
    for event in events:
        if as_json:
            print_json(event.record())
        else:
            filename = event.attachment.filename if event.attachment else ""
            line = f"{event.at:%Y-%m-%d %H:%M} {event.type} {event.attachment_id} {filename}"
            print_line(sanitize_line(line))
    count = len(events)
    print_note(f"Events since {start:%Y-%m-%d} with the origin {' or '.join(trigger.origins)} that match: {count:,}.")
    if not events and name is None and not origins:
        print_note("To try the query on older mail and imports, add: --origin backfill --origin import")


@app.command()
def remove(name: Name) -> None:
    """Remove a rule, with the deliveries that still wait."""
    with open_program() as program:
        undelivered = program.rules.remove(OPERATOR, name)
    print_note(f"The rule {name} is removed. Events that it had not delivered: {undelivered:,}.")


@app.command()
def replay(
    name: Name,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Send every matching event since then, delivered or not.")
    ] = None,
) -> None:
    """Repeat the deliveries and actions that failed or are waiting. Each keeps its webhook-id."""
    start = None if since is None else parse_since(since)
    with open_program() as program:
        count = program.rules.replay(OPERATOR, name, start)
    print_note(f"Events queued again: {count:,}. They leave while `postroom serve` or `postroom worker` runs.")
