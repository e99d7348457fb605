"""The embedded API: one `Session` is one call. This is what can be done with it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import get_ident
from typing import Any, Generic, cast, get_args

from typing_extensions import TypeVar

from orchestrator.errors import ConfigError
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
from orchestrator.runtime.tools import GivenToTools, ToolSource
from orchestrator.runtime.waiting import TurnHandle
from orchestrator.text.messages import SAY_EXACTLY
from turn_events import inputs as i
from turn_events.base import Input, Purpose
from turn_events.log.store import Log, LogError, StoredSession

MAX_MEDIA_BYTES = 10_000_000
"""The size of one microphone frame or image. A larger one raises `ValueError`."""

Data = TypeVar("Data", default=Any)


class Session(SessionView, GivenToTools, Generic[Data]):
    """One call of a bot. Enter it once, with `async with`.

    - `speaker` plays the bot's voice. The default takes real time, and makes no sound.
    - `log` records the call, and comes from `open_log`. Without one, nothing is stored.
    - `user` is the id by which `orchestrator forget --user` finds the call.
    - `history` is the conversation to begin with.
    - `resume` is a recorded call to carry on, from `open_session`.
    - `data` is anything of yours that the tools need. It is not logged.
    - `line` makes it a phone call. `twilio_app` passes one, and so can a test.

    Making it raises `ConfigError` if the speaker's rate is not the bot's, `ValueError` for a
    `history` that a log could not hold, and `LogError` if `resume` cannot be read or carried on.

    Entering returns when the provider is ready, and raises `ServiceError` if it cannot be reached.
    If it fails or is cancelled, whatever was opened is closed first.

    Leaving, by cancellation or an exception too, cuts whatever is being said, waits up to `tool_ms`
    for a running action, stops every task and completes the log. A cancellation waits for all that.
    If the session broke down on a fault of its own, leaving raises that error.

    A method that acts raises `SessionClosed` outside the call, and one that only reads raises it
    before the call. Text that is blank, or over a million characters long, raises `ValueError`. Any
    thread may call the methods that are not coroutines, unless they say otherwise. Whoever calls
    them, tools and services see the context variables as they were on entering.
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
        """What was given as `data`. A tool can declare its type with `Session[YourType]`."""
        self.line = line

    @property
    def caller(self) -> str:
        """The far end's number on a phone call. Otherwise the `user` that it was made with."""
        return self.line.caller if self.line else self._user

    # The user

    def hear(self, pcm: bytes, rate: int | None = None) -> None:
        """Pass on one frame from the microphone, as mono PCM16.

        Its `rate` is the bot's `mic_rate`. Only a realtime provider that takes any rate allows
        another. Outside the call the frame is dropped, so a microphone can be left running.

        Raises `ValueError` for half a sample or too large a frame, `ConfigError` for a rate that
        the bot cannot take, and `TypeError` if `pcm` is not a buffer.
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
        """Say that the microphone has stopped for now, so that what was said is answered.

        Use it when a push-to-talk button is released, or a recording ends.
        """
        self._on_loop(self._open().end_audio)

    def see(self, image: bytes, mime_type: str = "image/jpeg") -> None:
        """Show a realtime model a picture, such as a video frame. It does not ask for a reply.

        Raises `ValueError` if the picture is too large.
        """
        if len(image) > MAX_MEDIA_BYTES:
            raise ValueError(f"an image may have at most {MAX_MEDIA_BYTES} bytes")
        self._on_loop(self._open().see, Image(bytes(image), storable(mime_type)))

    def user_said(self, text: str) -> None:
        """Give the bot a whole utterance as text, as when the user types.

        It interrupts the bot and is answered, as speech would be.
        """
        self._submit(i.UserText(checked(text), end_of_turn=True, typed=True))

    def press(self, key: str) -> None:
        """Pass on a key that the user pressed. `twilio_app` does this for you.

        A press stops the bot. Unless `read_keys` takes them, the presses up to "#" or a pause of
        `key_gap_ms` become one turn of the user's. Raises `ValueError` unless `key` is one of 0 to
        9, `*`, `#` and A to D.
        """
        if key not in KEYS:
            raise ValueError("a key is one of 0 to 9, *, # and A to D")
        self._on_loop(self._open().keys.press, key)

    def mute(self, muted: bool = True) -> None:
        """Mute or unmute the microphone. While muted, frames go nowhere and are not recorded."""
        self._submit(i.Mute(bool(muted)))

    def delete_history(self) -> None:
        """Stop the bot, and have the model forget the conversation, as when the user starts over.

        A realtime provider gets a new connection. The log is kept: `withdraw_consent` erases that.
        """
        self._submit(i.UserControl("delete_history"))

    def ask_for_person(self) -> None:
        """Stop the bot, and tell the user that they are being handed over to a person.

        Do the handing over when you see a `Notify` event whose `route` is "person". `twilio_app`
        does it for you, if it has a `person` number.
        """
        self._submit(i.UserControl("person"))

    def report(self, turn: int = 0, comment: str = "") -> None:
        """Mark a reply in the log as reported, as when the user presses a thumbs-down button.

        `turn` is the `id` of its `TurnRecord`. By default it is the reply that was spoken last.
        """
        turn = int(turn) or self._open().state.playback.last_spoken
        self._submit(i.UserControl("report", turn, storable(comment)))

    async def withdraw_consent(self) -> None:
        """Stop recording and erase this session from its log, when the user asks for that.

        Calls that it resumed, or that resumed it, are erased too. The call goes on, but actions are
        refused from then on, since they must be logged before they run. Subscribers see a
        `user_control` event. It also works after the call.

        Raises `LogError` if any of those calls may remain. A cancellation waits until the attempt
        is over.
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
        """Have the model speak without being spoken to, as in `cue("Greet the caller")`.

        The request waits until earlier turns have been heard. The user never hears `text`.
        `purpose` chooses the deadline for the reply to begin: `chat_ms`, `search_ms` or
        `action_ms`. The other options are those of `say`.

        Raises `ValueError` for an unknown `purpose`, and `ConfigError` for an option that the
        provider cannot honour: Gemini Live cuts its own speech whenever it is spoken over. If the
        model fails, nothing is raised, and the turn's outcome says so.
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
        """Speak exactly these words with the bot's TTS, once earlier turns have been heard.

        Inside a tool they are spoken while the tool runs.

        - With `interruptible=False`, neither speech nor keys stop them. What the user says
          meanwhile is answered afterwards. `interrupt` still cuts them.
        - `grace_ms` protects only their start in that way. Speech that goes on past it stops them.
        - With `patience_ms`, no shorter pause ends the user's answer to them.

        If the TTS stalls for `waiting_ms` in a tool's words while the answer is ready, they are
        cut.

        Raises `ConfigError` for a realtime bot that has no `tts` or is given `patience_ms`, and
        `ValueError` for a time that is out of range.
        """
        rules = arguments.rules(self.bot, interruptible, grace_ms, patience_ms)
        return self._say(i.Say(chunks(text), aside=self._entered.in_tool, rules=rules))

    def change(
        self,
        *,
        instructions: str | None = None,
        tools: Sequence[Callable[..., Any] | ToolSource] | None = None,
        policy: Mapping[str, Any] = {},
        tts: Tts | None = None,
        voice: str = "",
    ) -> None:
        """Change the bot for the rest of this call, as for a new stage. The history stays.

        What you leave out stays as it is.

        - `instructions` and `tools` apply from the next request. A tool that is taken away is
          refused at once, but an open action keeps the tool that it was proposed with. An
          `MCPTools` that the call did not begin with must have been entered, so that its tools are
          known.
        - `policy` has only the fields to change, and applies at once. `reconnects` cannot change.
        - `tts` speaks the words that are not yet written. A call that began with none cannot get
          one.
        - `voice` names a voice of a realtime model, and takes a new connection.

        A wrong value raises `ConfigError`, and nothing changes.
        """
        call = self._open()
        fields = {"instructions": instructions, "tools": tools, "tts": tts}
        self.bot = changed_bot(self.bot, voice, policy, **fields)
        self._on_loop(call.change, self.bot, storable(voice), call.in_tool)

    async def read_keys(
        self, count: int = 0, *, secret: bool = False, timeout_ms: int = 10_000
    ) -> str:
        """Take the user's key presses for your own code. The model sees nothing of them.

        It returns after `count` keys (at most 64), or with those before "#". With no `count`, it
        waits for "#". It returns what there is, perhaps "", if the user presses nothing for
        `timeout_ms` after the bot's last words or their last key. Unless it is secret, it also
        returns when they speak. While it waits there is no waiting message or idle prompt, and the
        time does not count against `tool_ms`.

        Keys that were pressed just before the read are included. Keys that follow its entry are
        kept for the next read, for 10 s or while the same tool runs. They are dropped if the user
        speaks, or pauses and starts again, and after a secret unless the next read is secret too. A
        "#" straight after `count` keys is ignored.

        With `secret=True`, the log has only that keys were pressed. The microphone is silenced for
        the log and every service, since a key is also a tone. So the user cannot be heard, even to
        ask for a person: they can leave the read only with "#", or by waiting. For the rest of the
        call, all other keys are hidden too, as they may be a second try.

        Await it on the session's loop. Raises `SessionClosed` if the call is already being hung up
        or the session ends first, `RuntimeError` if another read is waiting, and `ValueError` for a
        number that is out of range.
        """
        wanted = arguments.keys_wanted(count, timeout_ms, secret)
        # To return "" at once would spin a loop that asks again, and stall every other call.
        return await self._not_hung_up().keys.read(wanted)

    def log_event(self, name: str, data: object = None) -> None:
        """Put an event of your own in the log, to find later. A masked export hides its `data`.

        Raises `ValueError` unless `name` is 1 to 64 ASCII letters, digits, `_`, `.` or `-`, and
        `TypeError` if `data` cannot be written as JSON.
        """
        self._submit(arguments.app_event(name, data))

    def resume(self, cut: TurnRecord | TurnHandle) -> TurnHandle:
        """Speak the rest of a turn that was cut, as when the user says "go on".

        It begins with the first chunk that was not heard to its end. Raises `ValueError` unless the
        turn has ended and was spoken by the TTS.
        """
        turn = cut.record if isinstance(cut, TurnHandle) else cut
        if turn is None or turn.outcome is None or not turn.chunks:
            raise ValueError("only a turn that has ended, and that the TTS spoke, can be resumed")
        return self._say(i.Say(tuple(turn.chunks[turn.delivered_chunks :]), resumes=turn.id))

    def flush_scene(self, label: str = "") -> None:
        """Discard all that the bot is saying or was about to say, because its subject is over.

        The speaker stops, every turn that is waiting or playing ends as `flushed`, and whatever
        still arrives for them is dropped. A proposed action is cancelled. `label` names the new
        scene in the log. With Gemini Live the call may move to a second connection, so that the
        next cue need not wait.
        """
        self._submit(i.Flush(storable(label)))

    def interrupt(self) -> None:
        """Stop the bot and drop the turns that wait behind it, as for a stop button.

        They end as `interrupted`, and a proposed action is cancelled. Unlike `flush_scene`, it
        never changes the connection.
        """
        self._submit(i.Interrupt())

    def confirm(self, action: int) -> None:
        """Run a proposed action, as when the user presses a button that shows its arguments.

        `action` is the `id` of one of `actions`. One that is no longer proposed is left alone.
        """
        self._submit(i.ActionControl(int(action), "confirm"))

    def decline(self, action: int) -> None:
        """Refuse the proposed action that has this `id`. One in any other state is left alone."""
        self._submit(i.ActionControl(int(action), "decline"))

    def append(self, event: Input, samples: bytes = b"") -> None:
        """Append an input event, such as the output of a connection that you run yourself.

        `samples` is the audio of an `AudioChunk`. Raises `TypeError` for a class that is unknown, a
        subclass, or one that only the session makes, such as `Timer`. Raises `ValueError` for
        fields or samples that do not fit. The call goes on in either case.
        """
        event = as_stored(accepted(event, "an application"))
        samples = as_bytes(samples)
        if isinstance(event, i.AudioChunk) and event.bytes != len(samples):
            raise ValueError(f"the chunk has {event.bytes} bytes, but {len(samples)} were given")
        if isinstance(event, i.Cue):
            checked(event.text)
        self._submit(event, samples)

    async def hang_up(self, goodbye: str = "", *, unless_interrupted: bool = False) -> bool:
        """Say `goodbye` and end the call. It returns when all has been heard, or after
        `hang_up_ms`.

        The user cannot stop the goodbye, unless you pass `unless_interrupted=True`. Then words over
        it, or within 0.8 s of its end, call it off and are answered, and this returns False.
        "Thanks, bye" does not call it off, except on Gemini Live. A realtime model with no `tts` is
        asked to say the goodbye.

        In a tool it returns True at once, since the goodbye waits for the tool. If you run the line
        yourself, drop it at the `CloseCall` event. Cancelling this ends only the wait. Raises
        `SessionClosed` if the session ends first.
        """
        if not unless_interrupted:
            return await self._close(goodbye, i.HangUp())
        rules = i.Rules(parting=True, by_tool=self._entered.in_tool)
        call, said = self._open().state.call, self._say_last(goodbye, rules)
        if rules.by_tool:
            return True
        await self._changes.until(
            lambda: said.record and call.parting is None and call.phase != "closing"
        )
        return call.phase == "closed"

    async def transfer(self, to: str, words: str = "") -> None:
        """Say `words`, and once they have been heard, pass the phone call on to `to`.

        It returns as `hang_up` does. Twilio takes a number such as `+15005550001`, or an address
        such as `sip:desk@example.com;transport=tls`. Anything else raises `ValueError`, and the
        call goes on. Raises `ConfigError` if the session has no `line`, and `SessionClosed` if the
        call is already being hung up.
        """
        if self.line is None:
            raise ConfigError("only a phone call can be transferred, and this session has no line")
        self._not_hung_up()
        words = words and checked(words)  # Before the line is told, which cannot be taken back.
        self.line.transfer_to(checked(to))
        await self._close(words, i.HangUp(to))

    async def _close(self, words: str, hang_up: i.HangUp) -> bool:
        call = self._open().state.call
        if words:
            self._say_last(words)
        self._submit(hang_up)
        if not self._entered.in_tool:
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
