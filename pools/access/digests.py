"""Random secrets, and the digests that are stored in their place."""

import base64
import hashlib
import secrets

from django.utils.crypto import salted_hmac


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def secret_from(seed: str) -> str:
    """A secret that can be worked out again, but only with both the seed and the server's secret key."""
    digest = salted_hmac("pools.access.digests", seed, algorithm="sha256").digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def digest_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow password hash would only slow every request.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
