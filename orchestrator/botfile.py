"""Bots from a TOML file, or from `module:attribute`."""

import importlib
import inspect
import re
import sys
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from orchestrator.core.policy import Policy
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import ProbeSettings
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.files import read_text
from orchestrator.runtime.ports import ConfigError
from orchestrator.text.verdicts import BACKCHANNELS, Listener
from turn_events.base import Notice

MAX_BOT_CHARS = 2_000_000

# Imported on use. A table's keys are the keyword arguments of its provider's class.
_LLMS = {"openai": "openai_chat:OpenAIChat", "a2a": "a2a:A2AAgent"}
_VOICES = {
    "openai": "openai_speech:OpenAISpeech",
    "cartesia": "cartesia:Cartesia",
    "piper": "local:Piper",
}
_PROVIDERS = {
    "realtime": {"gemini": "gemini:Gemini", "openai": "openai_realtime:OpenAIRealtime"},
    "asr": {
        "openai": "openai_transcription:OpenAITranscription",
        "deepgram": "deepgram:Deepgram",
        "whisper": "local:Whisper",
    },
    "llm": _LLMS,
    "fallback_llm": _LLMS,
    "tts": _VOICES,
    "fallback_tts": _VOICES,
}

_Table = dict[str, Any] | None


class _BotFile(Struct, forbid_unknown_fields=True):
    instructions: str = ""
    language: str = "en"
    sample_rate: int = 24_000
    mic_rate: int = 16_000
    backchannels: frozenset[str] = BACKCHANNELS
    messages: dict[Notice, str] = {}
    policy: Policy = field(default_factory=Policy)
    realtime: _Table = None
    asr: _Table = None
    llm: _Table = None
    tts: _Table = None
    fallback_llm: _Table = None
    fallback_tts: _Table = None


def load_bot(name: str) -> Bot:
    """`name` is a file's path, or `module:attribute` for a module in the current directory."""
    if re.fullmatch(r"[\w.]+:\w+", name) and not Path(name).exists():
        return _import_bot(name)
    text = read_text(Path(name), MAX_BOT_CHARS)
    try:
        return _build(msgspec.convert(tomllib.loads(text), _BotFile))
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ConfigError(f"{name}: {error}".replace("`$.", "`")) from None


def _build(file: _BotFile) -> Bot:
    if file.realtime is None and file.llm is None:
        raise ConfigError("a bot needs a [realtime] or an [llm] table")
    tables = {role: getattr(file, role) for role in _PROVIDERS}
    return Bot(
        instructions=file.instructions,
        language=file.language.lower(),
        sample_rate=file.sample_rate,
        mic_rate=file.mic_rate,
        listener=Listener(file.backchannels),
        messages=file.messages,
        policy=file.policy,
        **{role: _service(role, table) for role, table in tables.items() if table is not None},
    )


def _service(role: str, table: dict[str, Any]) -> Any:
    options = dict(table)
    where = _PROVIDERS[role].get(str(options.pop("provider", "")).strip().lower())
    if where is None:
        raise ConfigError(f"[{role}] needs `provider`, one of: {', '.join(_PROVIDERS[role])}")
    module, _, name = where.partition(":")
    provider = getattr(importlib.import_module(f"orchestrator.providers.{module}"), name)
    try:
        if "probe" in options and _PROVIDERS[role] is _LLMS and not issubclass(provider, Gate):
            settings = msgspec.convert(options.pop("probe"), ProbeSettings)
            return Gate(provider(**_checked(options, provider)), settings)
        return provider(**_checked(options, provider))
    except (ConfigError, msgspec.ValidationError) as error:
        raise ConfigError(f"[{role}]: {error}") from None


def _checked(options: dict[str, Any], provider: type) -> dict[str, Any]:
    """Check a table against the signature that it is about to be passed to."""
    if "api_key" in options:
        raise ConfigError("a key does not belong in a file; name its variable in `api_key_env`")
    fields: list[Any] = [
        (it.name, it.annotation) if it.default is it.empty else (it.name, it.annotation, it.default)
        for it in inspect.signature(provider, eval_str=True).parameters.values()
    ]
    table = msgspec.defstruct("Table", fields, kw_only=True, forbid_unknown_fields=True)
    return msgspec.structs.asdict(msgspec.convert(options, table))


def _import_bot(name: str) -> Bot:
    module, _, attribute = name.partition(":")
    sys.path.insert(0, str(Path.cwd()))
    try:
        bot = getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except Exception as error:
        raise ConfigError(f"{name}: {type(error).__name__}: {error}") from None
    if not isinstance(bot, Bot):
        raise ConfigError(f"{name}: it is a {type(bot).__name__}, not a Bot")
    return bot
