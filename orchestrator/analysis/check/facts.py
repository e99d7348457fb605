"""Keeps the facts of a call up to date. It judges nothing, and runs after the rules that do."""

from msgspec.structs import replace

from orchestrator.analysis.check.call import Call, Rules, Turn
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

TAIL_CHARS = 200

_FAILURES: tuple[d.Reason, ...] = (
    "no_output",
    "no_turn_complete",
    "ignored_cue",
    "request_failed",
    "deadline",
)

facts = Rules()


@facts.on(d.TurnOpened)
def _opened(call: Call, event: d.TurnOpened) -> None:
    turn = call.turns[event.turn] = call.open[event.turn] = Turn(event, event.answers)
    call.pending += 1
    if isinstance(call.cause, i.Say | i.Cue) and event.reason in ("say", "cue"):
        turn.protected = bool(call.cause.rules and call.cause.rules.protected_ms)
    elif call.unanswered is not None:
        turn.protected = turn.insists = call.unanswered.reason == "too_long"
    if isinstance(call.cause, i.Say | i.Cue) and event.reason in ("say", "cue", "notice"):
        turn.notice, turn.reads_back = call.cause.notice, bool(call.cause.action)
    if isinstance(call.cause, i.Say) and turn.fixed:
        turn.chunk_chars = [len(chunk) for chunk in call.cause.chunks]
        turn.text_chars = sum(turn.chunk_chars)
        turn.say, turn.chunks = replace(call.cause, chunks=()), list(call.cause.chunks)
    if call.unanswered is not None and event.answers >= call.unanswered.user_turn:
        call.unanswered = None


@facts.on(i.Changed)
def _changed(call: Call, event: i.Changed) -> None:
    start = call.start
    tools = start.tools if event.tools is None else event.tools
    call.start = replace(start, policy=start.policy | event.policy, tools=tools)


@facts.on(i.KeysWanted, d.KeysEntered)
def _keys(call: Call, event: Event) -> None:
    call.awaits_keys = isinstance(event, i.KeysWanted)
    call.user_heard_at = event.t


@facts.on(i.Flush, i.Interrupt)
def _stopped(call: Call, event: Event) -> None:
    call.unanswered = None
    for turn in call.open.values():
        turn.cut = turn.cut or event


@facts.on_turn(d.TurnCut)
def _cut(call: Call, event: d.TurnCut, turn: Turn) -> None:
    turn.cut = event


@facts.on_turn(d.Notify)
def _notified(call: Call, event: d.Notify, turn: Turn) -> None:
    turn.failed = turn.failed or event.failure is not None


@facts.on_turn(d.TurnSettled)
def _settled(call: Call, event: d.TurnSettled, turn: Turn) -> None:
    call.pending -= turn.settled is None
    turn.settled = event


def given_up(turn: Turn) -> bool:
    """Whether a turn was cut or has failed, so that its audio may be dropped."""
    failed = turn.failed or (turn.ended and turn.ended.outcome in ("timed_out", "failed"))
    return bool(turn.cut or failed or (turn.settled and turn.settled.reason in _FAILURES))


