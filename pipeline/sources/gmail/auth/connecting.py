"""Gets and verifies a mailbox's credentials from an OAuth client, service account or authorized user file."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from pipeline.errors import NeedsAuth, Unavailable
from pipeline.model import Json, now
from pipeline.settings import Settings
from pipeline.sources.gmail.auth.credentials import (
    COMPOSE_SCOPE,
    DRIVE_SCOPE,
    MODIFY_SCOPE,
    chosen_scopes,
    load_credentials,
)
from pipeline.sources.protocol import Account, SignInPrompt


def obtain_credentials(
    path: Path, address: str, settings: Settings, person: SignInPrompt, *, drive: bool = False, write: bool = False
) -> Json:
    stored = load_credentials(path, address, settings)
    choices = {"drive": drive, "write": write, "file": str(path.absolute())}  # for the reconnect command in errors
    if stored["type"] == "client":
        from pipeline.sources.gmail.auth.sign_in import sign_in

        stored = sign_in(stored, address, *sign_in_scopes(choices), person)
    return verified_credentials(stored, choices, address, settings, person.tell)


def sign_in_scopes(choices: Json) -> tuple[list[str], list[str]]:
    """Returns the scopes that are required, and those that the user may refuse."""
    return chosen_scopes(choices), [MODIFY_SCOPE] if choices["write"] else []


def verified_credentials(
    stored: Json, choices: Json, address: str, settings: Settings, tell: Callable[[str], None]
) -> Json:
    """Verifying now reports a wrong account or missing delegation before it can replace working credentials."""
    from pipeline.sources.gmail.api import GmailApi
    from pipeline.sources.gmail.auth.authorization import access_token, build_credentials, google_credentials
    from pipeline.sources.gmail.failures import reconnect_advice

    drive, write = choices["drive"], choices["write"]
    is_token_file = stored["type"] == "authorized_user" and not stored.get("signed_in")
    account = Account(address, stored | choices, now(), lambda _: None)
    try:
        with closing(GmailApi(account, settings)) as api:
            api.profile()
    except Unavailable as error:
        if isinstance(error, NeedsAuth) or write or not is_token_file:
            raise
        tell(f"The credentials of {address} could not be checked. {error} Run `postroom doctor` later.")
    advice = reconnect_advice(address, account.credentials)
    if drive and stored["type"] == "service_account":
        access_token(google_credentials(account, [DRIVE_SCOPE]), address, advice)
    if write:
        advice = f"--write needs the scope {COMPOSE_SCOPE}. {advice}"
        access_token(build_credentials(stored, [COMPOSE_SCOPE], address, require_scopes=True), address, advice)
    return account.credentials
