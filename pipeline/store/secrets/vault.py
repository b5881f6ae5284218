"""Encrypts credentials and signs values with the secret key."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pipeline.errors import NeedsAuth
from pipeline.model import Json

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

WRONG_KEY = "The credentials were stored under another secret key. Restore POSTROOM_SECRET_KEY, or connect again."


class Vault:
    """Encrypts and signs with the first of `keys()`. Decrypts and verifies with any of them."""

    def __init__(self, keys: Callable[[], Sequence[str]]) -> None:
        self._keys = keys

    @property
    def has_previous_key(self) -> bool:
        return len(set(self._keys())) > 1

    def snapshot(self) -> Vault:
        """Returns a vault with the current keys, so that many calls in a row read the key files only once."""
        keys = self._keys()
        return Vault(lambda: keys)

    def seal(self, credentials: Json) -> str:
        return _cipher(self._keys()[0]).encrypt(json.dumps(credentials).encode()).decode()

    def unseal(self, sealed: str) -> Json:
        from cryptography.fernet import InvalidToken, MultiFernet

        try:
            credentials: Json = json.loads(MultiFernet(map(_cipher, self._keys())).decrypt(sealed))
        except InvalidToken:
            raise NeedsAuth(WRONG_KEY) from None
        return credentials

    def is_under_current_key(self, sealed: str) -> bool:
        from cryptography.fernet import InvalidToken

        try:
            _cipher(self._keys()[0]).decrypt(sealed)
        except InvalidToken:
            return False
        return True

    def sign(self, purpose: str, *values: str) -> str:
        return _signature(self._keys()[0], purpose, *values)

    def is_valid_signature(self, signature: str, purpose: str, *values: str) -> bool:
        return signature.isascii() and any(
            hmac.compare_digest(signature, _signature(key, purpose, *values)) for key in self._keys()
        )


def hash_secret(secret: str) -> str:
    """Returns the hash that the catalog stores in place of a token, a cookie or an upload ticket."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _cipher(key: str) -> Fernet:
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(_derive(key, "credentials")))


def _signature(key: str, *labels: str) -> str:
    return _derive(key, "signature", *labels)[:16].hex()


def _derive(key: str, *labels: str) -> bytes:
    return hmac.digest(key.encode(), json.dumps(labels).encode(), "sha256")
