"""Inputs: everything that happens in a call.

`request` says which request a piece of output answers. The core numbers its requests from 1, a
codec numbers replies that the provider started from -1 downwards, and 0 means that the provider
does not say.
"""

from typing import Any, Literal

from msgspec import Struct, field

from turn_events.base import (
    ActionState,
    Admission,
    Answer,
    Claim,
    Count,
    Failure,
    Input,
    Notice,
    Probability,
    Purpose,
    Rate,
    Words,
)

Verdict = Literal["words", "backchannel", "echo", "repeat", "empty", "answer", "too_many_words"]


class Traits(Struct, frozen=True, kw_only=True):
    """What a provider can do. The core reads these, never a provider's name."""

    has_ids: bool = False
    """Output names its request, and `turn_complete` marks the end of that request's output."""
    speaks: bool = True
    """Replies come as audio. Otherwise they come as text, for a TTS to speak."""
    hears: bool = False
    """It has the user's audio, so a request need not wait for a transcript."""
    starts_replies: bool = False
    """It answers the user's speech unasked."""
    can_cancel: bool = False
    """A reply can be stopped before it is complete."""
    can_truncate: bool = False
    """A reply in its history can be cut to what was heard."""
    can_reconnect: bool = False
    can_switch: bool = False
    """A connection can be set up ahead, and be told of the conversation later."""
    can_update: bool = False
    """An open connection can be given other instructions and tools."""
    acts_alone: bool = False
    """It may act on a request by itself, so it is never asked early, or again once it has begun."""


class ToolDeclaration(Struct, frozen=True):
    """A tool that the model may call. `parameters` is a JSON Schema, as JSON text.

    One that is not `read_only` has side effects, and runs on the user's yes if it must `confirm`.
    """

    name: str
    description: Words = ""
    parameters: Words = '{"type":"object","properties":{}}'
    read_only: bool = False
    confirm: bool = True


