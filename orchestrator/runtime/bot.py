"""A bot: its instructions, services and policy. One bot serves any number of sessions."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from functools import cached_property, partial
from typing import Any, Self, TypeVar, get_args
from weakref import WeakKeyDictionary

import msgspec

from orchestrator.core.policy import Policy, read_policy
from orchestrator.errors import ConfigError, blaming, check_takes
from orchestrator.runtime.health import Health
from orchestrator.runtime.ports import (
    Asr,
    ContextHook,
    Llm,
    Moderator,
    Realtime,
    Tts,
    TurnDetector,
    Vad,
)
from orchestrator.runtime.probes import health_of
from orchestrator.runtime.silence import audibly
from orchestrator.runtime.tasks import enter_services
from orchestrator.runtime.tools import Tool, ToolSource
from orchestrator.runtime.turn_detection import SharedDetector
from orchestrator.runtime.vad.default import default_vad
from orchestrator.text.consent import ConsentJudge
from orchestrator.text.language import BUILT_IN, Language, language_of
from orchestrator.text.read_back import wording
from orchestrator.text.verdicts import Listener
from orchestrator.version import VERSION
from turn_events.base import FORMAT, Notice
from turn_events.codec import encode
from turn_events.inputs import SessionStarted, Traits

S = TypeVar("S")

CASCADE = Traits(has_ids=True, speaks=False, can_cancel=True)
RATES = range(8000, 192_001)
HISTORY_CHARS = 32_000
FEWEST_HISTORY_CHARS = 1000
_CASCADED = ("asr", "llm", "tts")
_LISTENER = Listener()
_CONSENT = ConsentJudge()
_SETTINGS: dict[str, type] = {
    "secret_keys": bool,
    "policy": Policy,
    "messages": Mapping,
    "listener": Listener,
    "consent": ConsentJudge,
}


class DefaultRate(IntEnum):
    """A sample rate that nobody chose, so a call may use one that suits it better."""

    VOICE = 24_000
    MICROPHONE = 16_000

    __repr__ = int.__repr__


class DefaultLanguage(StrEnum):
    """A language that nobody chose, so a service that can detect one still does."""

    ENGLISH = "en"

    __repr__ = str.__repr__


@dataclass(frozen=True, kw_only=True)
class Bot:
    """How each call begins: its instructions, services, tools and policy.

    For a speech-to-speech model, give it `realtime`. For a cascade, give it `llm` with `tts`, and
    `asr` if it is to listen. With neither, you run the model's connection yourself, and describe it
    in `traits`.

    One bot serves any number of sessions at once. They share only its services, and what is known
    of their health. A bot is frozen, so make a variant with `dataclasses.replace`.

    A setting that is wrong, or that does not go with the others, raises `ConfigError`.
    """

    instructions: str = ""
    """The system prompt."""
    realtime: Realtime | None = None
    """A speech-to-speech provider, such as `Gemini()`. A bot that has one has no `asr` or `llm`."""
    asr: Asr | None = None
    """The speech recognizer: a provider, or an async generator that is given a `Microphone`."""
    vad: Vad | bool = True
    """The voice detector in front of the `asr`.

    True is the built-in one, which is used where numpy is installed. False is none. You can also
    give another, such as `Silero()`.

    `bot.voice_detector` is the one in use, or None.
    """
    turn_detector: TurnDetector | None = None
    """Judges at each pause whether the user has finished, as `SmartTurn()` does. Cascades only."""
    llm: Llm | None = None
    """The language model: a provider, or an async generator that is given a `Request`."""
    tts: Tts | None = None
    """The voice: a provider, or an async generator that is given a chunk of text and yields PCM.

    A cascade without one replies in text only. A realtime bot may have one too, for `Session.say`,
    read-backs and the fixed messages.

    To get text-only replies as they come, read the `QueueSpeech` decisions. The input that caused
    each one holds its chunk.
    """
    fallback_asr: Asr | None = None
    """Takes over when the `asr` fails.

    It is also given the audio if the `asr` stays silent: 3 s after the last sound, or 1.5 s if
    there was a partial, or 0.8 s after a pause if the `asr` usually reports speech promptly. In
    unbroken sound that is after 10 s, or 35 s if only the start of speech was reported. A sound is
    200 ms above about -36 dBFS.

    Failed ASRs are tried in turn, with waits from 100 ms to 5 s, except one whose key was refused.
    A call stays with its new ASR until that fails. To pass a probe, an ASR must give a final within
    the sentence's length and 3 s.
    """
    fallback_llm: Llm | None = None
    """Is asked when the `llm` fails, or has been failing in other calls.

    After an ordinary failure, a service is still used, and is probed in 1 s. It is sick if it fails
    that probe, or fails twice in a row with `connection`. One that gets no probes must fail two
    different calls in a row, since one call's failures may be that call's fault. Waits of 1 s or
    more that users gave up on also add up to a missed deadline.

    To pass a probe, an LLM must begin within `chat_ms`, and fall no more than 1 s behind ten
    characters a second.
    """
    fallback_tts: Tts | None = None
    """Speaks when the `tts` fails, or has been failing in other calls.

    It becomes sick as an LLM does, and also if a chunk takes over twice its length and 1 s to
    arrive. To pass a probe, it must begin within `tts_ms`, and fall no more than 1 s behind real
    time.
    """
    traits: Traits = field(default_factory=Traits)
    """What the model can do, if you run its connection yourself. A provider has its own."""
    tools: Sequence[Callable[..., Any] | ToolSource] = ()
    """What the model may call: typed functions, `Tool`s, and sources such as `MCPTools`."""
    secret_keys: bool = False
    """Hide every key press from the model and the log. Only `Session.read_keys` gets the keys.

    Set it on any bot that reads secrets, because a caller may key in a PIN before they are asked.
    Outside a secret read, the keys' tones are still in the audio, if the log keeps audio.
    """
    moderate: Moderator | None = None
    """Is asked about each chunk of the `llm`'s reply before it is spoken, and may be async.

    If it returns False or raises, the rest of the reply is not spoken and the turn fails as
    `vetoed`.
    """
    context: ContextHook | None = None
    """A function of the session and the `Request` that looks up text for that request alone.

    It returns text or None. A plain function runs in a thread. It is called before each request,
    even one whose last message is a tool's result, but not again for a retry or a fallback. If it
    fails or is late, the request goes without, and the `context_added` event has the `problem`. If
    the LLM refuses even the last turn as too long, it is asked without the text.

    OpenAI Realtime gets the text as a system item, which is deleted at the next request. It is
    asked to reply before the user's transcript has come, so the function may not see those words.
    With Gemini Live, which answers unasked and whose history cannot be edited, it is a
    `ConfigError`. With either, a read-only tool is the way to search by what the user said.
    """
    context_ms: int = 1000
    """How long a request waits for `context`. It never waits for over half of its deadline.

    The wait is part of the reply's deadline, but does not count against the LLM's health.
    """
    history_chars: int | None = HISTORY_CHARS
    """The most history that the `llm` is sent: at least 1000 characters, or None for no bound.

    A message counts as its characters and 16 more. Past the bound, each earlier tool result is
    first cut to a sixth of it. If that is not enough, the oldest turns are left out until half is
    left. A tool call is never parted from its result, and the last turn always goes whole. The
    instructions, the summary, retrieved context and the list of past actions are outside the bound.
    """
    summarizer: Llm | None = None
    """An LLM that sums up the turns that `history_chars` leaves out. It must not be an agent.

    A summary is begun at 85% of the bound, and is cut to a quarter of the bound. It is logged as
    `summarized`, and replaces those turns and the summary before it. If it fails or takes over 60
    s, turns are left out as usual, and the next summary covers them. `Session.delete_history`
    forgets it. A resumed call begins with it, unless that call is also given a `history`.
    """
    policy: Policy = field(default_factory=Policy)
    """Every wait, deadline and threshold of the turn rules."""
    sample_rate: int = DefaultRate.VOICE
    """The rate of the bot's voice, from 8000 to 192,000 Hz.

    If you leave it unset, a phone call uses 8000 where every voice can speak at that rate.
    """
    mic_rate: int = DefaultRate.MICROPHONE
    """The rate of the microphone, from 8000 to 192,000 Hz.

    If you leave it unset, a phone call uses 8000 where every recognizer can hear at that rate. An
    ASR of your own lists the rates that it takes in `mic_rates`, and reads `microphone.rate`.
    """
    language: str | Language = DefaultLanguage.ENGLISH
    """A language's code, such as "ja", or what `load_language` returns.

    It chooses the fixed messages, the backchannels and the words for yes and no. If you set it, the
    services are told it too.

    A code may have any case, and a script or region: `ES`, `pt_BR`, `zh-Hant-TW`. Gemini Live gets
    the whole code, and Deepgram gets the region if it is known to take that one. The other
    providers get the code without its region.
    """
    messages: Mapping[Notice, str] = field(default_factory=dict)
    """Your own words for fixed messages, as in `{"waiting": "Bear with me."}`. "" says nothing."""
    listener: Listener = _LISTENER
    """Judges the user's words: which are backchannels, and whether a sentence sounds finished."""
    consent: ConsentJudge = _CONSENT
    """Judges whether the answer to an action's read-back is a yes."""

    def __post_init__(self) -> None:
        _check_type("instructions", self.instructions, str)
        _check_type("sample_rate", self.sample_rate, int)
        _check_type("mic_rate", self.mic_rate, int)
        for setting, kind in _SETTINGS.items():
            value = getattr(self, setting)
            if not isinstance(value, kind):
                raise ConfigError(
                    f"{setting} must be a {kind.__name__}, not {type(value).__name__}"
                )
        for setting in (
            *_CASCADED,
            *(f"fallback_{it}" for it in _CASCADED),
            "moderate",
            "context",
            "summarizer",
        ):
            if (value := getattr(self, setting)) is not None and not callable(value):
                raise ConfigError(
                    f"{setting} must be a function or a provider, not {type(value).__name__}"
                )
        if not (isinstance(self.vad, bool) or (callable(self.vad) and self.asr)):
            raise ConfigError("vad must be True, False, or a voice detector for the bot's `asr`")
        if self.turn_detector is not None and (self.realtime or not callable(self.turn_detector)):
            raise ConfigError("turn_detector must be a function or a provider, with no `realtime`")
        if isinstance(self.turn_detector, type):
            raise ConfigError(f"turn_detector is a class: give {self.turn_detector.__name__}()")
        _check_type("messages", dict(self.messages), dict[Notice, str])
        if self.realtime and (self.llm or self.asr):
            raise ConfigError("a bot has either `realtime`, or `llm` and `asr`, not both")
        if any(getattr(self, f"fallback_{it}") and not getattr(self, it) for it in _CASCADED):
            raise ConfigError("a fallback needs the service that it stands in for")
        if int(self.sample_rate) not in RATES or int(self.mic_rate) not in RATES:
            raise ConfigError(f"a sample rate must be from {RATES[0]} to {RATES[-1]}")
        for service in (self.realtime, *self.voices):
            spoken = getattr(service, "sample_rate", self.sample_rate)
            if spoken != self.sample_rate and not _can_speak_at(service, self.sample_rate):
                raise ConfigError(
                    f"sample_rate is {self.sample_rate}, but a service speaks at {spoken}"
                )
        if not isinstance(self.tools, Collection) or not all(
            callable(it) or isinstance(it, ToolSource) for it in self.tools
        ):
            raise ConfigError("tools must be a list of functions, tools or sources of tools")
        _by_name(self._own_tools)
        if self.policy.max_turn_ms and self.realtime:
            raise ConfigError("max_turn_ms needs a cascade: a realtime provider ends the turns")
        if self.moderate and not self.llm:
            raise ConfigError(
                "`moderate` needs an `llm`: a model's own speech has no chunks to veto"
            )
        self._check_context()
        self._take_up_language()
        try:
            read_policy(msgspec.structs.asdict(self.policy))
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def _check_context(self) -> None:
        _check_type("context_ms", self.context_ms, int)
        _check_type("history_chars", self.history_chars, int | None)
        check_takes("context", self.context, "session", "request")
        if self.context_ms < 1:
            raise ConfigError("context_ms must be above 0")
        if self.history_chars is not None and self.history_chars < FEWEST_HISTORY_CHARS:
            raise ConfigError(f"history_chars must be at least {FEWEST_HISTORY_CHARS}, or None")
        if self.context and not (self.llm or getattr(self.realtime, "takes_context", False)):
            raise ConfigError(
                "`context` needs an `llm` or OpenAI Realtime: other providers answer speech "
                "unasked, and cannot drop a text again. Give the model a read-only tool instead"
            )
        if not self.llm and (self.summarizer or self.history_chars != HISTORY_CHARS):
            raise ConfigError(
                "`history_chars` and `summarizer` need an `llm`: a realtime provider keeps the "
                "conversation itself"
            )
        if getattr(self.summarizer, "acts_alone", False):
            raise ConfigError("a `summarizer` must only answer: an agent might act on the record")
        if self.summarizer and self.history_chars is None:
            raise ConfigError("a `summarizer` has nothing to do unless `history_chars` is set")

    def _take_up_language(self) -> None:
        """Refuse a bot that would have to speak another language, or whose services lack it."""
        language = self.spoken_language
        known = {**language.messages, **self.messages}
        if missing := [it for it in get_args(Notice) if it not in known]:
            raise ConfigError(
                f"language {language.code} has no message for {', '.join(missing)}. English is not "
                'spoken in their place: give them in `messages` ("" says nothing) or in a language '
                f"file. The built-in languages are {', '.join(BUILT_IN)}"
            )
        for tool in self.tools_by_name.values():
            if tool.needs_wording:
                with blaming(f"tool {tool.name}"):
                    wording(language)
        for service in self.services:
            self.in_language(service)
        object.__setattr__(self, "listener", self.listener.in_language(language))
        object.__setattr__(self, "consent", self.consent.in_language(language))

    @cached_property
    def _own_tools(self) -> list[Tool]:
        functions = (it for it in self.tools if not isinstance(it, ToolSource))
        return [it if isinstance(it, Tool) else Tool(it) for it in functions]

    @property
    def tool_sources(self) -> list[ToolSource]:
        return [it for it in self.tools if isinstance(it, ToolSource)]

    @property
    def tools_by_name(self) -> dict[str, Tool]:
        """Those of a source are among them once `services_open` has been entered."""
        listed = [tool for source in self.tool_sources for tool in source.tools or ()]
        return _by_name([*self._own_tools, *listed])

    @cached_property
    def spoken_language(self) -> Language:
        return language_of(self.language)

    def in_language(self, service: S) -> S:
        """What to call in place of a service, if it has an `in_language` and one was chosen."""
        adapt = getattr(service, "in_language", None)
        if adapt is None or isinstance(self.language, DefaultLanguage):
            return service
        adapted: S = adapt(self.spoken_language.code)
        return adapted

    @cached_property
    def asrs(self) -> list[Asr]:
        return [asr for asr in (self.asr, self.fallback_asr) if asr]

    @cached_property
    def llms(self) -> list[Llm]:
        return [llm for llm in (self.llm, self.fallback_llm) if llm]

    @property
    def logged_policy(self) -> dict[str, Any]:
        """By default, a guess at the user's words reaches no LLM that might act on it."""
        fields = msgspec.structs.asdict(self.policy)
        if self.policy.speculate is None:
            fields["speculate"] = all(getattr(it, "acts_alone", None) is False for it in self.llms)
        return fields

    @cached_property
    def voices(self) -> list[Tts]:
        return [tts for tts in (self.tts, self.fallback_tts) if tts]

    @cached_property
    def voice_detector(self) -> Vad | None:
        """What stands in front of the ASR: by default our own, where numpy is installed."""
        if self.vad is True:
            return default_vad() if self.asr else None
        return self.vad or None

    @cached_property
    def shared_detector(self) -> SharedDetector | None:
        return SharedDetector.of(self.turn_detector) if self.turn_detector else None

    def voice(self, number: int) -> Tts:
        """One of `voices`, speaking the bot's language at the bot's rate."""
        tts: Any = self.voices[number]
        # A last voice with no name may be a test's stand-in, which speaks zeros.
        must_sound = number + 1 < len(self.voices) or bool(getattr(tts, "name", None))
        voice: Tts = self.in_language(tts)
        if getattr(tts, "sample_rate", self.sample_rate) != self.sample_rate:
            voice = partial(self.in_language(tts), sample_rate=int(self.sample_rate))
        return partial(audibly, voice, self.sample_rate) if must_sound else voice

    def at_rate(self, rate: int) -> Self:
        """This bot, speaking and listening at `rate` if its services can and none was chosen."""
        speaks = isinstance(self.sample_rate, DefaultRate) and all(
            _can_speak_at(it, rate) for it in (self.realtime, *self.voices) if it
        )
        listens = isinstance(self.mic_rate, DefaultRate) and all(
            rate in getattr(it, "mic_rates", ()) for it in (self.realtime, *self.asrs) if it
        )
        return replace(
            self,
            sample_rate=rate if speaks else self.sample_rate,
            mic_rate=rate if listens else self.mic_rate,
        )

    @property
    def health(self) -> dict[str, list[Health]]:
        """By kind of service and its number. Each event loop has its own, as it has a clock."""
        loop = asyncio.get_running_loop()
        if loop not in self._health:
            self._health[loop] = health_of(self)
        return self._health[loop]

    @cached_property
    def _health(self) -> WeakKeyDictionary[object, dict[str, list[Health]]]:
        return WeakKeyDictionary()

    @property
    def services(self) -> list[object]:
        return [
            service for service in (self.realtime, *self.asrs, *self.llms, *self.voices) if service
        ]

    @asynccontextmanager
    async def services_open(self) -> AsyncIterator[None]:
        """Keep the bot's services open for the length of an `async with` block.

        Each session does this for itself. A server should also do it for its whole life, so that
        connections stay warm and readiness verdicts stay fresh between calls. It enters each
        service that is an async context manager. If one raises, or entering is cancelled, those
        already entered are left first.
        """
        async with AsyncExitStack() as stack:
            detectors = self.voice_detector, self.turn_detector
            helpers = self.summarizer, *detectors, *self.tool_sources
            await enter_services(stack, (*self.services, *helpers))
            _ = self.tools_by_name  # A clash of names shows now, and not on the first call.
            yield

    @cached_property
    def input_rate(self) -> int:
        """The microphone's rate: `mic_rate`, unless the provider takes only its own."""
        return int(getattr(self.realtime, "mic_rate", self.mic_rate))

    @property
    def needs_mic_rate(self) -> bool:
        return self.asr is not None or hasattr(self.realtime, "mic_rate")

    def message(self, notice: Notice) -> str:
        """The fixed message for a notice. An empty one is not spoken."""
        return {**self.spoken_language.messages, **self.messages}[notice].strip()

    def first_event(self, session: str = "", user: str = "") -> SessionStarted:
        """The `SessionStarted` of a call that begins now, with a new id unless one is given."""
        service = self.realtime or self.llm
        traits = CASCADE if self.llm else self.traits
        if any(getattr(llm, "acts_alone", False) for llm in self.llms):
            traits = msgspec.structs.replace(traits, acts_alone=True)
        if self.realtime:
            traits = msgspec.structs.replace(self.realtime.traits, can_reconnect=True)
        return SessionStarted(
            format=FORMAT,
            session=session or uuid.uuid4().hex,
            started_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            version=VERSION,
            policy=self.logged_policy,
            traits=traits,
            sample_rate=int(self.sample_rate),
            llms=len(self.llms),
            voices=len(self.voices),
            tools=tuple(tool.declaration for tool in self.tools_by_name.values()),
            instructions=self.instructions,
            provider=str(getattr(service, "name", "")),
            model=str(getattr(service, "model", "")),
            user=user,
        )


def _by_name(tools: list[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.name in named:
            raise ConfigError(f"two tools have the same name, {tool.name}: give one another `name`")
        named[tool.name] = tool
    return named


def _can_speak_at(service: object, rate: int) -> bool:
    unchosen = isinstance(getattr(service, "sample_rate", None), DefaultRate)
    return unchosen and int(rate) in getattr(service, "sample_rates", ())


def _check_type(setting: str, value: object, kind: Any) -> None:
    """These go into the log, which could not be read back with a value of another type."""
    try:
        msgspec.json.decode(encode(value), type=kind)
    except (TypeError, UnicodeError, msgspec.ValidationError) as error:
        raise ConfigError(f"{setting}: {error}") from None