@facts.on_turn(d.TurnEnded)
def _ended(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    _silenced(call, event, turn)
    turn.ended = event
    turn.text_tail = ""
    call.open.pop(turn.id, None)
    call.sounded.pop(turn.id, None)


@facts.on_turn(d.SendRequest)
def _sent(call: Call, event: d.SendRequest, turn: Turn) -> None:
    turn.sent = turn.sent or event
    call.requests[event.request] = turn


@facts.on_turn(d.Synthesize)
def _synthesized(call: Call, event: d.Synthesize, turn: Turn) -> None:
    turn.chunk_starts.setdefault(event.chunk, turn.accepted)
    call.requests[event.request] = turn


@facts.on(d.CancelRequest)
def _cancelled(call: Call, event: d.CancelRequest) -> None:
    call.cancelled[event.request] = event.seq


@facts.on_turn(d.Truncate)
def _truncated(call: Call, event: d.Truncate, turn: Turn) -> None:
    turn.truncated = (turn.truncated or 0) + event.bytes


@facts.on_turn(d.Note)
def _noted(call: Call, event: d.Note, turn: Turn) -> None:
    if isinstance(call.cause, i.ReplyStarted):
        call.requests[call.cause.request] = turn
    elif isinstance(call.cause, i.Usage):
        turn.no_tokens = turn.no_tokens or not call.cause.output_tokens
    elif event.reason == "turn_complete":
        turn.complete, turn.ends_call_round = turn.complete or event, turn.owes_result
        turn.why = getattr(call.cause, "why", "")
    elif event.reason == "in_progress":
        _new_round(call, event, turn)


@facts.on_turn(d.AnswerTool)
def _new_round(call: Call, event: d.Decision, turn: Turn) -> None:
    turn.complete = turn.last_audio = None
    turn.owes_result = isinstance(event, d.AnswerTool)


@facts.on_turn(d.PassText)
def _text(call: Call, event: d.PassText, turn: Turn) -> None:
    if isinstance(call.cause, i.TextChunk):
        turn.owes_result = False
        turn.text_chars += len(call.cause.text)
        turn.text_tail = (turn.text_tail + call.cause.text)[-TAIL_CHARS:]


@facts.on_turn(d.QueueSpeech)
def _speech(call: Call, event: d.QueueSpeech, turn: Turn) -> None:
    if isinstance(call.cause, i.SpeechChunk):
        turn.chunk_chars.append(len(call.cause.text))


@facts.on(i.WordTiming)
def _timed(call: Call, event: i.WordTiming) -> None:
    if turn := call.requests.get(event.request):
        turn.timed_words = True


@facts.on_turn(d.DropAudio)
def _dropped(call: Call, event: d.DropAudio, turn: Turn) -> None:
    turn.last_audio = event.t


@facts.on(d.DropAudio)
def _clipped(call: Call, event: d.DropAudio) -> None:
    if event.reason != "within_guard":
        return
    waiting = (it for it in call.open.values() if not (it.cut or it.fixed or it.accepted))
    if turn := next(waiting, None):
        turn.clipped = turn.clipped or event
        turn.clipped_bytes += event.bytes
        turn.clipped_after_text = turn.text_chars > 0


@facts.on_turn(d.QueueAudio, d.PlayAudio)
def _accepted(call: Call, event: d.QueueAudio | d.PlayAudio, turn: Turn) -> None:
    turn.accepted += event.bytes
    turn.last_audio, turn.owes_result = event.t, False


@facts.on_turn(d.PlayAudio)
def _played_on(call: Call, event: d.PlayAudio, turn: Turn) -> None:
    _sounds(call, turn, max(turn.plays_until, event.t) + call.duration(event.bytes))


@facts.on_turn(d.StartPlayback)
def _started(call: Call, event: d.StartPlayback, turn: Turn) -> None:
    _sounds(call, turn, event.t + call.duration(turn.accepted - event.offset))


def _sounds(call: Call, turn: Turn, until: int) -> None:
    if not turn.started and turn.id in call.open:
        call.sounded[turn.id] = turn
    turn.started = turn.flowing = True
    turn.plays_until = call.sound_at = until


def _falls_silent(call: Call, turn: Turn, now: int) -> None:
    """Another turn may have been heard since this one ran dry."""
    turn.flowing = False
    turn.plays_until = min(turn.plays_until, now)
    call.sound_at = min(call.sound_at, now)


@facts.on_turn(d.ClearSpeaker)
def _silenced(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.flowing:
        _falls_silent(call, turn, event.t)


@facts.on(i.Played)
def _position(call: Call, event: i.Played) -> None:
    turn = call.open.get(event.turn)
    if turn is None:
        return
    turn.reported = max(turn.reported or 0, min(event.bytes, turn.accepted) & ~1)
    if event.cleared:
        _falls_silent(call, turn, event.t)
    elif turn.flowing and turn.reported < turn.accepted & ~1:
        _sounds(call, turn, event.t + call.duration(turn.accepted - turn.reported))


@facts.on(i.SpeechStarted)
def _speech_started(call: Call, event: i.SpeechStarted) -> None:
    call.speech = call.speech or event


def ends_speech(call: Call, event: Event) -> bool:
    if isinstance(event, i.UserText):
        return event.end_of_turn
    if isinstance(event, i.Fault):
        return event.part == "asr"
    if isinstance(event, i.Disconnected | d.Reconnect):  # Its voice detector has gone with it.
        return call.start.traits.hears
    if isinstance(event, i.UserControl):
        return event.control in ("delete_history", "person")
    return not isinstance(event, d.Ignore) or call.cause is call.speech


SPEECH_ENDS = (
    i.SpeechEnded,
    i.UserText,
    i.UserControl,
    i.HangUp,
    i.Fault,
    i.Disconnected,
    d.Reconnect,
    i.SessionEnded,
    d.FinalizeSpeech,
    d.UserCommitted,
    d.Ignore,
)


@facts.on(*SPEECH_ENDS)
def _speech_ended(call: Call, event: Event) -> None:
    if call.speech is not None and ends_speech(call, event):
        call.speech = None
        call.user_heard_at = event.t


@facts.on(i.UserText)
def _user_text(call: Call, event: i.UserText) -> None:
    call.user_heard_at = event.t


@facts.on(d.UserCommitted)
def _committed(call: Call, event: d.UserCommitted) -> None:
    answered = any(turn.answers == event.user_turn for turn in call.open.values())
    call.unanswered = None if answered else event


@facts.on_turn(d.UserJoined)
def _joined(call: Call, event: d.UserJoined, turn: Turn) -> None:
    turn.answers = event.user_turn


@facts.on(i.Disconnected, d.Reconnect)
def _lost(call: Call, event: i.Disconnected | d.Reconnect) -> None:
    if not (isinstance(event, d.Reconnect) and event.reason == "flush"):  # That keeps the old one.
        call.lost = event


@facts.on(i.AppEvent)
def _recording_ends(call: Call, event: i.AppEvent) -> None:
    if call.start.imported and event.name == i.END_OF_RECORDING:
        call.recorded_until = event.t


@facts.on(i.Connected)
def _connected(call: Call, event: i.Connected) -> None:
    call.lost = None
