"""The one read model of a call: its events, folded into records.

    events ──▶ Ledger ──▶ turns     a TurnRecord for each turn of the bot, with its tool calls
                          users     when the user spoke, and the words of their turns
                          sounds    each end of their speech, and the reply to it
                          history   the conversation as it was heard
                          transcript, meter   the same with times, and what the call has used
                          tools     open tool calls, and actions
                          marks     rare events, such as flushes and faults, as they are

Whatever shows, measures or exports a call is a function of these records. To report a new fact,
add a field to a record and a handler here, and do not walk the events again. Only `check` folds
them for itself, so that it can catch the ledger out.

The ledger reads the decisions that were made and never makes one, so an old log, or another
framework's, tells what happened then. Decisions hold no words: a handler takes those from `_cause`,
the input before them. A session's own ledger is fed every input, so the handlers of frequent events
stay short, and what only measurements need is apart, in `rounds.py` and `sounds.py`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import to_builtins

from orchestrator.ledger.history import History, Message
from orchestrator.ledger.records import Stage, Timings, TurnRecord
from orchestrator.ledger.rounds import Rounds
from orchestrator.ledger.sounds import OF_SOUNDS, Sounds
from orchestrator.ledger.tools import ToolBook
from orchestrator.ledger.transcript import Transcript
from orchestrator.ledger.usage import Meter
from orchestrator.ledger.users import UserTurns
from orchestrator.text.heard import heard_prefix, next_word_start
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Admission, Event, Input, Unknown
from turn_events.codec import EVENT_TYPES


class Ledger:
    """The records of one call. It may be fed any number of events at a time, from the first on.

    With `forget`, memory grows only with what was said and the actions: there are no marks, no
    stretches of speech and no `requests`, and the owner drops the turns that are `finished`.
    With `measure`, each turn also keeps its rounds, at some bytes for every piece of output,
    and a ledger that does not forget has `sounds`.
    With `strict`, a decision that does not fit its input raises, and is not just `unreadable`.
    """

    def __init__(
        self,
        start: i.SessionStarted,
        *,
        forget: bool = False,
        measure: bool = False,
        strict: bool = False,
    ) -> None:
        self.start = start
        self.turns: dict[int, TurnRecord] = {}
        self.stage = self._next_stage = Stage(0, start.instructions, start.tools)
        """The one in force. A realtime model may get the next only with a new connection."""
        self.history = History()
        self.transcript = Transcript()
        self.meter = Meter()
        self.users = UserTurns(self.history, start.traits, forget, self.transcript.add_user)
        self.sounds = Sounds(self.turns, start.traits)
        self.tools = ToolBook(start.session, self.history)
        self.marks: deque[Event] = deque(maxlen=0 if forget else None)
        self.requests: dict[int, int] = {}
        """The turn of each request to a model or a TTS."""
        self.admissions: dict[int, Admission] = {}
        self.conversation = start.session
        """The session's id, until the user deletes the history."""
        self.unreadable: list[int] = []
        """Decisions that are unknown or do not fit their inputs, so that something is missing."""
        self.events = 0
        self.last: Event = Event(t=0)
        """The latest event. Before the first, its `seq` is -1."""
        self.ended: str | None = None
        self.last_heard = ""
        """The bot's last words, unless the user has spoken since."""
        self.finished: set[int] = set()
        """With `forget`, the turns that have both settled and ended."""
        self._forget, self._strict = forget, strict
        self._rounds = Rounds(self.turns) if measure else None
        self._has_sounds = measure and not forget
        self._cause: Any = start
        self._paused_at = 0

    @property
    def duration(self) -> int:
        return self.last.t

    @property
    def pending_turns(self) -> int:
        return sum(turn.timings.settled is None for turn in self.turns.values())

    @property
    def stages(self) -> list[Stage]:
        """Those that any turn had, in order."""
        return [*{it.seq: it for turn in self.turns.values() for it in turn.stages}.values()]

    @property
    def faults(self) -> list[i.Fault | i.Disconnected]:
        return [mark for mark in self.marks if isinstance(mark, i.Fault | i.Disconnected)]

    def feed(self, events: Iterable[Event]) -> None:
        """Take in the call's next events."""
        if self.tools.answered:
            self.tools.answered.clear()
        event: Any
        for event in events:
            self.events += 1
            self.last = event
            is_input, of_call, of_turn, of_sounds = _HANDLERS[type(event)]
            try:
                if is_input:
                    self._cause = event
                if of_call is not None:
                    of_call(self, event)
                if of_turn is not None and (turn := self.turns.get(event.turn)) is not None:
                    of_turn(self, event, turn)
                if of_sounds is not None and self._has_sounds:
                    of_sounds(self.sounds, event, self._cause)
                if self._rounds is not None and isinstance(event, d.Decision):
                    self._rounds.follow(event, self._cause)
            except (AttributeError, LookupError, StopIteration):
                # Its input is of a kind that this version does not know, or it was edited.
                if self._strict:
                    raise
                self.unreadable.append(event.seq)

    def forget_finished(self) -> None:
        """With `forget`, call this once the effects of an input's decisions are done."""
        while self.finished:
            del self.turns[self.finished.pop()]

    def report(self) -> dict[str, Any]:
        """The call as `run --json` and `show --json` print it."""
        return {
            "session": self.start.session,
            "events": self.events,
            "pending_turns": self.pending_turns,
            "duration_ms": self.duration // 1000,
            "ended": self.ended,
            "unreadable": self.unreadable,
            "faults": [fault.detail for fault in self.faults],
            "actions": [action.report() for action in self.tools.actions.values()],
            "turns": [turn.report() for turn in self.turns.values()],
            "stages": [stage.report() for stage in self.stages],
            "transcript": to_builtins(self.transcript.lines()),
            "usage": to_builtins(self.meter.read()),
        }

    # Inputs

    def _unknown(self, event: Unknown) -> None:
        if '"cause"' not in event.json:
            self._cause = event
        else:
            self.unreadable.append(event.seq)

    def _session_ended(self, event: i.SessionEnded) -> None:
        self.ended = event.how

    def _mark(self, event: Event) -> None:
        self.marks.append(event)

    def _changed(self, event: i.Changed) -> None:
        self._mark(event)
        self._next_stage = self._next_stage.after(event)

    def _change_holds(self, event: d.Note | d.Reconnect) -> None:
        if event.reason == "changed":
            self.stage = self._next_stage

    def _admitted(self, event: i.Admitted) -> None:
        self.admissions[event.service] = event.admission

    def _mic_audio(self, frame: i.MicAudio) -> None:
        self.meter.used.asr_seconds += frame.bytes / 2 / frame.rate
        if frame.loud:
            self.users.loud_frame(frame.t)

    def _user_text(self, event: i.UserText) -> None:
        self.users.text(event)
        if event.typed:
            self._mark(event)

    def _remembered(self, event: i.Remembered) -> None:
        self.history.add(Message(event.role, event.text, event.cut, event.calls, event.call))

    def _context_added(self, event: i.ContextAdded) -> None:
        if turn := next(
            (it for it in reversed(self.turns.values()) if it.request == event.request), None
        ):
            turn.context.append(event)

    def _summarized(self, event: i.Summarized) -> None:
        if not event.restored:
            self.meter.summarized(event)
        if not event.problem:
            self.history.summary = event

    def _user_control(self, event: i.UserControl) -> None:
        self._mark(event)
        if event.control == "delete_history":
            self.history.erase()
            self.tools.forget()
            self.users.erase()
            self.conversation = f"{self.start.session}-{event.seq}"
        elif event.control == "report" and event.turn in self.turns:
            self.turns[event.turn].reported = True

    def _played(self, event: i.Played, turn: TurnRecord) -> None:
        if turn.outcome is None and event.bytes > turn.played_bytes:
            turn.played_bytes = event.bytes
            turn.timings.last_played = event.t

    # Decisions

    def _opened(self, event: d.TurnOpened) -> None:
        turn = self.turns[event.turn] = TurnRecord(
            id=event.turn,
            seq=event.seq,
            origin=event.reason,
            sample_rate=self.start.sample_rate,
            timings=Timings(event.t),
            answers=event.answers,
            continues=event.continues,
        )
        turn.stages = [] if turn.fixed else [self.stage]
        if event.reason == "provider_started":
            self.meter.asked(turn.id)
        if self.admissions and not turn.fixed:
            turn.admission = self.admissions.get(0)
        if event.answers or event.reason in ("user_turn", "speculation", "provider_started"):
            turn.user = self.users.answered(event.answers)
            turn.speech_end = turn.user.stopped
        if isinstance(self._cause, i.Say) and turn.fixed:
            turn.chunks = list(self._cause.chunks)
            turn.notice = self._cause.notice
        elif event.reason == "cue":
            turn.prompt, turn.purpose, turn.typed = self._cause.text, self._cause.purpose, True
            turn.prompt_role = "user" if self._cause.as_user else "system"
            turn.notice = self._cause.notice
        elif event.answers in self.users.messages:
            turn.prompt = self.users.messages[event.answers].text
            turn.typed = type(self._cause) is i.UserText and self._cause.typed
        elif event.reason in ("provider_started", "straggler"):
            self.history.keep_place(turn.id)

    def _sent(self, event: d.SendRequest, turn: TurnRecord) -> None:
        self.meter.asked(turn.id)
        turn.request = event.request
        self._requested(event)
        turn.admission = self.admissions.get(event.service)
        if turn.stages[-1:] != [self.stage]:
            turn.stages[0 if turn.timings.sent is None else len(turn.stages) :] = [self.stage]
        if event.reason in ("retry", "fallback"):
            turn.retries += 1
            turn.timings.turn_complete = turn.timings.generation_complete = None
            turn.pieces[turn.seams[-1][0] if turn.seams else 0 :] = turn.said_this_round
            return
        if turn.timings.sent is None:
            turn.timings.sent = event.t
            if turn.origin == "cue" and turn.notice is None:
                self.history.add_cue(turn.id, Message(turn.prompt_role, turn.prompt))
                self.transcript.add_cue(turn, event.t)
        turn.timings.generation_complete = None
        turn.seams.append((len(turn.pieces), len(turn.chunks)))
        self.history.keep_place(turn.id, turn.speech if turn.pieces else "")

    def _text(self, event: d.PassText, turn: TurnRecord) -> None:
        turn.pieces.append(self._cause.text)
        if turn.timings.first_text is None:
            turn.timings.first_text = event.t
        turn.timings.last_text = event.t

    def _speech(self, event: d.QueueSpeech, turn: TurnRecord) -> None:
        turn.chunks.append(self._cause.text)
        if turn.timings.first_chunk is None:
            turn.timings.first_chunk = event.t

    def _synthesis(self, event: d.Synthesize, turn: TurnRecord) -> None:
        for chunk in turn.chunks[event.chunk : event.chunk + 1]:
            self.meter.used.tts_characters += len(chunk[event.from_char :].strip())
        self._requested(event)

    def _requested(self, event: d.SendRequest | d.Synthesize) -> None:
        if not self._forget:
            self.requests[event.request] = event.turn

    def _audio_played(self, event: d.PlayAudio, turn: TurnRecord) -> None:
        turn.received_bytes += event.bytes
        turn.timings.last_audio = event.t

    def _audio(self, event: d.QueueAudio | d.DropAudio, turn: TurnRecord) -> None:
        turn.received_bytes += event.bytes
        turn.timings.last_audio = event.t
        if turn.timings.first_audio is None:
            turn.timings.first_audio = event.t
        turn.guessed = turn.guessed or event.guess
        if type(event) is d.DropAudio:
            turn.dropped_bytes += event.bytes

    def _note(self, event: d.Note, turn: TurnRecord) -> None:
        timings = turn.timings
        if event.reason == "usage":
            self.meter.reported(turn.id)
            turn.cached_tokens += self._cause.cached_tokens
            turn.input_tokens += self._cause.input_tokens
            turn.output_tokens += self._cause.output_tokens
        elif event.reason == "action_pending":
            self._tool_started(event)
        elif event.reason == "generation_complete":
            timings.generation_complete = event.t
        elif event.reason == "in_progress":
            turn.seams.append((len(turn.pieces), 0))
        elif event.reason == "turn_complete":
            if timings.turn_complete is None or turn.tools:
                timings.turn_complete = event.t
            turn.detail = self._cause.why or turn.detail

    def _playback_started(self, event: d.StartPlayback, turn: TurnRecord) -> None:
        if turn.timings.first_played is None:
            turn.timings.first_played = event.t
        if event.reason == "resumed":
            turn.pauses.append((self._paused_at, event.t))
        else:
            heard = _heard_part(turn, event.heard_chars, estimated=True)
            self.history.go_on_speaking(turn.id, heard, has_rounds=self.start.traits.has_ids)

    def _cleared(self, event: d.ClearSpeaker) -> None:
        self._paused_at = event.t

    def _cut(self, event: d.TurnCut, turn: TurnRecord) -> None:
        turn.timings.cut = event.t

    def _notify(self, event: d.Notify, turn: TurnRecord) -> None:
        if turn.outcome is None:
            turn.told.append(event.notice)
        if isinstance(self._cause, i.RequestFailed | i.Disconnected | i.Fault):
            turn.detail = self._cause.detail

    def _settled(self, event: d.TurnSettled, turn: TurnRecord) -> None:
        turn.timings.settled = event.t
        self._retire(turn)

    def _ended(self, event: d.TurnEnded, turn: TurnRecord) -> None:
        turn.timings.ended = event.t
        turn.outcome, turn.reason = event.outcome, event.reason
        turn.played_bytes = event.played_bytes
        turn.dropped_bytes += event.unplayed_bytes
        turn.heard_is_estimate = event.estimated
        turn.delivered_chunks = event.delivered_chunks
        turn.voiced = event.voiced
        speech = turn.speech
        heard = _heard_part(turn, event.heard_chars, event.estimated)
        start = next_word_start(speech, event.clipped_chars)
        turn.heard_text = turn.readable(" " * start + heard[start:])
        turn.heard_is_estimate |= bool(start)
        generating = bool(turn.pieces) and turn.timings.turn_complete is None
        had_more = generating and turn.timings.generation_complete is None
        self.history.settle(turn.id, speech, heard, had_more, start)
        self.history.end_cue(turn.id, withdrawn=turn.reason == "flush" and not turn.heard_text)
        self.transcript.add_reply(turn, event.t)
        self.last_heard = turn.heard_text or self.last_heard
        self._retire(turn)

    def _retire(self, turn: TurnRecord) -> None:
        if self._forget and turn.outcome is not None and turn.timings.settled is not None:
            self.finished.add(turn.id)

    def _joined(self, event: d.UserJoined) -> None:
        text = self.users.join(event, self._cause)
        self.last_heard = ""
        for turn in reversed(self.turns.values()) if self.turns else ():
            was_not_asked_it = turn.timings.cut and turn.prompt  # Its own words may come late.
            if turn.id == event.turn or (turn.answers == event.user_turn and not was_not_asked_it):
                turn.prompt, turn.answers = text, event.user_turn
                turn.user = self.users.turn(event.user_turn)
            if turn.id <= event.turn or 0 < turn.answers <= event.user_turn:
                break

    def _tool_started(self, event: d.RunTool | d.AnswerTool | d.Note) -> None:
        turn = self.turns.get(event.turn)
        # A session's own ledger has forgotten a turn that is over, and must agree with a log's.
        is_over = turn is None or (turn.outcome is not None and turn.timings.settled is not None)
        is_stray = is_over or (turn is not None and turn.origin == "speculation")
        is_draft = is_stray and event.reason == "turn_cancelled"
        record = self.tools.start(self._cause, event.turn, is_draft=is_draft)
        if turn:
            turn.tools.append(record)

    def _tool_run(self, event: d.RunTool) -> None:
        if not event.action:
            self._tool_started(event)

    def _tool_answered(self, event: d.AnswerTool) -> None:
        if event.call not in self.tools.open_calls:
            self._tool_started(event)
        self.tools.answer(event, self._cause)
        if turn := self.turns.get(event.turn):
            turn.seams.append((len(turn.pieces), len(turn.chunks)))

    def _action_changed(self, event: d.ActionChanged) -> None:
        self.tools.change(event, self._cause)


