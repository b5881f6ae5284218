"""Drafts and sends mail through Gmail. Every message is streamed as an upload, so none is held in memory."""

import httpx
from googleapiclient.errors import HttpError
from googleapiclient.http import HttpRequest, MediaIoBaseUpload

from pipeline.errors import Forbidden, PostroomError, Unavailable
from pipeline.failure_words import connection_failure
from pipeline.minimum_rate import TooSlow
from pipeline.model import Json
from pipeline.settings import Settings
from pipeline.sources.composing import check_size, encoded_size, temporary_mime_file
from pipeline.sources.gmail import failures
from pipeline.sources.gmail.api import GmailApi
from pipeline.sources.gmail.auth.authorization import access_token, google_credentials
from pipeline.sources.gmail.auth.credentials import COMPOSE_SCOPE
from pipeline.sources.gmail.replies import MessageRef
from pipeline.sources.gmail.upload_transport import UploadTransport
from pipeline.sources.outbox import OutcomeUnknown, OutgoingMessage
from pipeline.sources.protocol import Account

MAX_MESSAGE_BYTES = 36_700_160  # bytes of encoded message, from the API's discovery document


class GmailOutbox:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._address = account.address
        self._can_write = bool(account.credentials.get("write"))
        self._advice = failures.reconnect_advice(account.address, account.credentials | {"write": True})
        self._credentials = google_credentials(account, [COMPOSE_SCOPE])
        self._api = GmailApi(account, settings)

    def check(self, mail: OutgoingMessage, sending: bool) -> None:
        if not self._can_write:
            raise Forbidden(f"{self._address} is connected read-only. {self._advice}")
        check_size(encoded_size(mail), MAX_MESSAGE_BYTES, "Gmail")

    def draft(self, mail: OutgoingMessage) -> str:
        return self._upload(mail, sending=False)

    def send(self, mail: OutgoingMessage) -> str | None:
        self._upload(mail, sending=True)
        return None

    def close(self) -> None:
        self._api.close()

    def _upload(self, mail: OutgoingMessage, sending: bool) -> str:
        self.check(mail, sending)
        thread = self._thread(mail)
        # Gmail takes the recipients from the headers, and removes Bcc itself.
        with temporary_mime_file(mail, with_bcc=True) as path, path.open("rb") as file:
            content = MediaIoBaseUpload(file, "message/rfc822", chunksize=-1, resumable=True)
            return self._execute(self._api.upload_request(thread, content, sending), sending)

    def _thread(self, mail: OutgoingMessage) -> Json:
        if not (mail.answers and mail.answers.source):
            return {}
        try:
            return {"threadId": self._api.summary(mail.answers.source).thread_id}
        except failures.RequestRejected as error:
            if error.status != 404:
                raise
            return {}  # the original was deleted; the reply headers still thread the message for its recipients

    def _execute(self, request: HttpRequest, sending: bool) -> str:
        transport = UploadTransport(access_token(self._credentials, self._address, self._advice))
        try:
            return MessageRef.model_validate(request.next_chunk(http=transport)[1]).id
        except HttpError as error:
            refused = 400 <= error.status_code < 500 and error.status_code != 408
            if refused or not transport.content_sent:
                raise failures.from_http(error, self._address, self._advice, "gmail.compose") from None
            raise self._unclear_outcome_error(f"HTTP {error.status_code}", sending) from None
        except (httpx.HTTPError, OSError, ValueError, TooSlow) as error:
            if not transport.content_sent:
                raise Unavailable(f"Cannot reach Google ({connection_failure(error)}). Check the network.") from None
            raise self._unclear_outcome_error(connection_failure(error), sending) from None

    def _unclear_outcome_error(self, cause: str, sending: bool) -> PostroomError:
        problem = f"Gmail gave no clear answer ({cause})"
        if sending:
            return OutcomeUnknown(f"{problem}, so the message may have been sent. Look in Sent of {self._address}.")
        return Unavailable(f"{problem}, so the draft may exist. Look in Drafts of {self._address}.")
