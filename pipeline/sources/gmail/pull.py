"""Pulls Gmail's notifications from a Pub/Sub subscription, which needs no public URL."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

import httpx

from pipeline.errors import InvalidArgument, NeedsAuth, PostroomError, Unavailable
from pipeline.failure_words import connection_failure
from pipeline.minimum_rate import minimum_rate_hook
from pipeline.model import Json
from pipeline.settings import Settings
from pipeline.sources.gmail.auth.authorization import access_token, build_credentials
from pipeline.sources.gmail.auth.credentials import read_credentials
from pipeline.sources.gmail.push import parse_address
from pipeline.sources.gmail.replies import Permissions, PullReply, Reply
from pipeline.sources.protocol import Finding

SCOPE = "https://www.googleapis.com/auth/pubsub"
CONSUME = "pubsub.subscriptions.consume"  # the IAM permission that pulling requires
MAX_MESSAGES = 500  # the ack ids must fit in one acknowledgement request of 512 kB
TIMEOUT = httpx.Timeout(120, connect=20)  # Pub/Sub keeps a pull open while it has no messages
IDLE_SECONDS = 1  # the pause after an empty pull, which Pub/Sub can also return immediately

R = TypeVar("R", bound=Reply)


def pull(settings: Settings, on_change: Callable[[Iterable[str]], None], stopped: threading.Event) -> None:
    with closing(_PubSubClient(settings)) as subscription:
        while not stopped.is_set():
            received = subscription.call("pull", {"maxMessages": MAX_MESSAGES}, PullReply).received_messages
            if stopped.is_set():
                return  # Pub/Sub redelivers unacknowledged messages
            on_change(sorted({address for each in received if (address := parse_address(each.message.data))}))
            if received:
                subscription.call("acknowledge", {"ackIds": [each.ack_id for each in received]}, Reply)
            else:
                stopped.wait(IDLE_SECONDS)


def check_pull(settings: Settings) -> Iterator[Finding]:
    if not settings.gmail_subscription:
        return
    try:
        with closing(_PubSubClient(settings)) as subscription:
            granted = subscription.call("testIamPermissions", {"permissions": [CONSUME]}, Permissions).permissions
    except PostroomError as error:
        yield Finding(False, str(error))
        return
    name = settings.gmail_subscription
    yield (Finding(True, f"Postroom may pull from {name}.") if CONSUME in granted else Finding(False, _denied(name)))


class _PubSubClient:
    """Never raises `NeedsAuth`: the mailboxes' credentials are fine, and retries succeed once the role is fixed."""

    def __init__(self, settings: Settings) -> None:
        self._name = settings.gmail_subscription or ""
        if not re.fullmatch(r"projects/[\w.:-]+/subscriptions/[\w.~+%-]+", self._name):
            raise InvalidArgument("Set POSTROOM_GMAIL_SUBSCRIPTION to a whole name: projects/ID/subscriptions/NAME.")
        path = settings.gmail_pull_credentials
        stored = read_credentials(path.expanduser()) if path else None
        if stored is None or stored["type"] == "client":  # an OAuth client file cannot sign in without a user
            raise InvalidArgument("Set POSTROOM_GMAIL_PULL_CREDENTIALS to a service account's key file.")
        self._credentials = build_credentials(stored, [SCOPE])
        self._url = f"{settings.pubsub_api_url}/v1/{self._name.replace('%', '%25')}"
        self._client = httpx.Client(timeout=TIMEOUT, event_hooks={"request": [minimum_rate_hook]})

    def call(self, method: str, body: Json, model: type[R]) -> R:
        try:
            token = access_token(self._credentials, "POSTROOM_GMAIL_PULL_CREDENTIALS", "Put a new key in that file.")
            reply = self._client.post(f"{self._url}:{method}", json=body, headers={"Authorization": f"Bearer {token}"})
        except NeedsAuth as error:
            raise Unavailable(str(error)) from None
        except httpx.HTTPError as error:
            raise Unavailable(f"Cannot reach Pub/Sub ({connection_failure(error)}). Check the network.") from None
        if method == "pull" and reply.status_code == 504:  # DEADLINE_EXCEEDED: no message arrived in time
            return model()
        if reply.status_code == 403:
            raise Unavailable(_denied(self._name))
        if reply.status_code == 404:
            raise Unavailable(f"There is no {self._name}. Create it, set never to expire, or correct its name.")
        if reply.status_code == 400:
            raise Unavailable(f"Pub/Sub refuses to serve {self._name}. Check that its delivery type is Pull.")
        if not reply.is_success:
            raise Unavailable(f"Pub/Sub is not available (HTTP {reply.status_code}).")
        try:
            return model.model_validate_json(reply.content)
        except ValueError:
            raise Unavailable("Something other than Pub/Sub answered. Check POSTROOM_PUBSUB_API_URL.") from None

    def close(self) -> None:
        self._client.close()


def _denied(name: str) -> str:
    return (
        f"Postroom may not pull from {name}. Check that it exists and that the Pub/Sub API is on, and give "
        "the account in POSTROOM_GMAIL_PULL_CREDENTIALS the role Pub/Sub Subscriber on it."
    )
