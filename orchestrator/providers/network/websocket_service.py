"""What the services behind a WebSocket share: the address, the key and the errors."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Unpack
from urllib.parse import parse_qs, urlencode, urlsplit

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.network.messages import Cause
from orchestrator.providers.network.secrets import safe_url, scrubber
from orchestrator.providers.network.settings import Query, Settings, checked
from orchestrator.runtime.ports import Socket

_CLOSE_CAUSES: dict[int, Cause] = {
    1000: ("connection", "the service ended the session"),
    1001: ("connection", "the service is going away"),
    1007: ("service", "the service refused a frame"),
    1008: ("service", "the service refused a frame or a setting"),
    1009: ("service", "a frame was too large"),
    1011: ("service", "the service failed or is overloaded; try again"),
}


def closed_by(vendor: str, code: int, reason: str, cause: Cause | None = None) -> ServiceError:
    """A close frame as an error that names its `cause`, or else the usual one for its code."""
    failure, hint = cause or _CLOSE_CAUSES.get(code, ("connection", "the cause is not known"))
    said = f"{code}: {reason}" if reason else code
    return ServiceError(failure, f"{vendor} closed the connection ({said}): {hint}")


class WebSocketService:
    """A `url` with no path gets that of `default_url`. A simulator replaces `open_socket`."""

    name: str
    default_url: str
    default_env: str
    key_header = "Authorization"
    key_prefix = "Bearer "
    headers: Mapping[str, str] = {}
    reserved: tuple[str, ...] = ()
    """The fields that `options` cannot set."""

    def __init__(self, model: str, **settings: Unpack[Settings]) -> None:
        # Reading a recording needs a provider's codec, but not the websockets library.
        from orchestrator.providers.network.websocket import open_websocket

        self.open_socket = open_websocket
        self.model, url, key, self._options = checked(
            model, self.default_env, self.reserved, settings
        )
        given = (url or self.default_url).strip()
        if not safe_url(given).startswith(("ws://", "wss://")):
            raise ConfigError(f"url must look like wss://host/path, not {safe_url(given)}")
        parts = urlsplit(given)
        path = parts.path if parts.path.strip("/") else urlsplit(self.default_url).path
        self._url = parts._replace(path=path, fragment="")
        signed = {self.key_header: self.key_prefix + key} if key else {}
        self._headers = {**self.headers, **signed}
        self.scrub = scrubber(key, url)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, url={safe_url(self._url.geturl())!r})"

    def connect(self, query: Query | None = None) -> AbstractAsyncContextManager[Socket]:
        """Open a connection. A parameter that the URL already has is left as it is.

        Entering, sending and receiving raise `ServiceError`. Leaving, by cancellation too, closes
        it within half a second.
        """
        given = parse_qs(self._url.query)
        added = {name: values for name, values in (query or {}).items() if name not in given}
        whole = "&".join(filter(None, (self._url.query, urlencode(added, doseq=True))))
        url = self._url._replace(query=whole).geturl()
        return self.open_socket(
            url, self._headers, scrub=self.scrub, explain_close=self.explain_close
        )

    def explain_close(self, code: int, reason: str) -> ServiceError:
        return closed_by(self.name.title(), code, reason)
