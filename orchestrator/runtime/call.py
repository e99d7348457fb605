"""A call in progress: the dispatcher, its one timer, and the carrying out of its decisions."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import anyio
from msgspec import Struct

from orchestrator.core.heard import heard
from orchestrator.core.machine import NEVER
from orchestrator.errors import SessionClosed
from orchestrator.ledger.history import Message
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime import ports
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.call_config import CallConfig, hold_open
from orchestrator.runtime.cascade import Cascade
from orchestrator.runtime.dispatcher import Dispatcher
from orchestrator.runtime.hearing import Hearing
from orchestrator.runtime.keys import Keys
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.memory import Memory
from orchestrator.runtime.player import Player
from orchestrator.runtime.realtime import RealtimeConnection
from orchestrator.runtime.retrieval import Retrieval
from orchestrator.runtime.subscriptions import Subscribers
from orchestrator.runtime.tasks import Supervisor
from orchestrator.runtime.tool_runner import TOOL_EFFECTS, ToolRunner
from orchestrator.runtime.vad.echo import EchoDetector
from orchestrator.runtime.waiting import Changes, TurnHandle
from orchestrator.text.heard import heard_prefix
from orchestrator.text.messages import ANSWER_NOW, SAY_EXACTLY, WITHDRAWN
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Input, Notice
from turn_events.log.store import Log

logger = logging.getLogger("orchestrator")

COARSE_TICK_US = 1000

Activity = Literal["listening", "user_speaking", "thinking", "speaking"]


class Status(Struct, frozen=True, gc=False):
    """What goes on in a call now."""

    activity: Activity
    """`listening`, `user_speaking`, `thinking` or `speaking`."""
    has_partial: bool
    """The user's latest words are a partial, and still await their final."""


