"""`postroom service`."""

from typing import Annotated

import typer

from pipeline.model import DEFAULT_PORT
from postroom.cli.options import AsJson
from postroom.cli.terminal import print_json, print_line, print_note, sanitize

app = typer.Typer(help="Run `serve` in the background, from login on.", no_args_is_help=True)


@app.command()
def install(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Default: as before, or 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help=f"The port to listen on. Default: as before, or {DEFAULT_PORT}."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the service of another home folder.")] = False,
    wait: Annotated[bool, typer.Option(help="Wait up to a minute for the service to answer.")] = True,
) -> None:
    """Start or restart the service, and start it at each login."""
    from pipeline.settings import load_settings
    from postroom.clients.launch import unsaved_settings_warnings
    from postroom.service import control

    settings = load_settings()
    service = control.install(settings.home, host, port, replace=replace)
    print_line(sanitize(f"Postroom now starts when you log in. Its log is {service.log_file}"))
    for warning in unsaved_settings_warnings(settings, "the service"):
        print_note(warning)
    if wait:
        print_line(f"It is serving at {control.wait_for_answer(service)}. To sign in, run `postroom console`.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the service's state. Exit with 1 unless it answers."""
    from postroom.service import control

    found, file = control.status(), control.service_manager().file
    if as_json:
        print_json(
            {
                "installed": found is not None,
                "enabled": bool(found and found.enabled),
                "running": bool(found and found.running),
                "answering": bool(found and found.url),
                "url": found and found.url,
                "home": found and str(found.service.home),
                "host": found and found.service.host,
                "port": found and found.service.port,
                "log": found and str(found.service.log_file),
                "file": found and str(file),
            }
        )
    elif found is None:
        print_line("The service is not installed. To install it, run `postroom service install`.")
    else:
        rows = {
            "Installed": file,
            "At login": "yes" if found.enabled else "no (run `postroom service install` again)",
            "Running": "yes" if found.running else "no",
            "Answering": found.url or "no",
            "Home": found.service.home,
            "Log": found.service.log_file,
        }
        for label, value in rows.items():
            print_line(sanitize(f"{label + ':':<11}{value}"))
    raise typer.Exit(0 if found and found.url else 1)


@app.command()
def uninstall() -> None:
    """Stop and remove the service. Your data stays."""
    from postroom.service import control

    if service := control.uninstall():
        print_line(sanitize(f"The service is removed. Its data and its log are still in {service.home}."))
    else:
        print_line("The service is not installed.")
