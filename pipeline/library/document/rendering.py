"""Renders a page of a PDF or an image, to show what text cannot: a signature, a stamp, a chart.

The readers are imported on first use, because every command that reads the library imports this module.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.errors import InvalidArgument, NotSupported, TooLarge, Unavailable
from pipeline.library.lookup import stored_hash
from pipeline.model import Attachment, Status
from pipeline.sandbox import OutOfMemory, Sandbox, SandboxFailure
from pipeline.store.objects.content import Store
from pipeline.store.secrets.file_passwords import FilePasswords
from pipeline.store.spool import Spool

if TYPE_CHECKING:
    from pipeline.extract.image.page_image import PageImage

MAX_CONCURRENT_RENDERS = 2  # each render is a process that may use the whole memory limit
SEMAPHORE_TIMEOUT_SECONDS = 30
_CANNOT_OPEN = (Status.LOCKED, Status.CORRUPT, Status.UNSUPPORTED)


@dataclass(frozen=True)
class RenderedPage:
    attachment: Attachment
    page: int
    pages: int
    image: PageImage


def can_render(file: Attachment) -> bool:
    from pipeline.unpack.detect.media_types import IMAGES, PDF

    return file.sha256 is not None and file.media_type in (PDF, *IMAGES) and file.status not in _CANNOT_OPEN


def _advice(file: Attachment) -> str:
    if file.status == Status.READY:
        return "Read its text instead."
    if file.status == Status.PENDING:
        return "Its text has not been extracted yet."
    return f"It has no text either ({file.status}). Download it to open it."


class Renderer:
    def __init__(self, store: Store, spool: Spool, sandbox: Sandbox, passwords: FilePasswords) -> None:
        self._passwords = passwords
        self._store = store
        self._spool = spool
        self._sandbox = sandbox
        self._semaphore = threading.BoundedSemaphore(MAX_CONCURRENT_RENDERS)

    def picture(self, attachment: Attachment, page: int, longest: int | None) -> RenderedPage:
        from pipeline.extract.image.page_image import MAX_IMAGE_SIDE
        from pipeline.unpack.detect.media_types import IMAGES, PDF

        id, sha256 = attachment.id, stored_hash(attachment)
        if attachment.media_type not in (PDF, *IMAGES):
            raise NotSupported(
                f"Only a PDF or an image of a type that Postroom reads can be shown, and {id} is none. "
                f"{_advice(attachment)}"
            )
        if attachment.status in _CANNOT_OPEN:
            raise NotSupported(f"{id} cannot be shown ({attachment.status}). {attachment.reason}")
        passwords = self._passwords.for_senders(attachment.message.envelope.sender_address)
        try:
            pages, image = self._draw(sha256, attachment.media_type, passwords, page, longest or MAX_IMAGE_SIDE)
        except SandboxFailure as failure:
            refusal = TooLarge if isinstance(failure, OutOfMemory) else NotSupported
            raise refusal(f"Page {page} of {id} cannot be shown: drawing it {failure}.") from failure
        if image is None:
            raise InvalidArgument(f"{id} has no page {page}. Its pages run from 1 to {pages}.")
        return RenderedPage(attachment, page, pages, image)

    def _draw(
        self, sha256: str, media_type: str, passwords: list[str], page: int, longest: int
    ) -> tuple[int, PageImage | None]:
        from pipeline.extract.image.page_image import page_as_image
        from pipeline.unpack.locked.unlocking import readable_file

        if not self._semaphore.acquire(timeout=SEMAPHORE_TIMEOUT_SECONDS):
            raise Unavailable("Other pages are still being drawn.")
        try:
            with self._spool.folder() as spool:
                file = self._store.cached_blob_file(sha256, spool).absolute()
                file = readable_file(file, media_type, passwords, spool, self._sandbox)
                return self._sandbox.call(page_as_image, file, media_type, page, self._sandbox.limits, longest)
        finally:
            self._semaphore.release()