class Call:
    """Everything here runs on the event loop's thread."""

    def __init__(
        self,
        bot: Bot,
        start: i.SessionStarted,
        speaker: ports.Speaker,
        log: Log | None,
        changes: Changes,
        subscribers: Subscribers,
        session: object,
    ) -> None:
        self.ledger = Ledger(start, forget=True, strict=True)
        self.config = CallConfig(bot, bot.tools_by_name)
        self.refusal: i.Disconnected | None = None
        self.error: Exception | None = None

        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._armed = NEVER
        self._tick_us = 1
        self._changes = changes
        self._subscribers = subscribers
        self._supervisor = Supervisor()
        llms: list[object] = list(bot.llms)
        self._gated = [(n, llm) for n, llm in enumerate(llms) if isinstance(llm, ports.Gated)]
        self._ending: i.SessionEnded | None = None
        self._handles: dict[int, TurnHandle] = {}
        self._awaited: dict[int, Changes] = {}
        self.dispatcher = Dispatcher(start, self._loop.time, self._observe)
        self.state = self.dispatcher.state
        echo = EchoDetector(speaker, bot.sample_rate, bot.mic_rate)
        self._player = Player(echo if bot.voice_detector else speaker, self.append)
        self.recording = log.record(start.session, self._recording_failed) if log else None
        self._tools = ToolRunner(
            session,
            self.config,
            self.ledger,
            self.recording,
            self._supervisor,
            self.append,
            self._tell,
        )
        self._memory = Memory(self.config, self.ledger, self._supervisor, self.append)
        self._retrieval = Retrieval(session, self.config, self._supervisor, self.append)
        self._cascade = Cascade(
            self.config,
            self.ledger,
            self._supervisor,
            self.submit,
            self.state.admissions,
            self._memory,
            self._retrieval,
        )
        self._realtime = None
        if bot.realtime:
            self._realtime = RealtimeConnection(
                bot.in_language(bot.realtime),
                self._setup,
                bot.policy.reconnects,
                self.submit,
                self._supervisor,
                self._awaits_reply,
            )
        self._hearing = Hearing(
            bot,
            self.dispatcher,
            self.ledger,
            self._player,
            echo,
            self._realtime,
            self._supervisor,
            self.submit,
            self._cannot_hear,
        )
        self.mic = self._hearing.mic
        self.keys = Keys(self.submit, self.mic, bot.secret_keys)

    @property
    def bot(self) -> Bot:
        return self.config.bot

    @property
    def in_tool(self) -> bool:
        return self._tools.in_tool

    def begin(self, past: Sequence[Input]) -> None:
        self.append(self.ledger.start)
        for event in past:
            self.submit(event)
        self._check_admissions()
        for health in chain.from_iterable(self.bot.health.values()):
            health.tend(self._supervisor)
        self._hearing.begin()
        if self._realtime:
            self._realtime.open()
        else:
            self.append(i.Connected())

    def end(self, ending: i.SessionEnded) -> None:
        """Fall silent now. The log ends now too, unless an action's outcome is still to come."""
        self._ending = self._ending or ending
        if self.state.actions.acting:
            self.append(i.HangUp())
            self.append(i.Interrupt())
            return
        self.mic.flush()
        self.mic.open = False
        self._player.report()
        self.append(self._ending)

    async def close(self) -> None:
        ending = i.SessionEnded("error" if self.refusal else "cancelled")
        self.end(ending)
        if not self.dispatcher.ended:
            with suppress(SessionClosed):
                await self._changes.until(lambda: not self.state.actions.acting)
            self.end(ending)
        if self._timer:
            self._timer.cancel()
        await self._supervisor.stop()
        if self.recording is not None:
            await self.recording.close()

    def append(self, event: Input | None = None, samples: bytes = b"") -> None:
        try:
            self.dispatcher.append(event, samples)
        except Exception as error:
            # A fault of ours. It ends this call, and must not reach whoever appended.
            logger.exception("session %s broke down", self.ledger.start.session)
            self.error = error
            self.dispatcher.ended = True
            self._player.silence()
            self.keys.close()
            self._changes.finish()
            self._subscribers.close()
        if self.state.wake < self._armed and not self.dispatcher.ended:
            self._arm()
        if self._changes.waiters and not self.dispatcher.busy:
            self._changes.announce()

    def submit(self, event: Input, samples: bytes = b"") -> None:
        """Append an input whose words may need a verdict first."""
        if type(event) is i.UserText:
            self._check_admissions()
        elif type(event) is i.UserControl and event.control == "delete_history":
            self._tools.take_notes()
        elif type(event) is i.Flush and self._realtime and self.state.traits.can_switch:
            self.mic.flush()
            self._realtime.keep_spare()
        elif type(event) is i.ToolCall:
            event = self._tools.prepare(event)
        elif type(event) is i.ActionRestored:
            event.call = self._tools.rebind(event.call)
        elif type(event) is i.Disconnected and not self.state.connection.is_up:
            self.refusal = event
        if self._hearing.prepare(event):
            self.append(event, samples)

    def change(self, bot: Bot, voice: str, by_tool: bool) -> None:
        if bot.tts is not self.bot.tts:
            self._cascade.keep_voice()
        known = {*map(id, (*self.bot.services, *self.bot.tool_sources))}
        if new := [it for it in (*bot.voices, *bot.tool_sources) if id(it) not in known]:
            self._cascade.voice_is_open = entered = anyio.Event()
            self._supervisor.spawn(hold_open(new, entered, self.append))
        self.append(self.config.take_up(bot, voice, by_tool))

    def ask_for_turn(self, event: i.Cue | i.Say, handle: TurnHandle) -> None:
        self._check_admissions()
        self._handles[id(event)] = handle
        self.append(event)

    def see(self, image: ports.Image) -> None:
        if self._realtime:
            self._realtime.send_media(image)
        self.append(i.VideoFrame(len(image.data), image.mime_type))

    def end_audio(self) -> None:
        """No more of this speech is coming: have it transcribed and answered now."""
        self.mic.flush()
        self._tell(ports.AudioEnd())
        self.mic.ask_for_final()

    def status(self) -> Status:
        state = self.state
        busy = (
            state.floor.taken
            or state.tool_calls.open
            or any(it.playable for it in state.turns.current)
        )
        activity: Activity = "thinking" if busy else "listening"
        if state.playback.phase == "playing":
            activity = "speaking"
        elif state.floor.speaking:
            activity = "user_speaking"
        return Status(activity, bool(state.floor.utterance and state.floor.utterance.partial))

    def playing(self) -> tuple[TurnRecord, str] | None:
        turn = self.state.playback.turn
        if turn is None or (record := self.ledger.turns.get(turn.id)) is None:
            return None
        counted = heard(self.state, turn, self._player.position())
        said = heard_prefix(record.speech, counted.chars, counted.estimated)
        return record, record.readable(said)

    def writing(self) -> TurnRecord | None:
        for turn in self.state.turns.current:
            if turn.playable and turn.has_spoken and not turn.voiced:
                return self.ledger.turns.get(turn.id)
        return None

    def _tell(self, command: ports.Command) -> None:
        if self._realtime:
            self._realtime.send(command)

    def _awaits_reply(self) -> bool:
        asked = (it.delivery == "in_flight" and not it.fixed for it in self.state.turns.current)
        return any(asked) or bool(self.state.tool_calls.open)

    def _setup(self, fresh: bool) -> ports.Setup:
        for turn in self.state.turns.current:
            if turn.playable and turn.received.bytes:  # Still playing, but the model has said it.
                self.ledger.history.preview(turn.id, self.ledger.turns[turn.id].speech)
        # What was typed and waits to be sent will reach the model with its request.
        waiting = (turn for turn in self.state.turns.current if turn.delivery == "queued")
        typed = (turn for turn in waiting if self.ledger.turns[turn.id].typed)
        unsent = {id(self.ledger.users.messages.get(turn.answers)) for turn in typed}
        history = []
        for message in self.ledger.history.messages():
            if id(message) not in unsent:
                history.append(message)
            if self.ledger.history.is_withdrawn(message):
                history.append(Message("system", WITHDRAWN))
        return ports.Setup(
            instructions=self.bot.instructions,
            tools=self.config.declarations,
            history=history,
            fresh=fresh,
            silent_tools=frozenset(name for name, it in self.config.tools.items() if it.silent),
            voice=self.config.voice,
        )

    def _check_admissions(self) -> None:
        for service, llm in self._gated:
            verdict = llm.admitted()
            if verdict.admission != self.state.admissions.verdicts.get(service):
                self.append(i.Admitted(verdict.admission, verdict.why, service))

    def _arm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._armed = self.state.wake
        self._timer = self._loop.call_at(
            self.dispatcher.began + (self._armed + self._tick_us) / 1_000_000, self._wake
        )

    def _wake(self) -> None:
        if self.dispatcher.now() <= self._armed:
            self._tick_us = COARSE_TICK_US  # As uvloop's. It would spin until its clock moved.
        self._armed = NEVER
        self.append()

    def _observe(self, event: Input, decisions: list[d.Decision], samples: bytes) -> None:
        if self.recording is not None:
            self.recording.append(event, decisions, samples)
        self._player.carry_out(decisions, samples)  # Sound first: the user waits for it.
        events = (event, *decisions)
        self.ledger.feed(events)
        if type(event) is i.KeyPressed:
            self.keys.on_logged(event)
        elif type(event) is i.UserControl and event.control == "delete_history":
            self._memory.forget()
        elif type(event) is i.Changed and self.state.traits.can_update:
            self._tell(ports.Update(self.bot.instructions, self.config.declarations))
        elif type(event) is i.Connected:
            self._retrieval.drop_held()
        for decision in decisions:
            if effect := _EFFECTS.get(type(decision)):
                effect(self, decision, event)
        if self._hearing.turn_detection:
            self._hearing.turn_detection.follow(event, samples)
        self._subscribers.publish(events)
        self.ledger.forget_finished()

    def _recording_failed(self, detail: str) -> None:
        self.append(i.Fault("recording", storable(detail)))

    def _cannot_hear(self) -> None:
        if not self.state.recovery.text_only:  # There the user can still type.
            self._say_notice("goodbye")

    def _say_notice(self, notice: Notice) -> None:
        if self.bot.tts and (message := self.bot.message(notice)):
            self.append(i.Say((message,), notice))
        if notice == "goodbye":
            self.append(i.HangUp())

    # Effects

    def _turn_opened(self, decision: d.TurnOpened, cause: Input) -> None:
        if self._handles and (handle := self._handles.pop(id(cause), None)):
            handle.record = self.ledger.turns[decision.turn]
            self._awaited[decision.turn] = handle.changes

    def _turn_ended(self, decision: d.TurnEnded, cause: Input) -> None:
        if changes := self._awaited.pop(decision.turn, None):
            changes.announce()
        missed = decision.outcome == "timed_out"
        if missed and self._realtime and not self.ledger.turns[decision.turn].fixed:
            self._realtime.note_timeout()

    def _send(self, decision: d.SendRequest, cause: Input) -> None:
        if self._realtime:
            turn = self.ledger.turns[decision.turn]
            asks = turn.typed and decision.reason not in ("retry", "tool_round")
            needs_words = decision.reason == "retry" and self.state.traits.starts_replies
            prompt = [ANSWER_NOW] if needs_words else [turn.prompt] * asks
            lines = [*self._tools.take_notes(), *prompt]
            notes = lines[:-1] if asks and turn.prompt_role == "user" else lines
            ask = ports.Ask(decision.request, "\n".join(lines), len("\n".join(notes)))
            if self.bot.context:
                request = self.config.request(self.ledger, decision, self.ledger.history.messages())
                self._retrieval.hold(ask, request, self._realtime.send)
            else:
                self._realtime.send(ask)
        elif self.bot.llm:
            self._cascade.ask(decision, self._tools.take_notes())

    def _synthesize(self, decision: d.Synthesize, cause: Input) -> None:
        self._cascade.synthesize(decision)

    def _cancel(self, decision: d.CancelRequest, cause: Input) -> None:
        if not self._cascade.cancel(decision.request, decision.reason):
            self._retrieval.release(decision.request)
            self._tell(ports.Cancel(decision.request))

    def _truncate(self, decision: d.Truncate, cause: Input) -> None:
        self._tell(ports.KeepHeard(decision.request, decision.bytes))

    def _set_aside(self, decision: d.SetAside, cause: Input) -> None:
        if isinstance(cause, i.UserText) and cause.audio_ms is not None:
            self._tell(ports.ForgetSpeech(cause.audio_ms))

    def _finalize(self, decision: d.FinalizeSpeech, cause: Input) -> None:
        self.end_audio()

    def _reconnect(self, decision: d.Reconnect, cause: Input) -> None:
        if self._realtime and decision.reason == "flush":
            self._realtime.switch(decision.unheard_ms)
        elif self._realtime and decision.reason == "changed":
            self._realtime.renew()
        elif self._realtime:
            self._realtime.reconnect(fresh=decision.reason == "user_control")

    def _notify(self, decision: d.Notify, cause: Input) -> None:
        notice, message = decision.notice, self.bot.message(decision.notice)
        # Nothing is wrong with the model and it is free, so it can say the words.
        by_model = self._realtime and not self.bot.tts and decision.reason in ("idle", "unanswered")
        if by_model and message:
            self.append(i.Cue(f"{SAY_EXACTLY}: {message}", notice=notice))
        self._say_notice(notice)

    def _keys_entered(self, decision: d.KeysEntered, cause: Input) -> None:
        self.keys.on_entered(decision)

    def _tool_effect(self, decision: d.Decision, cause: Input) -> None:
        TOOL_EFFECTS[type(decision)](self._tools, decision)


# A table, since a `match` over these classes would add a quarter to the CPU that a call takes.
_EFFECTS: dict[type[d.Decision], Callable[[Call, Any, Input], None]] = {
    d.TurnOpened: Call._turn_opened,
    d.TurnEnded: Call._turn_ended,
    d.SendRequest: Call._send,
    d.Synthesize: Call._synthesize,
    d.CancelRequest: Call._cancel,
    d.Truncate: Call._truncate,
    d.SetAside: Call._set_aside,
    d.FinalizeSpeech: Call._finalize,
    d.Reconnect: Call._reconnect,
    d.Notify: Call._notify,
    d.KeysEntered: Call._keys_entered,
    **dict.fromkeys(TOOL_EFFECTS, Call._tool_effect),
}
