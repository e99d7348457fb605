"""What a call left undone when it ended. A recording stops where it likes, so imports are free."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.debts import Debt, line_is_not_silent
from orchestrator.analysis.check.failures import Use, Uses
from orchestrator.analysis.check.small_talk import is_small_talk
from orchestrator.analysis.check.speech import Speech
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# A user who leaves sooner than this gave the bot no chance.
PATIENCE = 2000 * MS
# A goodbye needs no answer, but whoever stays on the line this long after a "yes" expects one.
AFTER_SMALL_TALK = 5000 * MS
_APOLOGIES = ("waiting", "idle", "timeout", "rephrase", "trouble", "text", "unheard", "goodbye")

rules = Rules()


class Undone(Struct):
    asked: i.UserText | None = None
    """The user's last words."""
    answered: bool = False
    apologised: bool = False
    """For a failure, since those words."""
    action: tuple[Use, str] | None = None
    """The last action, and what has become of it, unless that settles it."""


def is_only_a_notice(turn: Turn) -> bool:
    """It fills a silence or apologises, and answers nothing."""
    return turn.notice in _APOLOGIES


@rules.on(d.UserJoined)
def _user_spoke(call: Call, event: d.UserJoined) -> None:
    undone, said = call.state(Undone), call.state(Speech).transcript
    if said is None:
        return
    # "Oh, forget it" from a user who is still waiting does not take their question back.
    if undone.asked and not undone.answered and is_small_talk(said.event.text):
        return
    turn = call.turns.get(event.turn)
    undone.asked, undone.answered = said.event, bool(turn and turn.started)
    undone.apologised = False


@rules.on(d.Notify)
def _notified(call: Call, event: d.Notify) -> None:
    if event.failure is not None and event.notice in _APOLOGIES:
        call.state(Undone).apologised = True


@rules.on_turn(d.TurnEnded)
def _bot_spoke(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    undone = call.state(Undone)
    was_heard = event.played_bytes or event.heard_chars
    if was_heard and not is_only_a_notice(turn) and event.outcome not in ("timed_out", "failed"):
        undone.answered = True


@rules.on(i.Flush, i.Interrupt, i.HangUp)
def _called_off(call: Call, event: Event) -> None:
    call.state(Undone).asked = None


@rules.on(d.ActionChanged)
def _action_changed(call: Call, event: d.ActionChanged) -> None:
    undone, use = call.state(Undone), call.state(Uses).action
    fate = ""
    if event.state == "proposed" or (event.state, event.reason) == ("cancelled", "closing"):
        fate = "was still waiting for a yes or a no when the call ended"
    elif event.state == "expired":
        fate = "expired with neither a yes nor a no"
    elif event.state in ("confirmed", "running") and not call.state(Debt).closing:
        fate = "was confirmed, and had no outcome when the call ended"
    undone.action = (use, fate) if use and fate else None


@rules.on(i.SessionEnded)
def _call_ended(call: Call, event: i.SessionEnded) -> None:
    if call.start.imported:
        return
    if action := call.state(Undone).action:
        use, fate = action
        call.report(
            "action_left_open", use.turn, f"The action {use.name} {fate}.", use.since, event
        )
    _user_was_answered(call, event)


def _user_was_answered(call: Call, end: i.SessionEnded) -> None:
    undone, debt = call.state(Undone), call.state(Debt)
    asked, being_heard = undone.asked, call.sounded.values()
    failed = undone.apologised and not undone.answered and all(map(is_only_a_notice, being_heard))
    if asked is None or end.t - asked.t < PATIENCE or not (debt.owed or debt.running or failed):
        return
    if end.t - asked.t < AFTER_SMALL_TALK and is_small_talk(asked.text):
        return
    known = len(call.findings)
    line_is_not_silent(call, end)
    if len(call.findings) == known:  # Otherwise that has said it, and more.
        turn = next((it for it in reversed(call.turns.values()) if it.answers), None)
        message = f"The call ended {seconds(end.t - asked.t)} after the user spoke, with no answer."
        call.report("ended_unanswered", turn.id if turn else 0, message, asked, end)
