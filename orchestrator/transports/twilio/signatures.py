"""Checks that a request comes from Twilio."""

import hmac
import logging
from base64 import b64encode
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

logger = logging.getLogger("orchestrator")


class Signatures:
    def __init__(self, auth_token: str) -> None:
        self._key = auth_token.encode()
        self._warned = False

    def of(self, url: str, fields: Collection[tuple[str, str]]) -> str:
        signed = url + "".join(name + value for name, value in sorted(set(fields)))
        return b64encode(hmac.digest(self._key, signed.encode(), "sha1")).decode()

    def fit(
        self, request: HTTPConnection, url: str, fields: Collection[tuple[str, str]] = ()
    ) -> bool:
        """The URL is the configured one: a proxy changes what the request says of itself."""
        given = request.headers.get("x-twilio-signature", "").encode()
        if any(hmac.compare_digest(self.of(it, fields).encode(), given) for it in _forms(url)):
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
