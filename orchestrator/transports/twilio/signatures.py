"""Checks that a request comes from Twilio."""

import hmac
import logging
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

logger = logging.getLogger("orchestrator")


class Signatures:
    def __init__(self, auth_token: str) -> None:
        self._key = auth_token.encode()
        self._warned = False

    def fit(
        self, request: HTTPConnection, url: str, fields: Iterable[tuple[str, str]] = ()
    ) -> bool:
        """The URL is the configured one: a proxy changes what the request says of itself."""
        given = request.headers.get("x-twilio-signature", "").encode()
        signed = "".join(name + value for name, value in sorted(set(fields)))
        digests = (hmac.digest(self._key, (it + signed).encode(), "sha1") for it in _forms(url))
        if any(hmac.compare_digest(b64encode(digest), given) for digest in digests):
            return True
        if given and not self._warned:
            self._warned = True
            logger.warning("a Twilio signature is wrong: check the auth token and the public URL")
        return False


def _forms(url: str) -> list[str]:
    """Twilio may sign a URL with or without its port, and a stream's with a slash at the end."""
    parts = urlsplit(url)
    host = parts.netloc.removesuffix(f":{parts.port}")
    return [
        parts._replace(netloc=netloc, path=parts.path + slash).geturl()
        for netloc in (host, f"{host}:{parts.port or 443}")
        for slash in ("", "/")
    ]
