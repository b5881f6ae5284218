"""`postroom console`."""

from postroom.cli.terminal import open_program, print_note


def console() -> None:
    """Print a link that signs one browser in to the console."""
    with open_program() as program:
        server = program.server_address()
        print(program.sign_in_link(server.url))
    print_note("It works once, within an hour.")
    if warning := server.warning():
        print_note(warning)
