"""Invariants of a turn's life: stale output, one ending, settling, requests and hanging up."""

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from turn_events import decisions as d
from turn_events.base import Event, type_name

# What a log without a policy of its own is allowed, and the least that any is.
LONGEST_WAIT = 60_000 * MS

_NOT_WAITS = ("max_queued_ms", "action_expiry_ms", "idle_ms")
_BY_COMPLETION: tuple[d.Reason, ...] = (
    "quiet",
    "no_audio",
    "end_marked",
    "turn_complete",
    "generation_complete",
)

rules = Rules()


@rules.on_turn(
    d.PlayAudio,
    d.QueueAudio,
    d.StartPlayback,
    d.PassText,
    d.QueueSpeech,
    d.SendRequest,
    d.Synthesize,
)
def _nothing_follows_a_cut(call: Call, event: d.Decision, turn: Turn) -> None:
    if over := turn.cut or turn.ended:
        message = f"{type_name(event)} came {seconds(event.t - over.t)} after {type_name(over)}."
        call.report("stale_output", turn.id, message, over, event)


@rules.on_turn(d.PlayAudio, d.QueueAudio, d.PassText, d.QueueSpeech)
def _output_goes_to_its_own_turn(call: Call, event: d.Decision, turn: Turn) -> None:
    request = getattr(call.cause, "request", 0)
    owner = call.requests.get(request, turn)
    if owner is not turn:
        message = f"Output of turn {owner.id}'s request {request} went on as this turn's."
        call.report("stale_output", turn.id, message, call.cause, event)
    elif request in call.cancelled:
        message = f"Output of request {request} went onward after it was cancelled."
        call.report("stale_output", turn.id, message, call.cancelled[request], event)


@rules.on(d.TurnOpened)
def _opens_once(call: Call, event: d.TurnOpened) -> None:
    if earlier := call.turns.get(event.turn):
        call.report("turn_not_ended_once", event.turn, "It opened twice.", earlier.opened, event)
    _count(call, event, call.pending + 1)


@rules.on(d.TurnEnded)
def _ends_once(call: Call, event: d.TurnEnded) -> None:
    turn = call.turns.get(event.turn)
    if turn is None:
        call.report("turn_not_ended_once", event.turn, "It ended but never opened.", event)
    elif turn.ended:
        call.report("turn_not_ended_once", turn.id, "It ended twice.", turn.ended, event)
    elif isinstance(turn.cut, d.TurnCut) and event.outcome == "completed":
        call.report("stale_output", turn.id, "It was cut, but ended completed.", turn.cut, event)


def all_have_ended(call: Call) -> None:
    for turn in call.open.values():
        message = "The session ended, and this turn has no outcome."
        call.report("turn_not_ended_once", turn.id, message, turn.opened, call.cause)


def _count(call: Call, event: d.TurnOpened | d.TurnSettled, pending: int) -> None:
    if event.pending != pending:
        message = f"The count of pending turns is {event.pending}, but {pending} have not settled."
        call.report("pending_miscounted", 0, message, event)


@rules.on_turn(d.TurnSettled)
def _settles_in_time(call: Call, event: d.TurnSettled, turn: Turn) -> None:
    _count(call, event, call.pending - (turn.settled is None))
    if call.start.traits.has_ids or turn.fixed or event.reason not in _BY_COMPLETION:
        return
    if turn.last_audio is not None:
        name, since, what = "quiet_ms", turn.last_audio, "its last audio"
    elif turn.complete is not None:
        name = "quiet_ms" if turn.no_tokens else "silent_ms"  # No tokens promise no audio.
        since, what = turn.complete.t, "turnComplete, with no audio"
    else:
        return
    if event.t - since < (call.threshold(name) or 0):
        message = f"It settled {seconds(event.t - since)} after {what}, which is within {name}."
        call.report("settled_early", turn.id, message, turn.complete, event)


def longest_wait(call: Call) -> int:
    names = (name for name in call.start.policy if name.endswith("_ms") and name not in _NOT_WAITS)
    return max(LONGEST_WAIT, 2 * max((call.threshold(name) or 0 for name in names), default=0))


def waits_end(call: Call, event: Event, longest: int) -> None:
    """`event` comes more than `longest` after the last thing that moved the call on."""
    waited = event.t - max(call.active_at, call.sound_at, call.user_heard_at)
    if waited > longest and call.open and not call.awaits_keys:
        turn = next(iter(call.open.values()))
        message = f"It was open, and nothing happened, for more than {seconds(longest)}."
        call.report("endless_wait", turn.id, message, turn.opened, event)
    call.active_at = event.t


@rules.on_turn(d.SendRequest)
def _sent_once(call: Call, event: d.SendRequest, turn: Turn) -> None:
    if turn.sent and event.reason not in ("retry", "fallback", "tool_round"):
        call.report("request_not_sent_once", turn.id, "It was sent twice.", turn.sent, event)


@rules.on(d.SendRequest, d.AnswerTool)
def _sent_while_connected(call: Call, event: d.SendRequest | d.AnswerTool) -> None:
    held = isinstance(event, d.AnswerTool) and event.orphaned
    if call.lost and not held and not call.start.imported:
        message = f"{type_name(event)} went to a connection that was gone."
        call.report("request_not_sent_once", event.turn, message, call.lost, event)


@rules.on(d.CloseCall)
def _goodbye_is_heard(call: Call, event: d.CloseCall) -> None:
    for turn in call.open.values():
        if event.reason != "deadline" and not turn.cut:
            message = "The line was dropped before this turn had been heard."
            call.report("hung_up_early", turn.id, message, turn.opened, event)
