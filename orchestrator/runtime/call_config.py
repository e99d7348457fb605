"""The bot as one call has it now, and the event that tells of a change."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

import anyio
from msgspec.structs import asdict

from orchestrator.core.policy import read_policy
from orchestrator.errors import ConfigError, blaming
from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import Request, Setup
from orchestrator.runtime.tasks import enter_services
from orchestrator.runtime.tools import Tool
from turn_events.decisions import SendRequest
from turn_events.inputs import Changed, Fault, ToolDeclaration


@dataclass
class CallConfig:
    """Each call has one, which all of its parts read. `voice` replaces a realtime model's own."""

    bot: Bot
    tools: dict[str, Tool]
    voice: str = ""

    @property
    def declarations(self) -> tuple[ToolDeclaration, ...]:
        return tuple(tool.declaration for tool in self.tools.values())

    def request(self, ledger: Ledger, asked: SendRequest, messages: Sequence[Message]) -> Request:
        return Request(
            id=f"{ledger.start.session}-{asked.request}",
            session=ledger.conversation,
            instructions=self.bot.instructions,
            messages=messages,
            tools=self.declarations,
            purpose=ledger.turns[asked.turn].purpose,
        )

    def take_up(self, bot: Bot, voice: str, by_tool: bool) -> Changed:
        """Go on as this bot. The event has only what is different."""
        old, declared, old_policy = self.bot, self.declarations, self.bot.logged_policy
        voice = voice if voice != self.voice else ""
        self.bot, self.tools, self.voice = bot, bot.tools_by_name, voice or self.voice
        return Changed(
            instructions=bot.instructions if bot.instructions != old.instructions else None,
            tools=self.declarations if self.declarations != declared else None,
            policy={name: it for name, it in bot.logged_policy.items() if it != old_policy[name]},
            voice=voice,
            by_tool=by_tool,
            tts=str(getattr(bot.tts, "name", "") or "unnamed") if bot.tts is not old.tts else "",
        )


def changed_bot(bot: Bot, voice: str, policy: Mapping[str, Any], **fields: Any) -> Bot:
    """`bot` with the fields that are not None. Raises `ConfigError` if a call cannot change so."""
    if not isinstance(voice, str) or (voice and not bot.realtime):
        raise ConfigError("`voice` is the name of a realtime model's voice; otherwise change `tts`")
    if fields["tts"] is not None and bot.tts is None:
        raise ConfigError("a call that began with no `tts` cannot be given one")
    if not isinstance(policy, Mapping):
        raise ConfigError('`policy` has only the fields to change, as in {"endpoint_ms": 2000}')
    if "reconnects" in policy:
        raise ConfigError("policy: `reconnects` cannot change during a call")
    try:
        fields["policy"] = read_policy(asdict(bot.policy) | dict(policy))
    except ValueError as error:
        raise ConfigError(str(error)) from None
    bot = replace(bot, **{name: it for name, it in fields.items() if it is not None})
    if any(source.tools is None for source in bot.tool_sources):
        raise ConfigError("a source's tools are not known yet: enter it first, with `async with`")
    if bot.realtime:
        with blaming("tools"):  # A schema that the provider cannot take shows now.
            declared = [tool.declaration for tool in bot.tools_by_name.values()]
            bot.realtime.codec().encode(Setup(tools=declared))
    return bot


async def hold_open(
    services: list[object], entered: anyio.Event, append: Callable[[Fault], None]
) -> None:
    """Keep what a change has brought in open for the rest of the call."""
    try:
        async with AsyncExitStack() as stack:
            await enter_services(stack, services)
            entered.set()
            await anyio.sleep_forever()
    except Exception as error:  # Its requests will fail, and the user be told of that.
        append(Fault("provider", diagnose(error, "new service")[1]))
    finally:
        entered.set()
