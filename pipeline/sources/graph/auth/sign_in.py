"""Delegated sign-in: a user signs in to read their own mailbox or one that is shared with them."""

import secrets
import time
import warnings
from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import InvalidArgument
from pipeline.model import Json, now
from pipeline.settings import Settings
from pipeline.sources.graph.auth.access_tokens import error_codes, handle_unreadable_reply, msal_application, scope_url
from pipeline.sources.graph.auth.credentials import app_registration, permissions
from pipeline.sources.graph.client import GraphClient, query
from pipeline.sources.graph.failures import AccessDenied
from pipeline.sources.protocol import Account, SignInPrompt

CONSENT_ADVICE = "An administrator may have to grant consent, under the app's API permissions."
ADVICE = {
    "AADSTS530035": "The tenant blocks device codes. Leave out --device-code.",
    "AADSTS7000218": "Register http://localhost under Mobile and desktop applications, and allow public client flows.",
    "AADSTS700016": "Check --client-id and --tenant.",
    "AADSTS50194": "The app belongs to one tenant, so give --tenant.",
    "AADSTS50059": "The app belongs to one tenant, so give --tenant.",
    "AADSTS65001": CONSENT_ADVICE,
    "access_denied": CONSENT_ADVICE,
}


@dataclass
class DelegatedSignIn:
    person: SignInPrompt
    client_id: str
    tenant: str | None = None
    user: str | None = None  # the account that signs in, if it is not the mailbox's owner
    device_code: bool = False
    write: bool = False
    _replies: dict[str, Json] = field(default_factory=dict, repr=False)  # each user's tokens, reused across mailboxes

    def credentials(self, address: str, settings: Settings) -> Json:
        stored = delegated_registration(address, self.client_id, self.tenant, self.user, self.write, self.device_code)
        user = stored["user"]
        if user not in self._replies or not self._grants_permissions(self._replies[user], stored):
            self._replies[user] = self._sign_in(address, stored, settings)
        return verified_credentials(address, stored, self._replies[user], settings)

    def _grants_permissions(self, reply: Json, stored: Json) -> bool:
        granted = {name.rpartition("/")[2].lower() for name in reply.get("scope", "").split()}
        return all(name.lower() in granted for name in permissions(stored))

    def _sign_in(self, address: str, stored: Json, settings: Settings) -> Json:
        if not self.device_code:
            begun = begin_sign_in(address, stored, settings, self.person.port)
            return finish_sign_in(address, stored, settings, begun, self.person.visit(begun["auth_uri"]))
        app, user = msal_application(address, stored, settings), stored["user"]
        with handle_unreadable_reply():
            reply: Json = app.initiate_device_flow(_scopes(stored, settings))
            if "user_code" in reply:
                self.person.tell(f"Open {reply['verification_uri']}, enter {reply['user_code']} and sign in as {user}.")
                reply = app.acquire_token_by_device_flow(reply)
        return _check_granted(reply, user)


def delegated_registration(
    address: str, client_id: str, tenant: str | None, user: str | None, write: bool, device_code: bool = False
) -> Json:
    """Returns the stored credentials without their tokens."""
    user = (user or address).strip().lower()
    fields = {"kind": "user", "user": user, "shared": user != address, "device_code": device_code, "write": write}
    return app_registration(address, client_id, tenant) | fields


def begin_sign_in(address: str, stored: Json, settings: Settings, port: int, state: str | None = None) -> Json:
    """The user opens the result's `auth_uri`."""
    app = msal_application(address, stored, settings)
    # Microsoft ignores the port of a localhost redirect URI, and its console rejects http://127.0.0.1.
    redirect_uri = f"http://localhost:{port}"
    with handle_unreadable_reply(), warnings.catch_warnings():
        # msal recommends form_post, but then the user would have no URL to paste. PKCE protects the code.
        warnings.filterwarnings("ignore", "response_mode=")
        begun: Json = app.initiate_auth_code_flow(
            _scopes(stored, settings), redirect_uri, state, login_hint=stored["user"]
        )
    return begun


def finish_sign_in(address: str, stored: Json, settings: Settings, begun: Json, answer: dict[str, str]) -> Json:
    """`answer` holds the query parameters of Microsoft's redirect. Returns the reply with the tokens."""
    if answer.get("state") != begun["state"]:
        raise InvalidArgument("That address belongs to another sign-in. Run the command again.")
    app = msal_application(address, stored, settings)
    with handle_unreadable_reply():
        return _check_granted(app.acquire_token_by_auth_code_flow(begun, answer), stored["user"])


def verified_credentials(address: str, stored: Json, reply: Json, settings: Settings) -> Json:
    """Checks that the right user signed in, and that this user can open the mailbox."""
    user = stored["user"]
    stored = stored | {
        "refresh_token": reply["refresh_token"],
        "issued_at": time.time(),
        "sign_in": secrets.token_hex(8),
    }
    client = GraphClient(Account(address, stored, now(), stored.update), settings)
    signed_in = reply.get("id_token_claims", {}).get("preferred_username", "someone else").lower()
    if signed_in != user and not _is_own_mailbox(client, user):
        raise InvalidArgument(
            f"You signed in as {signed_in}, not as {user}. Run the command again and choose that account. "
            f"If the mailbox is shared with you, add --user {signed_in}."
        )
    _inbox_id(client, client.mailbox)
    return stored


def _scopes(stored: Json, settings: Settings) -> list[str]:
    # Mail.Read.Shared also reads the user's own mail, but subscribing to that mail requires Mail.Read.
    names = {*permissions(stored), *permissions(stored | {"shared": False})}
    return [scope_url(name, settings) for name in sorted(names)]


def _check_granted(reply: Json, user: str) -> Json:
    if "refresh_token" not in reply:
        reason = error_codes(reply) if "error" in reply else "no lasting access was granted"
        advice = next((text for code, text in ADVICE.items() if code in reason.split()), "Run the command again.")
        raise InvalidArgument(f"The sign-in as {user} failed ({reason}). {advice}")
    return reply


def _is_own_mailbox(client: GraphClient, address: str) -> bool:
    """Compares inbox ids, because a user's sign-in name can differ from their mail address."""
    own = _inbox_id(client, client.api.me)
    try:
        return own == _inbox_id(client, client.api.users.by_user_id(address))
    except AccessDenied:
        return False


def _inbox_id(client: GraphClient, mailbox: Any) -> str:
    return str(client.json(query(mailbox.mail_folders.by_mail_folder_id("inbox"), select=["id"]))["id"])
