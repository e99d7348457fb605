"""An agent's address: its card, its JSON-RPC endpoint and its credentials."""

import re
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

import anyio
import httpx2
import msgspec

from orchestrator.errors import ConfigError, ServiceError
from orchestrator.providers.a2a.messages import CARDS, V1_0, Card, Dialect, KeyPlace
from orchestrator.providers.network.http import HttpService, read_body
from orchestrator.providers.network.messages import decoded
from orchestrator.providers.network.secrets import resolve_key, safe_url, scrubber

CARD_TIMEOUT_S = 30
_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_TOKEN = re.compile(r"[\w.-]+", re.ASCII)


class Route(NamedTuple):
    """How to call an agent, as its card said."""

    url: httpx2.URL
    headers: dict[str, str]
    dialect: Dialect
    streaming: bool
    tenant: str | None


class A2AEndpoint(HttpService):
    """Every request goes to the origin of `url`, whatever origin the card names."""

    def __init__(
        self, url: str, api_key: str | None, api_key_env: str | None, api_key_header: str | None
    ) -> None:
        super().__init__(url, None)
        self._key = resolve_key(api_key, api_key_env, url=url)
        if api_key_header is not None and not _TOKEN.fullmatch(api_key_header):
            raise ConfigError("api_key_header must be a header's name, such as X-API-Key")
        self._place = KeyPlace(api_key_header, "header") if api_key_header else None
        self.scrub = scrubber(self._key, url)
        self.agent_id = self.shown_url = safe_url(str(self.url))
        self.route: Route | None = None

    async def discover(self) -> Route:
        """Read the card again."""
        try:
            with anyio.fail_after(CARD_TIMEOUT_S):
                base, card = await self._find_card()
        except TimeoutError:
            raise ServiceError("timeout", f"no card within {CARD_TIMEOUT_S} s") from None
        interface, dialect = card.interface()
        url, headers = self._signed(self._own(interface.url, base), self._place or card.key_place)
        headers["Content-Type"] = "application/json"
        if dialect is V1_0:
            headers["A2A-Version"] = dialect.version
        self.agent_id = self.scrub(card.name) or self.shown_url
        self.route = Route(url, headers, dialect, card.streaming, interface.tenant)
        return self.route

    def call(
        self, route: Route, method: str, request: str, params: dict[str, Any]
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        if route.tenant:
            params = params | {"tenant": route.tenant}
        body = {"jsonrpc": "2.0", "id": request, "method": method, "params": params}
        accept = "text/event-stream" if method == route.dialect.stream else "application/json"
        headers = route.headers | {"Accept": accept}
        return self.request("POST", route.url, headers, content=msgspec.json.encode(body))

    async def _find_card(self) -> tuple[str, Card]:
        """The card and the path that it is under: the given one, or else the root."""
        given = self.url.path.rstrip("/")
        places = [(base, base + path) for base in (given, "") for path in _CARD_PATHS]
        if given.endswith(".json"):
            places = [(given.rpartition("/")[0].removesuffix("/.well-known"), given)]
        errors = []
        for base, path in dict.fromkeys(places):
            url, headers = self._signed(self.url.copy_with(path=path), self._place)
            try:
                async with self.request("GET", url, headers) as response:
                    return base, decoded(CARDS, await read_body(response), "agent card")
            except ServiceError as error:
                if error.failure not in ("service", "malformed"):
                    raise
                errors.append(error)
        raise errors[0]

    def _own(self, named: str, base: str) -> httpx2.URL:
        """The card's path on our origin. A proxy's prefix is put back if the card lacks it."""
        try:
            url = self.url.join(named)
            path = url.path
            if url.netloc != self.url.netloc and not f"{path}/".startswith(f"{base}/"):
                path = base + path
            return self.url.copy_with(path=path, params=url.params.merge(self.url.params) or None)
        except (httpx2.InvalidURL, ValueError):
            raise ServiceError("malformed", "the card's URL is not valid") from None

    def _signed(self, url: httpx2.URL, place: KeyPlace | None) -> tuple[httpx2.URL, dict[str, str]]:
        if self._key is None:
            return url, {}
        if place is None or not _TOKEN.fullmatch(place.name):
            return url, {"Authorization": f"Bearer {self._key}"}
        if place.location == "query":
            return url.copy_set_param(place.name, self._key), {}
        if place.location == "cookie":
            return url, {"Cookie": f"{place.name}={self._key}"}
        return url, {place.name: self._key}