def _heard_part(turn: TurnRecord, chars: int, estimated: bool) -> str:
    """A tool round's last word is whole, though no space parts it from the next round's first."""
    speech = turn.speech
    lead = len(speech) - len(speech.lstrip())
    rounds = (at for at in turn.round_starts if at <= chars)
    return speech[: max([lead + len(heard_prefix(speech, chars, estimated)), *rounds])]


# Kept as they are. So is a user's control, and what they typed.
_MARKS = (
    *(
        i.Flush,
        i.Fault,
        i.Disconnected,
        i.SwitchFailed,
        i.RequestFailed,
        i.Miscorrelated,
        i.ToolCall,
        i.AppEvent,
        i.HangUp,
    ),
    *(d.CancelRequest, d.Notify, d.ReadBack, d.KeysEntered),
)

_OF_CALL: dict[type[Event], Callable[[Ledger, Any], object]] = {
    **dict.fromkeys(_MARKS, Ledger._mark),
    Unknown: Ledger._unknown,
    i.SessionEnded: Ledger._session_ended,
    i.Admitted: Ledger._admitted,
    i.Changed: Ledger._changed,
    d.Note: Ledger._change_holds,
    d.Reconnect: Ledger._change_holds,
    i.MicAudio: Ledger._mic_audio,
    i.SpeechStarted: lambda ledger, event: ledger.users.speech_started(event.t),
    i.SpeechEnded: lambda ledger, event: ledger.users.speech_ended(event.t),
    d.FinalizeSpeech: lambda ledger, event: ledger.users.speech_ended(event.t),
    d.SetAside: lambda ledger, event: ledger.users.set_aside(ledger._cause),
    d.UserCommitted: lambda ledger, event: ledger.users.open(event),
    i.UserText: Ledger._user_text,
    i.Remembered: Ledger._remembered,
    i.ContextAdded: Ledger._context_added,
    i.Summarized: Ledger._summarized,
    i.Usage: lambda ledger, event: ledger.meter.counted(event),
    i.UserControl: Ledger._user_control,
    d.TurnOpened: Ledger._opened,
    d.ClearSpeaker: Ledger._cleared,
    d.UserJoined: Ledger._joined,
    d.RunTool: Ledger._tool_run,
    d.ActionChanged: Ledger._action_changed,
    d.AnswerTool: Ledger._tool_answered,
}

# These are given the record of the event's turn, if there is one.
_OF_TURN: dict[type[Event], Callable[[Ledger, Any, TurnRecord], None]] = {
    i.Played: Ledger._played,
    d.SendRequest: Ledger._sent,
    d.Synthesize: Ledger._synthesis,
    d.PassText: Ledger._text,
    d.QueueSpeech: Ledger._speech,
    d.PlayAudio: Ledger._audio_played,
    d.QueueAudio: Ledger._audio,
    d.DropAudio: Ledger._audio,
    d.Note: Ledger._note,
    d.StartPlayback: Ledger._playback_started,
    d.TurnCut: Ledger._cut,
    d.Notify: Ledger._notify,
    d.TurnSettled: Ledger._settled,
    d.TurnEnded: Ledger._ended,
}

_HANDLERS = {
    kind: (issubclass(kind, Input), _OF_CALL.get(kind), _OF_TURN.get(kind), OF_SOUNDS.get(kind))
    for kind in EVENT_TYPES.values()
}
