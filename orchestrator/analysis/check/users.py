"""Invariants of the user's turns: each final is placed, and each turn is answered once."""

from collections.abc import Sequence

from orchestrator.analysis.check.call import Call, Rules, Turn, seconds
from orchestrator.analysis.check.diagnoses import DEAD_AIR
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

rules = Rules()


def final_is_placed(call: Call, text: i.UserText, decisions: Sequence[d.Decision]) -> None:
    of_earlier_text = ("last_partial", "same_utterance")
    joins = sum(type(it) is d.UserJoined and it.reason not in of_earlier_text for it in decisions)
    set_aside = any(isinstance(it, d.SetAside | d.Ignore) for it in decisions)
    if text.final and (joins > 1 or not (joins or set_aside)):
        message = f"A final joined {joins} user turns, and was not set aside."
        call.report("final_not_placed_once", 0, message, text)


@rules.on(d.UserCommitted, i.SessionEnded)
def _is_answered(call: Call, event: Event) -> None:
    owed = call.unanswered
    if owed is not None and event.t - owed.t > DEAD_AIR:
        message = f"User turn {owed.user_turn} had no reply {seconds(event.t - owed.t)} later."
        call.report("user_not_answered_once", 0, message, owed, event)


@rules.on_turn(d.StartPlayback, d.PlayAudio)
def _is_answered_only_once(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.started or not turn.answers:
        return
    earlier = call.answers.get(turn.answers)
    if earlier is not None and not earlier.cut and turn.opened.continues != earlier.id:
        message = f"Turn {earlier.id} had already answered user turn {turn.answers}."
        call.report("user_not_answered_once", turn.id, message, earlier.opened, event)
    call.answers[turn.answers] = turn


@rules.on_turn(d.TurnEnded)
def _fails_audibly(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    owed = turn.answers and turn.opened.reason != "speculation" and not turn.cut
    lost = event.outcome in ("timed_out", "failed") and not event.played_bytes
    if owed and lost and not turn.failed:
        message = f"The answer to user turn {turn.answers} was lost, and the user was not told."
        call.report("silent_failure", turn.id, message, turn.opened, event)
