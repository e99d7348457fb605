"""Bots from a TOML file, or from `module:attribute`."""

import importlib
import inspect
import re
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct, field

from orchestrator import providers
from orchestrator.core.policy import Policy
from orchestrator.errors import ConfigError, blaming
from orchestrator.gates.admission import Gate
from orchestrator.gates.readiness import ProbeSettings
from orchestrator.providers.network.settings import Settings
from orchestrator.runtime.bot import HISTORY_CHARS, Bot, DefaultLanguage, DefaultRate
from orchestrator.runtime.files import load_language, read_text
from orchestrator.text.verdicts import Listener
from turn_events.base import Notice

MAX_BOT_CHARS = 2_000_000
"""The length of a bot file. A longer one is refused."""

# A table's keys are the keyword arguments of its provider's class.
_ASRS = {
    "openai": "OpenAITranscription",
    "deepgram": "Deepgram",
    "whisper": "Whisper",
    "livekit": "livekit.LiveKitAsr",
}
_LLMS = {
    "openai": "OpenAIChat",
    "openai_responses": "OpenAIResponses",
    "a2a": "A2AAgent",
    "livekit": "livekit.LiveKitLlm",
}
_VOICES = {
    "openai": "OpenAISpeech",
    "cartesia": "Cartesia",
    "piper": "Piper",
    "livekit": "livekit.LiveKitTts",
}
_PROVIDERS = {
    "realtime": {"gemini": "Gemini", "openai": "OpenAIRealtime"},
    "vad": {"silero": "Silero"},
    "turn_detector": {"smart_turn": "SmartTurn"},
    "asr": _ASRS,
    "fallback_asr": _ASRS,
    "llm": _LLMS,
    "fallback_llm": _LLMS,
    "summarizer": _LLMS,
    "tts": _VOICES,
    "fallback_tts": _VOICES,
}

_Table = dict[str, Any] | None


class _PluginTable(Struct):
    """Its other keys are the plugin's own to check."""

    plugin: str
    api_key_env: str = ""
    silence_ms: int = 0


class _BotFile(Struct, forbid_unknown_fields=True):
    instructions: str = ""
    language: str = DefaultLanguage.ENGLISH
    sample_rate: int = DefaultRate.VOICE
    mic_rate: int = DefaultRate.MICROPHONE
    backchannels: frozenset[str] | None = None
    endings: bool = True
    messages: dict[Notice, str] = {}
    policy: Policy = field(default_factory=Policy)
    realtime: _Table = None
    asr: _Table = None
    vad: dict[str, Any] | bool = True
    turn_detector: _Table = None
    llm: _Table = None
    tts: _Table = None
    fallback_asr: _Table = None
    fallback_llm: _Table = None
    fallback_tts: _Table = None
    summarizer: _Table = None
    history_chars: int = HISTORY_CHARS
    mcp: list[dict[str, Any]] = []


def load_bot(name: str) -> Bot:
    """Load a bot as the commands do, from a TOML file, `path.py:attribute` or `module:attribute`.

    A module is looked for in the current directory first. Raises `ConfigError`, which names the
    file and what is wrong in it.
    """
    if re.fullmatch(r"([\w.]+|.+\.py):\w+", name) and not Path(name).exists():
        return _import_bot(name)
    text = read_text(Path(name), MAX_BOT_CHARS)
    try:
        return _build(msgspec.convert(tomllib.loads(text), _BotFile), Path(name).parent)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ConfigError(f"{name}: {error}".replace("`$.", "`")) from None


def _build(file: _BotFile, folder: Path) -> Bot:
    if file.realtime is None and file.llm is None:
        raise ConfigError("a bot needs a [realtime] or an [llm] table")
    tables = {role: getattr(file, role) for role in _PROVIDERS}
    shared = {"sample_rate": file.sample_rate}
    is_file = file.language.lower().endswith(".toml")
    language = load_language(folder / file.language) if is_file else file.language
    with blaming("[[mcp]]", msgspec.ValidationError):
        tools = [_made(providers.MCPTools, table, {}) for table in file.mcp]
    services = {
        role: _service(role, it, shared) if isinstance(it, dict) else it
        for role, it in tables.items()
    }
    return Bot(
        instructions=file.instructions,
        language=language,
        sample_rate=file.sample_rate,
        mic_rate=file.mic_rate,
        tools=tools,
        listener=Listener(file.backchannels, endings=file.endings),
        messages=file.messages,
        policy=file.policy,
        history_chars=file.history_chars,
        **services,
    )


def _service(role: str, table: dict[str, Any], shared: dict[str, Any]) -> Any:
    """`shared` holds the bot's own settings, which a service follows unless it has its own."""
    settings = dict(table)
    name = _PROVIDERS[role].get(str(settings.pop("provider", "")).strip().lower())
    if name is None:
        raise ConfigError(f"[{role}] needs `provider`, one of: {', '.join(_PROVIDERS[role])}")
    package, _, name = f"{providers.__name__}.{name}".rpartition(".")
    provider = getattr(import_module(package), name)
    with blaming(f"[{role}]", msgspec.ValidationError):
        if "probe" in settings and _PROVIDERS[role] is _LLMS and not issubclass(provider, Gate):
            probe = msgspec.convert(settings.pop("probe"), ProbeSettings)
            return Gate(_made(provider, settings, shared), probe)
        return _made(provider, settings, shared)


def _made(provider: type, settings: dict[str, Any], shared: dict[str, Any]) -> Any:
    """Check a table against a provider's signature, and pass it."""
    if "api_key" in settings:
        raise ConfigError("a key does not belong in a file; name its variable in `api_key_env`")
    signature = inspect.signature(provider)
    if "plugin" in signature.parameters:
        msgspec.convert(settings, _PluginTable)
        return provider(**settings)
    fields: list[Any] = []
    for it in signature.parameters.values():
        if it.kind is it.VAR_KEYWORD:
            fields += [(name, kind, None) for name, kind in get_type_hints(Settings).items()]
        elif it.default is it.empty:
            fields.append((it.name, it.annotation))
        else:
            fields.append((it.name, it.annotation, shared.get(it.name, it.default)))
    table = msgspec.defstruct("Table", fields, kw_only=True, forbid_unknown_fields=True)
    return provider(**msgspec.structs.asdict(msgspec.convert(settings, table)))


def _import_bot(name: str) -> Bot:
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py") and not Path(place).is_file():
        raise ConfigError(f"{place}: there is no such file")
    folder, module = Path(place).parent.resolve(), Path(place).name.removesuffix(".py")
    sys.path.insert(0, str(folder))
    try:
        bot = getattr(importlib.import_module(module), attribute)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{name}: {type(error).__name__}: {error}") from None
    if not isinstance(bot, Bot):
        raise ConfigError(f"{name}: it is a {type(bot).__name__}, not a Bot")
    return bot
