"""The Gmail API calls that Postroom makes. Each returns a validated reply or raises one of `pipeline.errors`."""

import json
import time
from collections.abc import Collection
from http.client import HTTPException
from typing import TypeVar

import httplib2
from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError, TransportError
from google_auth_httplib2 import AuthorizedHttp
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc
from googleapiclient.errors import HttpError
from googleapiclient.http import HttpRequest, MediaUpload

from pipeline.errors import NeedsAuth, Unavailable
from pipeline.failure_words import connection_failure
from pipeline.minimum_rate import TooSlow
from pipeline.model import Json
from pipeline.settings import Settings
from pipeline.sources.gmail import failures
from pipeline.sources.gmail.auth.authorization import google_credentials
from pipeline.sources.gmail.auth.credentials import GMAIL_SCOPE
from pipeline.sources.gmail.replies import (
    HistoryPage,
    LabelList,
    MessagePage,
    MessageRef,
    Profile,
    RawMessage,
    Reply,
    Summary,
    Watch,
)
from pipeline.sources.gmail.transport import google_http
from pipeline.sources.protocol import Account

PAGE_SIZE = 500  # Gmail's maximum
QUOTA_UNITS = {"getProfile": 1, "labels.list": 1, "history.list": 2, "messages.list": 5, "stop": 50, "watch": 100}
QUOTA_UNITS |= {"drafts.create": 10, "messages.send": 100, "messages.modify": 5}
SUMMARY_UNITS = 20  # the quota cost of fetching a message without its content
RETRY_SECONDS = (0.25, 1.0)

R = TypeVar("R", bound=Reply)


class GmailApi:
    """This class is not thread-safe: threads that share a connection can receive each other's replies."""

    def __init__(self, account: Account, settings: Settings, credentials: Credentials | None = None) -> None:
        """Without `credentials`, it uses the account's credentials for reading."""
        self._address = account.address.lower()
        self._advice = failures.reconnect_advice(self._address, account.credentials)
        self._spend = account.spend
        self._units = QUOTA_UNITS | {"messages.get": settings.gmail_fetch_units}
        self._owner_checked = False
        credentials = credentials or google_credentials(account, [GMAIL_SCOPE])
        self._http = AuthorizedHttp(credentials, google_http(), max_refresh_attempts=1)
        # Unlike the `api_endpoint` option, the root URL also changes the upload and batch URLs.
        description = json.loads(get_static_doc("gmail", "v1")) | {"rootUrl": f"{settings.gmail_api_url}/"}
        self._users = build_from_document(description, http=self._http).users()
        self._history = self._users.history()
        self._messages = self._users.messages()

    def profile(self) -> Profile:
        try:
            profile = self._send(self._users.getProfile(userId="me"), Profile)
        except failures.RequestRejected as error:
            # The error affects the whole mailbox. Callers must not mistake it for a rejection of their own request.
            raise Unavailable(str(error)) from None
        if (owner := profile.email_address.lower()) != self._address:
            raise NeedsAuth(f"The credentials given for {self._address} belong to {owner}. {self._advice}")
        self._owner_checked = True
        return profile

    def watch(self, topic: str) -> Watch:
        # There is no label filter, because mail that a Gmail filter archives never has the INBOX label.
        return self._call(self._users.watch(userId="me", body={"topicName": topic}), Watch)

    def stop(self) -> None:
        request = self._users.stop(userId="me")
        request.postproc = lambda *_: {}  # the SDK returns the empty reply as either a dict or text
        self._call(request, Reply)

    def label_names(self) -> dict[str, str]:
        """Returns the names of user-created labels by id. A nested label's name is its full path."""
        labels = self._call(self._users.labels().list(userId="me"), LabelList).labels
        return {label.id: label.name for label in labels if label.type == "user"}

    def history(self, start: int, page_token: str | None) -> HistoryPage:
        request = self._history.list(
            userId="me",
            startHistoryId=start,
            historyTypes=["messageAdded", "messageDeleted", "labelAdded", "labelRemoved"],
            maxResults=PAGE_SIZE,
            pageToken=page_token,
        )
        return self._call(request, HistoryPage)

    def messages(
        self, query: str, page_token: str | None, *, size: int = PAGE_SIZE, spam_and_trash: bool = False
    ) -> MessagePage:
        request = self._messages.list(
            userId="me", q=query, maxResults=size, pageToken=page_token, includeSpamTrash=spam_and_trash
        )
        return self._call(request, MessagePage)

    def summary(self, id: str) -> Summary:
        return self._call(self._messages.get(userId="me", id=id, format="minimal"), Summary)

    def raw_message(self, id: str) -> RawMessage:
        return self._call(self._messages.get(userId="me", id=id, format="raw"), RawMessage)

    def modify(self, id: str, add: Collection[str], remove: Collection[str]) -> MessageRef:
        """Adds and removes labels in one step. httplib2 may send the request twice, which has the same result."""
        body = {"addLabelIds": sorted(add), "removeLabelIds": sorted(remove)}
        return self._call(self._messages.modify(userId="me", id=id, body=body), MessageRef)

    def upload_request(self, message: Json, content: MediaUpload, sending: bool) -> HttpRequest:
        """Builds the request and spends its quota. The caller runs it, because httplib2 could send it twice."""
        if not self._owner_checked:
            self.profile()
        self._spend(self._units["messages.send" if sending else "drafts.create"])
        if sending:
            return self._messages.send(userId="me", body=message, media_body=content)
        return self._users.drafts().create(userId="me", body={"message": message}, media_body=content)

    def close(self) -> None:
        self._http.close()

    def _call(self, request: HttpRequest, model: type[R]) -> R:
        # Without this check, the wrong credentials file would put one person's mail in a mailbox that others can read.
        if not self._owner_checked:
            self.profile()
        return self._send(request, model)

    def _send(self, request: HttpRequest, model: type[R], waits: tuple[float, ...] = RETRY_SECONDS) -> R:
        self._spend(SUMMARY_UNITS if model is Summary else self._units[request.methodId.removeprefix("gmail.users.")])
        # Exceptions are raised `from None` because their causes can quote a response of the token endpoint.
        try:
            return model.model_validate(request.execute())
        except HttpError as error:
            if not (waits and failures.is_transient(error)):
                raise failures.from_http(error, self._address, self._advice) from None
        except RefreshError as error:
            raise failures.from_refresh(error, self._address, self._advice) from None
        except TooSlow:
            self.close()
            raise
        except (OSError, HTTPException, httplib2.HttpLib2Error, TransportError) as error:
            self.close()  # a partly read reply would corrupt the next call
            raise Unavailable(f"Cannot reach Google ({connection_failure(error)}). Check the network.") from None
        except (ValueError, TypeError):  # google-auth raises TypeError for a 200 token reply that is not JSON
            raise Unavailable("Something other than Google answered. Check the network for a proxy.") from None
        time.sleep(waits[0])
        return self._send(request, model, waits[1:])
