"""The embedded API: one `Session` is one call. This is what can be done with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import get_ident
from typing import Any, Generic, cast, get_args

from typing_extensions import TypeVar

from orchestrator.errors import ConfigError, SessionClosed
from orchestrator.ledger.history import Message
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime import arguments
from orchestrator.runtime.arguments import as_stored, checked, chunks
from orchestrator.runtime.bot import RATES, Bot
from orchestrator.runtime.call_config import changed_bot
from orchestrator.runtime.keys import KEYS
from orchestrator.runtime.loggable import accepted, as_bytes, storable
from orchestrator.runtime.ports import Image, PhoneLine, Speaker, Tts
from orchestrator.runtime.session_view import SessionView
from orchestrator.runtime.tool_runner import IN_TOOL
from orchestrator.runtime.tools import GivenToTools, ToolSource
from orchestrator.runtime.waiting import TurnHandle
from orchestrator.text.messages import SAY_EXACTLY
from turn_events import inputs as i
from turn_events.base import Input, Purpose
from turn_events.log.store import Log, LogError, StoredSession

MAX_MEDIA_BYTES = 10_000_000

Data = TypeVar("Data", default=Any)


class Session(SessionView, GivenToTools, Generic[Data]):
    """One call of a bot, as an async context manager that can be entered once.

    `data` is the application's own, for its tools. It is not logged. A transport gives the `line`.

    Making it raises `ConfigError` if the speaker's rate is not the bot's, `ValueError` for a
    `history` that a log could not hold, and `LogError` if `resume` cannot be read or carried on.

    Entering returns when the provider is ready, and raises `ServiceError` if it cannot be reached.
    If it fails or is cancelled, whatever was opened is closed first.

    Leaving, by cancellation or an exception too, cuts whatever is being said, waits for a running
    action's outcome, stops every task and completes the log. A cancellation waits for all that.
    If the session broke down on a fault of its own, leaving raises that error.

    A method that acts raises `SessionClosed` outside the call, and one that only reads raises it
    before the call. Text that is blank, or over a million characters long, raises `ValueError`.
    Any thread may call the methods that are not coroutines, unless they say otherwise. Whoever
    calls them, tools and services see the context variables as they were on entering.
    """

    def __init__(
        self,
        bot: Bot,
        *,
        speaker: Speaker | None = None,
        log: Log | None = None,
        user: str = "",
        history: Iterable[Message] = (),
        resume: StoredSession | None = None,
        data: Data | None = None,
        line: PhoneLine | None = None,
    ) -> None:
        super().__init__(bot, speaker, log, user, history, resume)
        self.data = cast(Data, data)
        self.line = line

    @property
    def caller(self) -> str:
        """The far end's number on a phone call. Otherwise the `user` that it was made with."""
        return self.line.caller if self.line else self._user

    # The user

    def hear(self, pcm: bytes, rate: int | None = None) -> None:
        """A microphone frame of mono PCM16, at the bot's `mic_rate` unless the provider allows.

        Outside the call it is dropped. Raises `ValueError` for half a sample or too large a frame,
        `ConfigError` for a rate that the bot cannot take, and `TypeError` if it is not a buffer.
        """
        pcm = as_bytes(pcm)
        if len(pcm) & 1 or len(pcm) > MAX_MEDIA_BYTES:
            raise ValueError(f"a frame is whole 16-bit samples, up to {MAX_MEDIA_BYTES} bytes")
        usual = self.bot.input_rate
        rate = usual if rate is None else int(rate)
        if rate != usual and (rate not in RATES or self.bot.needs_mic_rate):
            raise ConfigError(f"this bot hears at {usual} Hz, not {rate}")
        if self._call is None or not pcm:
            return  # A microphone may run before and after the call.
        if get_ident() == self._thread:  # `_on_loop` would add a sixth to what a frame costs.
            self._call.mic.hear(pcm, rate)
        else:
            self._on_loop(self._call.mic.hear, pcm, rate)

    def end_audio(self) -> None:
        """The microphone has stopped for now, so what was said is to be answered."""
        self._on_loop(self._open().end_audio)

    def see(self, image: bytes, mime_type: str = "image/jpeg") -> None:
        """A video frame, for a realtime provider. Raises `ValueError` if it is too large."""
        if len(image) > MAX_MEDIA_BYTES:
            raise ValueError(f"an image may have at most {MAX_MEDIA_BYTES} bytes")
        self._on_loop(self._open().see, Image(bytes(image), storable(mime_type)))

    def user_said(self, text: str) -> None:
        """A whole utterance that did not come through the microphone."""
        self._submit(i.UserText(checked(text), end_of_turn=True, typed=True))

    def press(self, key: str) -> None:
        """A key of the phone: 0 to 9, *, # or A to D. Anything else raises `ValueError`."""
        if key not in KEYS:
            raise ValueError("a key is one of 0 to 9, *, # and A to D")
        self._on_loop(self._open().keys.press, key)

    def mute(self, muted: bool = True) -> None:
        """While muted, microphone frames go nowhere and are not recorded."""
        self._submit(i.Mute(bool(muted)))

    def delete_history(self) -> None:
        """Stop the bot, and have the model forget the conversation. The log is kept."""
        self._submit(i.UserControl("delete_history"))

    def ask_for_person(self) -> None:
        """Stop the bot and say so. The application does the handing over, on `Notify.route`."""
        self._submit(i.UserControl("person"))

    def report(self, turn: int = 0, comment: str = "") -> None:
        """Mark a reply in the log as reported: by default, the one that was spoken last."""
        turn = int(turn) or self._open().state.playback.last_spoken
        self._submit(i.UserControl("report", turn, storable(comment)))

    async def withdraw_consent(self) -> None:
        """Stop recording, and erase this session from its log, which then takes no action.

        Calls that it resumed, or that resumed it, go too. It also works after the call. Raises
        `LogError` if any of them may remain. A cancellation waits until the attempt is over.
        """
        self._entered.submit(i.UserControl("withdraw_consent"))  # Subscribers may keep words too.
        recording = self._entered.recording
        if recording is not None and not await recording.erase():
            raise LogError(f"session {self.id} is no longer recorded, but could not be erased")

    # The application

    def cue(
        self,
        text: str,
        purpose: Purpose = "chat",
        *,
        interruptible: bool = True,
        grace_ms: int = 0,
        patience_ms: int = 0,
    ) -> TurnHandle:
        """Ask the model for a reply, once earlier turns have been heard.

        Raises `ValueError` for an unknown `purpose`. A failure of the model is the turn's outcome.
        The other options are those of `say`. A provider that cannot keep one raises `ConfigError`.
        """
        if purpose not in get_args(Purpose):
            raise ValueError(f"purpose is one of {', '.join(get_args(Purpose))}")
        rules = arguments.rules(self.bot, interruptible, grace_ms, patience_ms)
        if rules and rules.protected_ms and self._open().state.traits.starts_replies:
            raise ConfigError("this provider cuts its own speech: use `say`, with a `tts`")
        return self._turn(i.Cue(checked(text), purpose, rules=rules))

    def say(
        self, text: str, *, interruptible: bool = True, grace_ms: int = 0, patience_ms: int = 0
    ) -> TurnHandle:
        """Speak fixed words with the bot's TTS, once earlier turns have been heard.

        The user cannot stop its first `grace_ms`, or any of it if it is not `interruptible`. No
        pause under `patience_ms` ends their answer to it.
        Raises `ConfigError` for a realtime bot that has no `tts`.
        """
        rules = arguments.rules(self.bot, interruptible, grace_ms, patience_ms)
        return self._say(i.Say(chunks(text), aside=IN_TOOL.get(), rules=rules))

    def change(
        self,
        *,
        instructions: str | None = None,
        tools: Sequence[Callable[..., Any] | ToolSource] | None = None,
        policy: Mapping[str, Any] = {},
        tts: Tts | None = None,
        voice: str = "",
    ) -> None:
        """Change the bot for the rest of this call. Raises `ConfigError` as a `Bot` does.

        `policy` has only the fields to change. `voice` names a voice of a realtime model.
        """
        call = self._open()
        fields = {"instructions": instructions, "tools": tools, "tts": tts}
        self.bot = changed_bot(self.bot, voice, policy, **fields)
        self._on_loop(call.change, self.bot, storable(voice))

    async def read_keys(
        self, count: int = 0, *, secret: bool = False, timeout_ms: int = 10_000
    ) -> str:
        """Wait for `count` keys, or for those before "#". Await it on the session's loop.

        It gives what there is, perhaps nothing, if the user speaks instead, or presses no key for
        `timeout_ms` after the bot's last words. A `secret` reaches neither the log nor a service.
        Raises `SessionClosed` if the session ends first, and `RuntimeError` beside another read.
        """
        return await self._open().keys.read(arguments.keys_wanted(count, timeout_ms, secret))

    def log_event(self, name: str, data: object = None) -> None:
        """Put an event of your own in the log. Raises `TypeError` unless `data` suits JSON."""
        self._submit(arguments.app_event(name, data))

    def resume(self, cut: TurnRecord | TurnHandle) -> TurnHandle:
        """Speak the rest of a cut turn, from the first chunk that was not heard to its end.

        Raises `ValueError` unless the turn has ended and was spoken by the TTS.
        """
        turn = cut.record if isinstance(cut, TurnHandle) else cut
        if turn is None or turn.outcome is None or not turn.chunks:
            raise ValueError("only a turn that has ended, and that the TTS spoke, can be resumed")
        return self._say(i.Say(tuple(turn.chunks[turn.delivered_chunks :]), resumes=turn.id))

    def flush_scene(self, label: str = "") -> None:
        """Discard every turn that is pending or playing, and all that is still to come of them."""
        self._submit(i.Flush(storable(label)))

    def interrupt(self) -> None:
        """Stop the bot, and drop the turns that wait behind what it is saying."""
        self._submit(i.Interrupt())

    def confirm(self, action: int) -> None:
        """Run a proposed action, as when the user presses a button that shows its arguments."""
        self._submit(i.ActionControl(int(action), "confirm"))

    def decline(self, action: int) -> None:
        """Refuse a proposed action. As with `confirm`, one that is not proposed is left alone."""
        self._submit(i.ActionControl(int(action), "decline"))

    def append(self, event: Input, samples: bytes = b"") -> None:
        """Append any input, such as the output of a connection that the application runs.

        Raises `TypeError` for a class that is unknown, a subclass, or the session's own to append,
        and `ValueError` for fields or samples that do not fit. The call goes on in either case.
        """
        event = as_stored(accepted(event, "an application"))
        samples = as_bytes(samples)
        if isinstance(event, i.AudioChunk) and event.bytes != len(samples):
            raise ValueError(f"the chunk has {event.bytes} bytes, but {len(samples)} were given")
        if isinstance(event, i.Cue):
            checked(event.text)
        self._submit(event, samples)

    async def hang_up(self, goodbye: str = "", *, unless_interrupted: bool = False) -> bool:
        """Say `goodbye`, and return when all has been heard, or after `hang_up_ms`.

        With `unless_interrupted`, words over or just after the goodbye call it off, and this
        gives False. In a tool it gives True at once, since the goodbye waits for the tool.
        Cancelling this ends only the wait. Raises `SessionClosed` if the session ends first.
        """
        if not unless_interrupted:
            return await self._close(goodbye, i.HangUp())
        call, said = self._open().state.call, self._say_last(goodbye, i.Rules(parting=True))
        if IN_TOOL.get():
            return True
        await self._changes.until(
            lambda: said.record and call.parting is None and call.phase != "closing"
        )
        return call.phase == "closed"

    async def transfer(self, to: str, words: str = "") -> None:
        """Say `words`, and once all has been heard, pass the call on. It returns as `hang_up` does.

        Raises `ConfigError` unless this is a phone call, and `ValueError` if `to` can't be dialled.
        """
        if self.line is None:
            raise ConfigError("only a phone call can be transferred, and this session has no line")
        if self._open().state.call.phase != "open":
            raise SessionClosed("the call is already being hung up")
        self.line.transfer_to(checked(to))
        await self._close(words, i.HangUp(to))

    async def _close(self, words: str, hang_up: i.HangUp) -> bool:
        call = self._open().state.call
        if words:
            self._say_last(words)
        self._submit(hang_up)
        if not IN_TOOL.get():
            await self._changes.until(lambda: call.phase == "closed")
        return True

    def _say_last(self, words: str, rules: i.Rules | None = None) -> TurnHandle:
        """A model that speaks, and has no TTS beside it, is asked to say them."""
        if self.bot.realtime and not self.bot.tts:
            return self._turn(i.Cue(f"{SAY_EXACTLY}: {checked(words)}", rules=rules))
        return self._turn(i.Say(chunks(words), rules=rules))

    def _turn(self, event: i.Cue | i.Say) -> TurnHandle:
        handle = TurnHandle(self._changes)
        self._on_loop(self._open().ask_for_turn, event, handle)
        return handle

    def _say(self, event: i.Say) -> TurnHandle:
        if self.bot.realtime and not self.bot.tts:
            raise ConfigError("fixed speech needs a `tts`, which a realtime bot may also have")
        return self._turn(event)
