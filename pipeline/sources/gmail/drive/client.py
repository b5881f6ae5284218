"""Downloads a Drive file that the message's sender owns. It uses httpx, since Google's client buffers responses.

`ProviderRefused` is permanent, and its text becomes the attachment's failure reason. `Unavailable` can be retried.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from google.auth.exceptions import RefreshError, TransportError
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from pipeline.errors import NeedsAuth, PostroomError, ProviderRefused, Throttled, Unavailable
from pipeline.failure_words import connection_failure
from pipeline.minimum_rate import minimum_rate_hook
from pipeline.model import MB
from pipeline.settings import Settings
from pipeline.sources.gmail import failures
from pipeline.sources.gmail.auth.authorization import google_credentials, refresh
from pipeline.sources.gmail.auth.credentials import DRIVE_SCOPE
from pipeline.sources.gmail.drive.links import DriveLink
from pipeline.sources.protocol import Account, Finding
from pipeline.unpack.detect import media_types
from pipeline.unpack.spool import CHUNK_BYTES, SpooledFile, write

TIMEOUT_SECONDS = 60
NATIVE_TYPE_PREFIX = "application/vnd.google-apps."
EXPORT_FORMATS = {
    f"{NATIVE_TYPE_PREFIX}document": (f"{media_types.OFFICE}wordprocessingml.document", ".docx"),
    f"{NATIVE_TYPE_PREFIX}spreadsheet": (f"{media_types.OFFICE}spreadsheetml.sheet", ".xlsx"),
    f"{NATIVE_TYPE_PREFIX}presentation": (f"{media_types.OFFICE}presentationml.presentation", ".pptx"),
}
# Every cause gets the same text, so that it does not reveal the file's existence, type or owner.
NOT_FETCHABLE_REASON = (
    "Postroom fetches a link only if it leads to a file that the sender owns and this mailbox may read, "
    "and Drive shows the owner's address to this mailbox."
)


class _Owner(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    email_address: str = ""  # Drive omits this if the owner hides their address from the requester
    me: bool = False


class _File(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    name: str
    mime_type: str
    size: int = 0
    sha256_checksum: str | None = None
    trashed: bool = False
    drive_id: str | None = None
    owners: list[_Owner] = []


class DriveClient:
    def __init__(self, account: Account, settings: Settings) -> None:
        self._address = account.address
        self._root = f"{settings.drive_api_url}/drive/v3"
        self._credentials = google_credentials(account, [DRIVE_SCOPE])
        self._client = httpx.Client(
            timeout=TIMEOUT_SECONDS, follow_redirects=True, event_hooks={"request": [minimum_rate_hook]}
        )

    def fetch(self, link: DriveLink, sender: str, max_bytes: int, spool: Path) -> tuple[str, SpooledFile]:
        path = f"files/{link.id}"
        keys = {"X-Goog-Drive-Resource-Keys": f"{link.id}/{link.resource_key}"} if link.resource_key else {}
        fields = "name,mimeType,size,sha256Checksum,trashed,driveId,owners(emailAddress,me)"
        with self._get(path, {"fields": fields}, keys, NOT_FETCHABLE_REASON) as reply:
            file = _File.model_validate_json(reply.read())
        owners = {owner.email_address.lower() for owner in file.owners if owner.email_address}
        if any(owner.me for owner in file.owners):
            owners.add(self._address.lower())
        owned = not file.drive_id and sender.lower() in owners
        export = EXPORT_FORMATS.get(file.mime_type)
        if not owned or file.trashed or (file.mime_type.startswith(NATIVE_TYPE_PREFIX) and not export):
            raise ProviderRefused(NOT_FETCHABLE_REASON)
        name, query = file.name, {"alt": "media"}
        if export:
            path, query, name = f"{path}/export", {"mimeType": export[0]}, name.removesuffix(export[1]) + export[1]
        elif file.size > max_bytes:
            raise _too_large(max_bytes)
        with self._get(path, query, keys, "Drive does not let this mailbox download the file.") as reply:
            copy = write(_chunks(reply, max_bytes), spool)
        if not export and (copy.size != file.size or file.sha256_checksum not in (None, copy.sha256)):
            raise Unavailable("The file changed or was damaged while it was being fetched.")
        return name, copy

    def check(self) -> None:
        with self._get("about", {"fields": "user(emailAddress)"}, {}, f"Drive denies access to {self._address}."):
            pass

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _get(self, path: str, query: dict[str, str], headers: dict[str, str], refusal: str) -> Iterator[httpx.Response]:
        # Redirects are followed, as in Google's own client, but httpx does not send the token to another host.
        # Exceptions are raised `from None` because their causes can quote a response of the token endpoint.
        try:
            with closing(self._send(f"{self._root}/{path}", query, headers)) as reply:
                if reply.status_code != 200:
                    raise self._failure(reply, refusal)
                yield reply
        except RefreshError as error:
            codes = [part.get("error") for part in error.args if isinstance(part, dict)]
            if any(code in ("invalid_scope", "unauthorized_client", "access_denied") for code in codes):
                raise self._no_scope() from None
            if not codes or error.retryable:
                raise Unavailable("Google's sign-in service is not available.") from None
            raise self._rejected() from None
        except (ValueError, TypeError, KeyError):
            raise Unavailable("Something other than Drive answered. Check POSTROOM_DRIVE_API_URL.") from None
        except (httpx.HTTPError, TransportError) as error:
            raise Unavailable(f"Cannot reach Drive ({connection_failure(error)}). Check the network.") from None

    def _send(self, url: str, query: dict[str, str], headers: dict[str, str], fresh: bool = False) -> httpx.Response:
        """Returns a streamed response. After a 401, it refreshes the token and retries once."""
        if fresh or not self._credentials.valid:
            refresh(self._credentials)
        authorization = {"Authorization": f"Bearer {self._credentials.token}"}
        request = self._client.build_request("GET", url, params=query, headers=headers | authorization)
        reply = self._client.send(request, stream=True)
        if reply.status_code != 401 or fresh:
            return reply
        reply.close()
        return self._send(url, query, headers, fresh=True)

    def _failure(self, reply: httpx.Response, refusal: str) -> PostroomError:
        """Drive's error text is omitted because it can describe the file."""
        status = reply.status_code
        if status >= 500 or status == 408:
            return Unavailable(f"Drive is not available (HTTP {status}).")
        error = {} if status == 429 else dict(json.loads(reply.read())["error"])
        reasons = {dict(each).get("reason") for each in (*error.get("errors", ()), *error.get("details", ()))}
        if status == 429 or reasons & {*failures.RATE_LIMIT_REASONS, "downloadQuotaExceeded"}:
            pause = reply.headers.get("retry-after", "")
            return Throttled("Drive is limiting requests.", float(pause) if pause.isdecimal() else 0)
        if status == 401:
            return self._rejected()
        if reasons & {"insufficientPermissions", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"}:
            return self._no_scope()
        if reasons & {"accessNotConfigured", "SERVICE_DISABLED"}:
            return ProviderRefused("The Drive API is off in this mailbox's Google Cloud project. Enable it there.")
        if "exportSizeLimitExceeded" in reasons:
            return ProviderRefused("This document is larger than the 10 MB that Drive exports.")
        return ProviderRefused(refusal)

    def _no_scope(self) -> ProviderRefused:
        return ProviderRefused(f"{self._address} lacks the scope drive.readonly. Grant it, and {self._advice}")

    def _rejected(self) -> NeedsAuth:
        return NeedsAuth(f"Google rejects the credentials of {self._address}: {self._advice}")

    @property
    def _advice(self) -> str:
        return f"run `postroom connect gmail {self._address}` again, with --drive."


def check_drive(account: Account, settings: Settings) -> Iterator[Finding]:
    if not account.credentials.get("drive"):
        return
    try:
        with closing(DriveClient(account, settings)) as drive:
            drive.check()
    except PostroomError as error:
        yield Finding(False, str(error))
    else:
        yield Finding(True, "Linked Drive files can be fetched.")


def _chunks(reply: httpx.Response, max_bytes: int) -> Iterator[bytes]:
    size = 0
    for chunk in reply.iter_bytes(CHUNK_BYTES):
        size += len(chunk)
        if size > max_bytes:
            raise _too_large(max_bytes)
        yield chunk


def _too_large(max_bytes: int) -> ProviderRefused:
    return ProviderRefused(f"The file is larger than the {max_bytes // MB:,} MB that the limits allow for it.")
