"""What a speaker, a realtime provider, an ASR, an LLM and a TTS of your own must do.

One service object may serve many sessions. If it is also an async context manager, each session
enters it at its start and leaves it at its end. Its `name` and `model`, if any, go into the log.

An LLM with `acts_alone = False` only ever answers, so it may be asked before the user has finished.
One with `acts_alone = True`, such as an agent with tools of its own, never is.

A service fails by raising `ServiceError`, whose message is logged. Any other exception counts as a
failure too, and only its type is logged. Neither reaches the application: it becomes an event.

An LLM's or TTS's stream that is no longer wanted is cancelled and then closed, as is an ASR's when
the session ends. Whatever it yields after that is dropped. One that ignores its cancellation is
left behind 2 s after the session ends.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from orchestrator.errors import ServiceError as ServiceError
from orchestrator.ledger.history import Message
from turn_events.base import Input, Purpose
from turn_events.inputs import (
    Admitted,
    SpeechEnded,
    SpeechStarted,
    Thinking,
    ToolCall,
    ToolDeclaration,
    Traits,
    TurnEstimate,
    Usage,
    UserText,
    WordTiming,
)


class Speaker(Protocol):
    """Plays mono PCM16 at the bot's `sample_rate`. No method may block.

    To pause, the session clears the speaker, and later plays the rest again. If a speaker has a
    `rate`, it must be the bot's. If it is an async context manager, it is entered for the length of
    the call. An exception from a method becomes a `Fault` event, and never reaches the application.
    """

    def play(self, pcm: bytes) -> None:
        """Queue whole samples behind what is already queued."""

    def clear(self) -> None:
        """Stop at once and throw away what is queued."""

    def position(self) -> int:
        """How many bytes have been heard since the start. Cleared bytes never count."""


class PhoneLine(Protocol):
    """The phone call that a session serves. To test transfers, pass your own as its `line`."""

    @property
    def caller(self) -> str:
        """The far end's number, whoever dialled."""

    def transfer_to(self, target: str) -> None:
        """Connect the caller there once the session has closed the call. May raise `ValueError`."""


# A cascade


class Request(Struct, frozen=True, kw_only=True):
    """What an LLM is asked."""

    id: str
    """This request's own id, which `Tagged` text must carry."""
    session: str
    """The conversation's id. It is a new one after `Session.delete_history`."""
    instructions: str
    """The system prompt, as the call has it now."""
    messages: Sequence[Message]
    """The history, with only what was heard of the bot's speech.

    The list is the request's own, but its messages are the history's: replace one, and do not
    change it.
    """
    tools: Sequence[ToolDeclaration] = ()
    """What the model may call. Each has a `name`, a `description`, and `parameters` as JSON text.
    """
    purpose: Purpose = "chat"
    """That of the cue, which chose the reply's deadline."""
    context: str = ""
    """What `Bot.context` retrieved. It is in `messages` too, before the last prompt."""


class Tagged(Struct, frozen=True):
    """Text that an LLM yields with its request's id. It is spoken only if that is `Request.id`."""

    text: str
    request_id: str


Heard = SpeechStarted | SpeechEnded | UserText | TurnEstimate


class Microphone(Protocol):
    """What an ASR is given: iterate it for the user's audio, as mono PCM16 frames.

    An empty frame asks for a final now.
    """

    @property
    def rate(self) -> int:
        """The frames' sample rate."""

    def __aiter__(self) -> AsyncIterator[bytes]: ...

    def pipe(self, consume: Callable[[bytes], object]) -> None:
        """Have each frame handed to `consume` as it comes, which costs less than iterating."""

    def emit(self, heard: Heard) -> None:
        """Report at once, from a callback on the loop, what the ASR would otherwise yield."""


@runtime_checkable
class Gated(Protocol):
    """An LLM that may be used only as far as the readiness gate admits it."""

    def admitted(self) -> Admitted:
        """The verdict in force. It is asked before each turn, and must not wait for a probe."""


class Pause(Struct, frozen=True, kw_only=True):
    """What a `turn_detector` is given. It returns the probability that the user's turn is over.

    The session asks 250 ms into each pause, if the turn is still open. That needs microphone audio,
    and a voice detector or an ASR that reports the end of speech. It asks again if a late final
    changes the words, unless the detector has `reads_words = False`.

    The answer's odds are multiplied by those of the words, so keep away from 0 and 1. It is logged
    as a `TurnEstimate`, and a call replays without the detector.

    A plain function runs in one thread for all the bot's calls. An async one runs on the event
    loop, and must not block. One that is an async context manager is entered with the bot's
    services. If it raises, answers outside 0 to 1 or takes over 1 s, the words decide, and the
    session logs a `Fault`.
    """

    audio: bytes
    """The last 8 s or so of the user's turn, as mono PCM16."""
    rate: int
    """The sample rate of `audio`."""
    words: str = ""
    """The turn's finals so far and its latest partial. The ASR may have more to report."""


TurnDetector = Callable[[Pause], float | Awaitable[float]]
"""Gives the probability that the turn is over. A plain function is run in a thread.

It is asked again if a late final changes the words, unless it has `reads_words = False`.
"""

