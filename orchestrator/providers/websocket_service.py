"""What the speech services behind a WebSocket share: the address, the key and the errors."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from urllib.parse import urlsplit

from orchestrator.providers.secrets import resolve_key, safe_url, scrubber
from orchestrator.providers.websocket import open_websocket
from orchestrator.runtime.ports import ConfigError, ServiceError, Socket


class WebSocketService:
    """A `url` with no path gets that of `default_url`."""

    name: str
    default_url: str
    default_env: str
    key_scheme: str
    headers: Mapping[str, str] = {}

    def __init__(
        self, model: str, url: str | None, api_key: str | None, api_key_env: str | None
    ) -> None:
        self.model = model.strip()
        if not self.model:
            raise ConfigError("model is empty: name one that the service offers")
        given = (url or self.default_url).strip()
        if not safe_url(given).startswith(("ws://", "wss://")):
            raise ConfigError(f"url must look like {self.default_url}, not {safe_url(given)}")
        parts = urlsplit(given)
        path = parts.path if parts.path.strip("/") else urlsplit(self.default_url).path
        self._url = parts._replace(path=path, fragment="")
        self._key = resolve_key(api_key, api_key_env, default_env=self.default_env, url=url)
        self.scrub = scrubber(self._key, url)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, url={safe_url(self._url.geturl())!r})"

    def connect(self, query: str = "") -> AbstractAsyncContextManager[Socket]:
        url = self._url._replace(query="&".join(filter(None, (self._url.query, query)))).geturl()
        headers = dict(self.headers)
        if self._key:
            headers["Authorization"] = f"{self.key_scheme} {self._key}"
        return open_websocket(url, headers, scrub=self.scrub, explain_close=self.explain_close)

    def explain_close(self, code: int, reason: str) -> ServiceError:
        said = f"{code}: {reason}" if reason else code
        failed = f"{self.name.title()} closed the connection ({said})"
        return ServiceError("connection" if code in (1000, 1001) else "service", failed)
