"""The object store's layout, which has six kinds of object.

A blob is a file's bytes, a reading its extracted text, a manifest a message's file list, and a tombstone erased ids.
A message without attachments has a gap in place of a manifest. With search by meaning, a blob's text also has vectors.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pydantic import TypeAdapter

from pipeline.errors import NotSupported
from pipeline.model import Json, Message, Reading, derive_id
from pipeline.store.objects.blob_cache import BlobCache
from pipeline.store.objects.bucket import Bucket

if TYPE_CHECKING:
    from pipeline.thread_gap import Gap
    from pipeline.unpack.parts import Part

FORMAT = 1


def blob_object_key(sha256: str) -> str:
    return f"blobs/{sha256[:2]}/{sha256}"


def reading_object_key(blob_id: str) -> str:
    return f"readings/{blob_id[:2]}/{blob_id}.json"


def vectors_object_key(blob_id: str) -> str:
    """It is the same for every model, so that a new model replaces the old one's vectors and an erasure finds them."""
    return f"vectors/{blob_id[:2]}/{blob_id}.bin"


def manifest_object_key(message_id: str) -> str:
    return f"manifests/{message_id[-2:]}/{message_id}.json"


def gap_object_key(message_id: str) -> str:
    return f"gaps/{message_id[-2:]}/{message_id}.json"


def blob_id(sha256: str, media_type: str, charset: str | None, unlocked: bool = False) -> str:
    """Identifies the bytes together with how their text is extracted: the media type, the charset, and decryption."""
    return derive_id(sha256, media_type, charset or "", *(["unlocked"] if unlocked else []))


def attachment_id(message_id: str, part_path: str) -> str:
    return derive_id("att", message_id, part_path)


class Store:
    def __init__(self, bucket: Bucket, cache: BlobCache | None = None) -> None:
        self.bucket = bucket
        self._cache = cache

    def put_blobs(self, files: Mapping[str, Path]) -> None:
        self.bucket.put({blob_object_key(sha256): file for sha256, file in files.items()})

    def has_blob(self, sha256: str) -> bool:
        return self.bucket.has(blob_object_key(sha256))

    def open_blob(self, sha256: str) -> AbstractContextManager[IO[bytes]]:
        return self.bucket.open(blob_object_key(sha256))

    def blob_file(self, sha256: str, spool: Path) -> Path:
        return self.bucket.as_file(blob_object_key(sha256), spool)

    def cached_blob_file(self, sha256: str, spool: Path) -> Path:
        """Like `blob_file`, for a file that will probably be needed again soon."""
        return (self._cache or self.bucket).as_file(blob_object_key(sha256), spool)

    def put_readings(self, readings: Iterable[tuple[str, Reading, str]]) -> None:
        """Each item is (blob id, reading, reader version)."""
        self.bucket.put(
            {reading_object_key(id): _encode(_reading(reading, version)) for id, reading, version in readings}
        )

    def put_vectors(self, by_blob_id: Mapping[str, bytes]) -> None:
        """They have a checksum and can be computed again, so they are not flushed to disk."""
        self.bucket.put({vectors_object_key(id): content for id, content in by_blob_id.items()}, durable=False)

    def vectors(self, blob_id: str) -> bytes:
        with self.bucket.open(vectors_object_key(blob_id)) as file:
            return file.read()

    def put_manifests(self, messages: Iterable[tuple[Message, Iterable[Part], datetime]]) -> None:
        manifests = {message.id: _manifest(message, parts, ingested_at) for message, parts, ingested_at in messages}
        self.bucket.put({manifest_object_key(id): _encode(manifest) for id, manifest in manifests.items()})

    def put_gaps(self, gaps: Iterable[Gap]) -> None:
        """They are not flushed to disk: most mail has no attachment, and a lost gap is fetched again."""
        if objects := {gap_object_key(gap.id): _encode(vars(gap)) for gap in gaps}:
            self.bucket.put(objects, durable=False)

    def delete_content(self, hashes: Iterable[str], blob_ids: Iterable[str]) -> None:
        """Deletes blobs, readings and vectors. Only the blob collector may call it."""
        derived = [object_key(id) for id in blob_ids for object_key in (reading_object_key, vectors_object_key)]
        blobs = [blob_object_key(sha256) for sha256 in hashes]
        self.bucket.delete([*blobs, *derived])
        if self._cache:
            self._cache.remove(blobs)

    def delete_manifests(self, message_ids: Iterable[str]) -> None:
        """Also deletes the messages' gaps."""
        self.bucket.delete([key(id) for id in message_ids for key in (manifest_object_key, gap_object_key)])

    def put_tombstones(self, messages: Mapping[str, str]) -> None:
        """`messages` maps each erased attachment's id to its message id."""
        id = derive_id("tomb", *sorted(messages))
        self.bucket.put({f"tombstones/{id[-2:]}/{id}.json": _encode({"attachments": dict(messages)})})

    def tombstones(self) -> Iterator[dict[str, str]]:
        """Yields each stored mapping. An unreadable one raises, because skipping it would restore erased files."""
        mapping = TypeAdapter(dict[str, str])
        for object_key in self.bucket.keys("tombstones/"):
            if not object_key.rpartition("/")[2].startswith("tomb_"):  # skips stray files, such as .DS_Store
                continue
            with self.bucket.open(object_key) as file:
                raw = file.read()
            try:
                content = json.loads(raw)
                if content["format"] > FORMAT:
                    raise NotSupported(f"{object_key} was written by a newer Postroom. Upgrade this one.")
                erased = mapping.validate_python(content["attachments"])
            except (ValueError, KeyError, TypeError):
                raise NotSupported(f"{object_key} in the store is damaged. Restore it from a backup.") from None
            yield erased


def _reading(reading: Reading, reader_version: str) -> Json:
    pages, invoice = [vars(page) for page in reading.pages], reading.invoice.record() if reading.invoice else None
    return vars(reading) | {"pages": pages, "invoice": invoice, "reader_version": reader_version}


def _manifest(message: Message, parts: Iterable[Part], ingested_at: datetime) -> Json:
    attachments = [
        {"id": attachment_id(message.id, part.path)} | {k: v for k, v in vars(part).items() if k != "file"}
        for part in parts
    ]
    return {"message": asdict(message), "ingested_at": ingested_at, "attachments": attachments}


def _encode(content: Json) -> bytes:
    return json.dumps({"format": FORMAT} | content, ensure_ascii=False, default=datetime.isoformat).encode()
