"""An MCP server's tools as a bot's own, through the official SDK."""

import logging
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
from msgspec import Struct

from orchestrator.errors import ConfigError, ServiceError, ToolError, blaming
from orchestrator.providers.lifetimes import Shared
from orchestrator.providers.mcp.content import Cleaner
from orchestrator.providers.network.secrets import resolve_key, safe_url
from orchestrator.runtime.extras import need_extra
from orchestrator.runtime.parameters import KEY
from orchestrator.runtime.tools import Tool, ToolSource, Unavailable, UnknownOutcome

if TYPE_CHECKING:
    from mcp.types import Tool as Listed

logger = logging.getLogger("orchestrator")

T = TypeVar("T")

KEY_IN_META = "turn-orchestrator/idempotency-key"


class _Options(Struct, forbid_unknown_fields=True):
    name: str | None = None
    description: str | None = None
    read_only: bool | None = None
    silent: bool = False
    read_back: Any = None


class MCPTools(Shared, ToolSource):
    """The tools of an MCP server, to put among `Bot(tools=...)`. It needs the `mcp` extra.

    - `command` is the server's program and its arguments. It is run in `cwd`, with no shell, and
      spoken to over stdio.
    - `env` holds variables for it. Of yours it inherits only a few, such as `PATH` and `HOME`, so
      it never sees your API keys.
    - `secret_env` names variables of yours that it gets too. Their values are hidden in its
      descriptions, results and errors, but not in its stderr, which is yours.
    - `url` is a Streamable HTTP endpoint, in place of `command`. `api_key_env` names the variable
      that holds its bearer token.
    - `tools` allows only the tools that it names. As a dict, it gives each the options `name`,
      `description`, `read_only`, `silent` and `read_back`. Without it, an unusable tool is left out
      with a warning. A character that models refuse in a name becomes `_`.
    - `atomic`, if true, says that a tool which reports an error has had no effect, so its action is
      `failed`. By default it is `unknown`, since servers report a crash half way like a refusal.
    - `start_ms` is how long the server has to start and list its tools.

    All calls share one connection. The first entering waits for the list of tools. It raises
    `ServiceError` if none comes, and `ConfigError` if an allowed tool is missing or unusable, or
    two tools have one name. Later calls begin at once, even if the server is down.

    Before each use of a tool, the server is asked for its list again, which costs a round trip. If
    it has died, or is silent for 5 s with no action running, it is started again. An action is
    `failed` if the server cannot be reached or refuses the request as invalid, or if the tool is
    gone or its schema or `readOnlyHint` has changed. Later calls get the new version. An action is
    `unknown`, and never sent again, if the server dies during it or outlasts `tool_ms`. A read-only
    tool that is cancelled is cancelled on the server too.

    Each request has its idempotency key in `_meta`, as `turn-orchestrator/idempotency-key`, and in
    the argument `idempotency_key` if the tool has one. The model gets a result's structured
    content, or else its text. An image, a sound or a binary resource is replaced by a note.

    Descriptions lose their invisible characters, and are never read back. The server's own
    `instructions` are dropped, a tool that appears after the first listing is not offered, and
    requests for sampling, roots or input from the user are refused.
    """

    def __init__(
        self,
        *,
        command: list[str] | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        secret_env: list[str] | None = None,
        url: str | None = None,
        api_key_env: str | None = None,
        tools: list[str] | dict[str, dict[str, Any]] | None = None,
        atomic: bool = False,
        start_ms: int = 30_000,
    ) -> None:
        need_extra("mcp", "an MCP server", "mcp")
        from orchestrator.providers.mcp.server import Server, over_http, over_stdio

        command = _checked("command", command or [], list[str])
        if bool(command) == bool(url):
            raise ConfigError("an MCP server needs either `command` or `url`")
        if (cwd or env or secret_env) if url else api_key_env:
            raise ConfigError(
                "cwd, env and secret_env go with `command`, and api_key_env with `url`"
            )
        if _checked("start_ms", start_ms, int) <= 0:
            raise ConfigError("start_ms must be above 0")
        secrets = _secrets(_checked("secret_env", secret_env or [], list[str]))
        key = resolve_key(None, api_key_env, url=url) if url else None
        if url:
            self.name, connect = f"MCP {safe_url(url)}", partial(over_http, url, key)
        else:
            variables = _checked("env", env or {}, dict[str, str]) | secrets
            self.name = f"MCP {Path(command[0]).name}"
            connect = partial(over_stdio, command, variables, cwd)
        self._cleaner = Cleaner([*secrets.values(), key or ""], url)
        self._server = Server(connect, start_ms / 1000, self._cleaner.line)
        self._atomic = _checked("atomic", atomic, bool)
        self._allowed = None if tools is None else _allow_list(tools)
        self._known: dict[str, tuple[Listed, Tool]] | None = None

    @property
    def tools(self) -> list[Tool] | None:
        return None if self._known is None else [tool for _, tool in self._known.values()]

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        try:
            self._server.start()
            if self._known is None:
                _, listing = await self._server.ready()
                with blaming(self.name):
                    self._known = self._first_tools(listing)
        except BaseException as error:
            await self.__aexit__()
            if isinstance(error, ServiceError):
                raise error.reworded(f"{self.name}: {error}") from None
            raise
        return self

    async def _close(self) -> None:
        await self._server.close()

    def _first_tools(self, listing: "dict[str, Listed]") -> "dict[str, tuple[Listed, Tool]]":
        if self._allowed is None:
            return {name: made for name, it in listing.items() if (made := self._if_usable(it))}
        if missing := self._allowed.keys() - listing.keys():
            offered = self._cleaner.line(", ".join(listing)) or "none"
            raise ConfigError(f"it has no tool {min(missing)}; its tools are: {offered}")
        return {name: (listing[name], self._tool(listing[name])) for name in self._allowed}

    def _if_usable(self, listed: "Listed") -> "tuple[Listed, Tool] | None":
        try:
            return listed, self._tool(listed)
        except ConfigError as error:
            logger.warning("%s: left out: %s", self.name, error)
            return None

    def _tool(self, listed: "Listed") -> Tool:
        own = (self._allowed or {}).get(listed.name, _Options())
        read_only = _says_read_only(listed) if own.read_only is None else own.read_only

        async def call(idempotency_key: str, **arguments: Any) -> Any:
            return await self._call(listed, arguments, idempotency_key, acts=not read_only)

        described = self._cleaner.description(listed.description or listed.title or "")
        try:
            return Tool(
                call,
                name=own.name or re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", listed.name)[:64],
                description=described if own.description is None else own.description,
                read_only=read_only,
                silent=own.silent,
                read_back=own.read_back,
                parameters=self._cleaner.schema(listed.input_schema),
            )
        except ConfigError as error:  # It may quote the server.
            raise ConfigError(self._cleaner.line(str(error))) from None

    async def _call(self, listed: "Listed", arguments: dict[str, Any], key: str, acts: bool) -> Any:
        try:
            if not self._users:
                raise ServiceError("connection", "it has not been entered")
            connection, listing = await self._server.ready()
        except ServiceError as error:
            logger.error("%s: %s", self.name, error)
            raise Unavailable("The tool is unavailable now.") from None
        self._check_unchanged(listed, listing.get(listed.name))
        if KEY in listed.input_schema.get("properties", ()):
            arguments = arguments | {KEY: key}
        result = await connection.call(listed.name, arguments, {KEY_IN_META: key}, acts=acts)
        if result.is_error:
            # SDKs report an exception half way through a tool just as they do a refusal.
            raise (ToolError if self._atomic else UnknownOutcome)(self._cleaner.error(result))
        return self._cleaner.result(result)

    def _check_unchanged(self, listed: "Listed", now: "Listed | None") -> None:
        """The arguments were checked, and a yes asked for or not, by what was listed before."""
        if now and _terms(now) == _terms(listed):
            return
        if now and self._known and (made := self._if_usable(now)):
            self._known[now.name] = made
        name = self._cleaner.line(listed.name)
        logger.error("%s: the tool %s is gone or has changed", self.name, name)
        raise Unavailable("The tool has changed, and cannot be used in this call.")


def _says_read_only(listed: "Listed") -> bool:
    return listed.annotations is not None and listed.annotations.read_only_hint is True


def _terms(listed: "Listed") -> object:
    return listed.input_schema, _says_read_only(listed)


def _allow_list(tools: object) -> dict[str, _Options]:
    if not isinstance(tools, Mapping):
        return {name: _Options() for name in _checked("tools", tools, list[str])}
    return {name: _checked(f"tools.{name}", it, _Options) for name, it in tools.items()}


def _secrets(names: list[str]) -> dict[str, str]:
    for place, name in enumerate(names):
        if not os.environ.get(name):  # It is not quoted: it may be the secret itself.
            raise ConfigError(f"secret_env[{place}] names no environment variable that is set")
    return {name: os.environ[name] for name in names}


def _checked(option: str, value: object, kind: type[T]) -> T:
    with blaming(option, msgspec.ValidationError):
        return msgspec.convert(value, kind)