class Rules(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one utterance of the bot differs from the others."""

    protected_ms: Count = 0
    """The user can neither pause nor cut it until it has been heard for this long."""
    patience_ms: Count = 0
    """No shorter pause ends the user's answer to it."""
    parting: bool = False
    """The call is hung up after it, unless the user has more to say."""
    by_tool: bool = False
    """A running tool began that parting."""


# The session


class SessionStarted(Input, tag="session_started"):
    """The first event. It holds all that replay needs."""

    format: int
    session: str
    started_at: str
    version: str
    policy: dict[str, Any]
    traits: Traits
    sample_rate: Rate
    llms: Count = 0
    voices: Count = 0
    tools: tuple[ToolDeclaration, ...] = ()
    instructions: Words = ""
    provider: str = ""
    model: str = ""
    user: Words = ""
    resumes: str = ""
    imported: bool = False
    estimated_times: bool = False
    host: str = ""
    """The framework whose decisions a recorder wrote down. Empty if they are the core's."""


class SessionEnded(Input, tag="session_ended"):
    """The application left the session. A log without this is live or incomplete."""

    how: Literal["closed", "cancelled", "error"]


class Timer(Input, tag="timer"):
    """A deadline passed. It is stamped with its due time."""

    waited_for: str


class Stall(Input, tag="stall"):
    """The event loop was late for a deadline, so output may be waiting unread."""

    late_us: Count


class Fault(Input, tag="fault"):
    """Something went wrong that ends no request by itself. With `failure`, the user is told."""

    part: Literal["frame", "provider", "recording", "speaker", "asr", "vad", "turn_detector", "app"]
    detail: Words
    failure: Failure | None = None


# The application


class Cue(Input, tag="cue"):
    """The application asks for a reply. `sent`: another client has already sent this cue.

    With no TTS, the session has the model say a `notice`, which may be about an `action`.
    `as_user`: the text is passed on as the user's words, and not as the application's.
    """

    text: Words
    purpose: Purpose = "chat"
    sent: bool = False
    notice: Notice | None = None
    action: int = 0
    rules: Rules | None = None
    as_user: bool = False


class Say(Input, tag="say"):
    """Fixed speech: the application's, a notice, an action's read-back or a cut turn's rest.

    `aside`: a running tool says it, so it does not wait for the turn that called the tool.
    """

    chunks: tuple[Words, ...]
    notice: Notice | None = None
    resumes: int = 0
    action: int = 0
    aside: bool = False
    rules: Rules | None = None


class Changed(Input, tag="changed"):
    """The application changes the bot for the rest of the call. What is left out stays as it is.

    `policy` has only the fields that change. `voice` names a realtime model's, and `tts` a new TTS.
    `by_tool`: a running tool made the change.
    """

    instructions: Words | None = None
    tools: tuple[ToolDeclaration, ...] | None = None
    policy: dict[str, Any] = field(default_factory=dict)
    voice: str = ""
    tts: str = ""
    by_tool: bool = False


class KeysWanted(Input, tag="keys_wanted"):
    """The application waits for `count` keys, or with 0 for all up to "#".

    It gives up after `timeout_ms` with no key and no speech of the bot's, and with 0 at once.
    While it waits for a `secret`, the microphone is silenced.
    """

    count: Count = 0
    timeout_ms: Count = 0
    secret: bool = False


class AppEvent(Input, tag="app_event"):
    """Something that the application wants in the log. `data` is JSON text."""

    name: str
    data: Words = "null"


END_OF_RECORDING = "end_of_recording"
"""The `app_event` with which an import marks its last frame. Nothing after it was recorded."""


class Flush(Input, tag="flush"):
    """The scene changed: discard every turn that is pending or playing."""

    label: Words = ""


class Interrupt(Input, tag="interrupt"):
    """The application stops the bot."""


class HangUp(Input, tag="hang_up"):
    """End the call once what was asked for so far has been heard, or pass it on `to` a number."""

    to: Words = ""


class ClientRequest(Input, tag="client_request"):
    """The next user text came to the bridge with this `X-Request-Id` and `X-Task-Id`."""

    id: str = ""
    conversation: Words = ""
    stream: bool = False


# The user


class MicAudio(Input, tag="mic_audio"):
    """The microphone's latest 100 to 140 ms, as mono PCM16. `loud`: it could hold speech.

    `ago_ms`: the microphone paused after them, so they ended this long before they were logged.
    """

    bytes: Count
    rate: Rate
    loud: bool = False
    ago_ms: Count = 0


class VideoFrame(Input, tag="video_frame"):
    """A still image was sent to the provider."""

    bytes: Count
    mime_type: str


class Mute(Input, tag="mute"):
    """The user's microphone was switched off or on."""

    muted: bool


class UserControl(Input, tag="user_control"):
    """The user deletes the history, asks for a person, reports reply `turn` or ends recording."""

    control: Literal["delete_history", "person", "report", "withdraw_consent"]
    turn: int = 0
    comment: Words = ""


class KeyPressed(Input, tag="key_pressed"):
    """The user pressed a key of their phone. `last`: it is "#", which ends an entry.

    The log has the `key` only while the application waits for keys, in a call with no secret ones.
    """

    key: Words = ""
    last: bool = False


class SpeechStarted(Input, tag="speech_started"):
    """A voice detector heard the user begin."""


class SpeechEnded(Input, tag="speech_ended"):
    """A voice detector heard the user stop, `audio_ms` into the microphone's audio.

    `ago_ms`: their last sound was this long before the report.
    """

    audio_ms: Count | None = None
    ago_ms: Count = 0


class UserText(Input, tag="user_text"):
    """An ASR partial or final, whose speech began `audio_ms` into the microphone's audio.

    A partial replaces the one before it; finals add up. `typed` is a whole utterance that did not
    come through the microphone. So that the core need not read words, the session sets `verdict`,
    and `anew` if this is later speech than the last partial, whose final has then been lost.
    `finished` is how likely it is, by the words so far, that the user's turn is over.
    """

    text: Words
    final: bool = True
    end_of_turn: bool = False
    audio_ms: Count | None = None
    typed: bool = False
    verdict: Verdict = "words"
    anew: bool = False
    finished: Probability | None = None


class OwnVoice(Input, tag="own_voice"):
    """An ASR's final whose sound and words were both the bot's own, echoed by the line."""

    text: Words


class TurnEstimate(Input, tag="turn_estimate"):
    """How likely a detector finds it that the user's latest pause is the end of their turn."""

    finished: Probability


# The provider


class Connected(Input, tag="connected"):
    """The provider is ready for requests. `resumed`: it has its own memory of the call."""

    resumed: bool = False


class Disconnected(Input, tag="disconnected"):
    """The connection is gone, or could not be made. `retrying`: another will be tried."""

    failure: Failure
    detail: Words
    retrying: bool = False


class SwitchFailed(Input, tag="switch_failed"):
    """A second connection could not be had after a flush, so the call stays on the one it has."""

    failure: Failure
    detail: Words


class Admitted(Input, tag="admitted"):
    """The readiness gate's verdict on LLM number `service`. `why` is a code from a closed list."""

    admission: Admission
    why: str = ""
    service: Count = 0


class GoAway(Input, tag="go_away"):
    """The provider will close the connection soon."""

    left_ms: Count


class ReplyStarted(Input, tag="reply_started"):
    """A provider with ids began a reply."""

    request: int


class Thinking(Input, tag="thinking"):
    """Output that is not speech, such as reasoning. Its words are not kept."""

    request: int = 0


class TextChunk(Input, tag="text_chunk"):
    """A piece of an LLM's reply, or of the transcript of a spoken one."""

    text: Words
    request: int = 0


class SpeechChunk(Input, tag="speech_chunk"):
    """A speakable chunk, cut from an LLM's reply."""

    text: Words
    request: int


class AudioChunk(Input, tag="audio_chunk"):
    """A piece of the bot's voice, as mono PCM16. Its samples are stored apart, if at all."""

    bytes: Count
    rate: Rate
    request: int = 0


class WordTiming(Input, tag="word_timing"):
    """The first `chars` characters of a speech chunk have been spoken `ms` into its audio."""

    chars: Count
    ms: Count
    request: int = 0


class GenerationComplete(Input, tag="generation_complete"):
    """The model has stopped generating."""

    request: int = 0


class TurnComplete(Input, tag="turn_complete"):
    """The provider calls a request done. `in_progress`: more may follow. `why`: its own code."""

    request: int = 0
    in_progress: bool = False
    why: str = ""


class ProviderInterrupted(Input, tag="provider_interrupted"):
    """The provider cut its reply short."""

    request: int = 0


class Usage(Input, tag="usage"):
    """Tokens that the provider counted. It comes before the `turn_complete` that it goes with.

    `cached_tokens` is the part of `input_tokens` that came from its cache.
    """

    input_tokens: Count = 0
    output_tokens: Count = 0
    request: int = 0
    cached_tokens: Count = 0


class RequestFailed(Input, tag="request_failed"):
    """A request ended in an error. `final`: this service must not be asked it again."""

    failure: Failure
    detail: Words
    request: int = 0
    final: bool = False


class Miscorrelated(Input, tag="miscorrelated"):
    """Output came on this request's stream, but carried the request id `claimed`."""

    claimed: Words
    request: int


class ToolCall(Input, tag="tool_call"):
    """The model calls a tool. `arguments` is JSON text.

    The session fills in the rest: a `problem` with the arguments, or for a tool with side effects
    its `read_back` and a `binding`, which two calls share only if they would do the same thing.
    """

    call: str
    name: str
    arguments: Words
    request: int = 0
    problem: Words = ""
    binding: int = 0
    read_back: Words = ""


class ToolWithdrawn(Input, tag="tool_withdrawn"):
    """The provider no longer wants a call's result."""

    call: str


class ToolResult(Input, tag="tool_result"):
    """A tool's outcome, as JSON text. `silent`: the model is not to speak about it.

    `uncertain`: it failed in a way that leaves open whether it took effect.
    `unavailable`: it failed because it could not be used at all, so it had no effect.
    """

    call: str
    result: Words
    failed: bool = False
    silent: bool = False
    uncertain: bool = False
    unavailable: bool = False


# Actions


class ReadBackChecked(Input, tag="read_back_checked"):
    """Whether what the model said, and the user heard, was the action's read-back."""

    action: int
    spoken: bool


class Consent(Input, tag="consent"):
    """What the user's whole answer to a read-back comes to."""

    action: int
    answer: Answer


class ActionControl(Input, tag="action_control"):
    """The application confirms or declines a proposed action, or an operator stops it."""

    action: int
    control: Literal["confirm", "decline", "stop"]


class Claimed(Input, tag="claimed"):
    """`ours`: the intent to run the action is on disk, synced, and nobody else may run it."""

    action: int
    claim: Claim


# What a model is shown


class ContextAdded(Input, tag="context_added"):
    """What the bot's `context` hook gave for one request, or the `problem` that it had."""

    text: Words
    request: int
    took_ms: Count = 0
    problem: Words = ""


class LeftOut(Input, tag="left_out"):
    """From now on, requests go without the history's first `messages`."""

    messages: Count


class Summarized(Input, tag="summarized"):
    """A summary takes the place of the history's first `messages`, unless it had a `problem`.

    `restored`: the session that this one resumes made it.
    """

    text: Words
    messages: Count
    problem: Words = ""
    restored: bool = False
    input_tokens: Count = 0
    cached_tokens: Count = 0
    output_tokens: Count = 0


# An earlier session


class Remembered(Input, tag="remembered"):
    """A message of the history that the call begins with."""

    role: Literal["user", "assistant", "tool", "system"]
    text: Words = ""
    cut: bool = False
    calls: tuple[ToolCall, ...] = ()
    call: str = ""


class ActionRestored(Input, tag="action_restored"):
    """An action as the resumed session left it, under the same idempotency key."""

    key: str
    call: ToolCall
    state: ActionState
    result: Words = "null"


# The speaker


class Played(Input, tag="played"):
    """The speaker has played `bytes` of a turn. `cleared`: it has thrown the rest away."""

    turn: int
    bytes: Count
    cleared: bool = False
