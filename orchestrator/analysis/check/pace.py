"""Replies that took far longer to begin than the others of their call."""

from collections.abc import Iterator
from statistics import median_low

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.debts import Debt, is_text_only
from orchestrator.analysis.check.findings import Finding, finding_of
from orchestrator.analysis.check.speech import Speech
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

FEWEST_TURNS = 3
TIMES_THE_USUAL = 2
LONGER_BY = 1500 * MS

rules = Rules()
after_facts = Rules()


class Wait(Struct):
    """For the first sound of a reply. The pause that ends the user's turn is no part of it."""

    since: int
    seq: int
    turn: Turn | None
    has_tool: bool = False
    length: int = 0
    ended_seq: int = 0


class Pace(Struct):
    wait: Wait | None = None
    timed: list[Wait] = []


def slow_turns(call: Call) -> Iterator[Finding]:
    """What is usual changes as the call goes on, so these are worked out afresh each time."""
    timed = call.state(Pace).timed
    if len(timed) < FEWEST_TURNS or call.start.estimated_times:
        return
    usual = median_low(wait.length for wait in timed)
    for wait in timed:
        expected = usual * (1 + wait.has_tool)  # The model is asked again with the result.
        if wait.turn and wait.length > max(TIMES_THE_USUAL * usual, expected + LONGER_BY):
            message = (
                f"It was first heard after {seconds(wait.length)}, "
                f"and this call's usual is {seconds(usual)}."
            )
            yield finding_of("slow_turn", wait.turn.id, message, (wait.seq, wait.ended_seq))


@rules.on(d.UserCommitted)
def _user_is_done(call: Call, event: d.UserCommitted) -> None:
    begun = (it for it in call.open.values() if it.answers == event.user_turn and not it.cut)
    turn = next(begun, None)
    call.state(Pace).wait = None if turn and turn.started else Wait(event.t, event.seq, turn)


@after_facts.on(d.TurnOpened)
def _opened(call: Call, event: d.TurnOpened) -> None:
    turn = call.turns[event.turn]
    pace, cause = call.state(Pace), call.cause
    wait = pace.wait
    if wait and wait.turn is None and event.answers:
        wait.turn = turn
    elif wait and wait.turn and not (wait.turn.ended or wait.turn.cut):
        return
    elif event.reason == "provider_started":
        spoke_until = call.state(Speech).sound_until(event.t)
        answers_them = spoke_until > call.sound_at
        pace.wait = Wait(spoke_until if answers_them else event.t, event.seq, turn)
    elif isinstance(cause, i.Cue) and event.reason == "cue" and not (cause.notice or cause.action):
        is_plain = cause.purpose == "chat" and len(call.open) == 1  # Others are known to wait.
        pace.wait = Wait(event.t, event.seq, turn) if is_plain else None


@rules.on(d.RunTool, d.ReadBack)
def _uses_a_tool(call: Call, event: d.RunTool | d.ReadBack) -> None:
    if wait := call.state(Pace).wait:
        wait.has_tool = True


@rules.on(i.SpeechEnded, d.SetAside, d.ActionChanged)
def _users_move(call: Call, event: Event) -> None:
    """Their sound holds a reply back, and after their yes a correction is waited for."""
    wait = call.state(Pace).wait
    if wait and (not isinstance(event, d.ActionChanged) or event.reason == "user_said_yes"):
        wait.since = event.t


@rules.on(i.Flush, i.Interrupt, i.KeysWanted, d.Notify)
def _called_off(call: Call, event: Event) -> None:
    if not isinstance(event, d.Notify) or event.notice != "waiting":
        call.state(Pace).wait = None


@rules.on_turn(d.StartPlayback, d.PlayAudio, d.PassText)
def _first_sound(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.started or (type(event) is d.PassText and not is_text_only(call)):
        return
    pace = call.state(Pace)
    wait = pace.wait
    if wait is None or (turn.notice == "waiting" and not call.state(Debt).running):
        return
    pace.wait = None
    speaks_for_it = turn.reads_back or turn.opened.reason == "tool_outcome" or turn.notice
    if wait.turn and (speaks_for_it or not wait.turn.ended):
        wait.length, wait.ended_seq = event.t - wait.since, event.seq
        pace.timed.append(wait)