LlmOutput = str | Tagged | Thinking | ToolCall | Usage
Llm = Callable[[Request], AsyncIterator[LlmOutput]]
"""Is given a request, and yields text, `Tagged` text, `ToolCall`s, `Usage` and `Thinking`."""
Moderator = Callable[[str], bool | Awaitable[bool]]
ContextHook = Callable[[Any, Request], str | Awaitable[str | None] | None]
"""Given the session and a request, it looks up text to go with that request alone."""
Tts = Callable[[str], AsyncIterator[bytes | WordTiming]]
"""Is given one speech chunk, and yields PCM of any length, with `WordTiming`s if it has them."""
Detector = Callable[[bytes], bool | Awaitable[bool]]
"""Says of each window of one microphone, in order, whether it holds speech."""
Vad = Callable[[int], Detector]
"""Makes a `Detector` for a sample rate. Windows are 32 ms, unless it has a `window_ms`."""
Asr = Callable[[Microphone], AsyncIterator[Heard]]
"""Reads the microphone, and yields `SpeechStarted`, `SpeechEnded`, `UserText` and `TurnEstimate`.

One that returns is started again at the next sound, or its fallback takes over.
"""


# Speech to speech


class Setup(Struct, frozen=True, kw_only=True):
    """The first command on a connection. A call keeps one codec through all its connections.

    A codec restores the conversation by its resumption handle, unless it has none or `fresh` is
    set, and otherwise from `history`. It never does both.
    """

    instructions: str = ""
    tools: Sequence[ToolDeclaration] = ()
    history: Sequence[Message] = ()
    fresh: bool = False
    silent_tools: frozenset[str] = frozenset()
    """The names of the tools whose results are not to be spoken about."""
    voice: str = ""
    """One that replaces the provider's own, since the call has changed it."""


class Update(Struct, frozen=True):
    """Other instructions and tools, for a provider that `can_update` an open connection."""

    instructions: str
    tools: Sequence[ToolDeclaration]


class Seed(Struct, frozen=True):
    """The conversation so far, for a connection that was set up without it. See `can_switch`."""

    history: Sequence[Message]


class Ask(Struct, frozen=True):
    """Start a reply: to `text`, or without it to the speech or tool results already sent.

    The first `note_chars` of the text are the application's, such as a cue. The rest is the user's.
    `context` is for this reply alone, and goes only to a provider that `takes_context`.
    """

    request: int
    text: str = ""
    note_chars: int = 0
    context: str = ""

    @property
    def note(self) -> str:
        return self.text[: self.note_chars]

    @property
    def said(self) -> str:
        return self.text[self.note_chars + bool(self.note_chars) :]  # A line break parts them.


class Samples(Struct, frozen=True):
    """Mono PCM16: the microphone's on the way out, a reply's on the way in."""

    pcm: bytes
    rate: int
    request: int = 0


class AudioEnd(Struct, frozen=True):
    """The microphone has stopped for now."""


class Image(Struct, frozen=True):
    """A picture for the model to see."""

    data: bytes
    mime_type: str


class ToolAnswer(Struct, frozen=True):
    """`result` is JSON text. `silent` asks the model not to speak about it."""

    call: str
    name: str
    result: str
    failed: bool = False
    silent: bool = False


class Cancel(Struct, frozen=True):
    """Stop generating the reply to this request."""

    request: int


class KeepHeard(Struct, frozen=True):
    """Keep only the first `bytes` of a reply's audio in the provider's history."""

    request: int
    bytes: int


class ForgetSpeech(Struct, frozen=True):
    """Take the user's speech that began at `audio_ms` out of the provider's history."""

    audio_ms: int


Command = (
    Setup
    | Update
    | Seed
    | Ask
    | Samples
    | AudioEnd
    | Image
    | ToolAnswer
    | Cancel
    | KeepHeard
    | ForgetSpeech
)
"""What a session may ask of a `Codec`."""


class Codec(Protocol):
    """Translates one call's frames. It may keep state, but does no I/O."""

    def encode(self, command: Command) -> Sequence[str]:
        """The frames to send: none for a command that the provider has no use for.

        A command is a `Setup`, `Update`, `Seed`, `Ask`, `Samples`, `AudioEnd`, `Image`,
        `ToolAnswer`, `Cancel`, `KeepHeard` or `ForgetSpeech`.
        """

    def decode(self, frame: str | bytes) -> Sequence[Input | Samples | str]:
        """What a frame means, in order: inputs, `Samples` of the voice, and any `str` to send back.

        It must give `Connected` when the provider is ready. An unreadable frame is a `Fault`, not
        an exception. Anything else that it gives, even a subclass of an input, is dropped with a
        `fault`.
        """


class Socket(Protocol):
    """An open connection. Both methods raise `ServiceError` once it has closed."""

    async def send(self, frame: str | bytes, /) -> None:
        """Send one frame."""

    async def recv(self) -> str | bytes:
        """Wait for the next frame."""


class Realtime(Protocol):
    """A speech-to-speech provider. Write one to have the session run and reconnect your socket.

    It may also have `name` and `model` for the log, `sample_rate` if its voice has a fixed rate,
    and `mic_rate` if it hears at only one.
    """

    @property
    def traits(self) -> Traits:
        """What the provider can do."""

    def codec(self) -> Codec:
        """Make the codec for one call, which keeps it through its reconnections."""

    def connect(self) -> AbstractAsyncContextManager[Socket]:
        """Open a connection, or raise `ServiceError`. It is left by cancellation too."""
