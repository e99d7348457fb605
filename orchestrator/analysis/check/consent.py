"""A yes counts if it follows the read-back and is over, and a plain yes is taken as one."""

import re

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.speech import TRANSCRIBED_WITHIN, Speech, Transcript, words_of
from orchestrator.analysis.check.words import BEFORE_THE_END
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# Two clocks may disagree by this much about the end of a read-back.
LEEWAY = 100 * MS
# The least time in which a word is said and transcribed.
QUICKEST_FINAL = 500 * MS
HESITATION = 1200 * MS
REMEMBERED_TURNS = 8

_YES = "yes|yeah|yep|sure|correct|thats (?:fine|right|correct)|go ahead|は い|よ ろ し い で す"
_PLAIN_YES = re.compile(
    rf"(?:(?:u[mh]|erm?|oh|well) )*(?:(?:{_YES}) )+(?:(?:please|thanks|thank you) )*"
)

rules = Rules()


class Proposal(Struct):
    action: int = 0
    read_back: Turn | None = None
    """The first that was heard to its end."""
    heard_at: int = 0
    answer: int = 0
    """The user's turn from which the answer was judged."""
    plain_yes: i.UserText | None = None


class Answer(Struct):
    """The first words of a turn of the user's."""

    said: Transcript
    loud_from: int | None


class Consents(Struct):
    proposal: Proposal | None = None
    answers: dict[int, Answer] = {}
    confirmed: tuple[d.ActionChanged, int] | None = None
    """The latest by a yes, and when that yes ended."""
    went_on: tuple[d.ActionChanged, int] | None = None
    """The same, with how soon the user made another sound."""


@rules.on_turn(d.TurnEnded)
def _read_by_tts(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if turn.say and turn.say.action and event.outcome == "completed":
        _was_read(call, turn.say.action, turn, event)


@rules.on_turn(d.CheckReadBack)
def _read_by_model(call: Call, event: d.CheckReadBack, turn: Turn) -> None:
    _was_read(call, event.action, turn, event)


def _was_read(call: Call, action: int, turn: Turn, event: Event) -> None:
    proposal = call.state(Consents).proposal
    if proposal and proposal.action == action and proposal.read_back is None:
        proposal.read_back = turn
        proposal.heard_at = min(turn.plays_until, event.t) if turn.started else event.t


@rules.on(d.UserJoined, d.SetAside)
def _user_spoke(call: Call, event: d.UserJoined | d.SetAside) -> None:
    seen, speech = call.state(Consents), call.state(Speech)
    said = speech.transcript
    if said is None:
        return
    if seen.proposal and said.event is call.cause and said.event.text.strip():
        _note_plain_yes(call, seen.proposal, said)
    if not isinstance(event, d.UserJoined):
        return
    if event.user_turn not in seen.answers:
        loud = speech.loud_until is not None and event.t - speech.loud_until < TRANSCRIBED_WITHIN
        seen.answers[event.user_turn] = Answer(said, speech.loud_from if loud else None)
        if len(seen.answers) > REMEMBERED_TURNS:
            del seen.answers[next(iter(seen.answers))]
    if seen.went_on and said.began is not None and not said.event.typed:
        confirmed, pause = seen.went_on
        message = (
            f"Action {confirmed.action} was confirmed in a pause of {seconds(pause)} in a turn."
        )
        too_soon = pause + LEEWAY < (call.threshold("confirm_ms") or 0)
        kind = "action_without_consent" if too_soon else "consent_in_doubt"
        call.report(kind, 0, message, confirmed, said.event)
    seen.went_on = seen.confirmed = None


def _note_plain_yes(call: Call, proposal: Proposal, said: Transcript) -> None:
    place, text = said.place, said.event.text
    turn = place.turn if place else None
    reads = turn and (turn is proposal.read_back or (turn.say and turn.say.action))
    in_time = place and place.at > call.duration(place.turn.accepted) - BEFORE_THE_END
    plain = "?" not in text and _PLAIN_YES.fullmatch(" ".join([*words_of(text[:200]), ""]))
    proposal.plain_yes = said.event if plain and reads and in_time else None


@rules.on(i.SpeechStarted)
def _goes_on(call: Call, event: i.SpeechStarted) -> None:
    seen = call.state(Consents)
    seen.went_on = None
    if seen.confirmed and (pause := event.t - seen.confirmed[1]) < HESITATION:
        seen.went_on = seen.confirmed[0], pause
    seen.confirmed = None


@rules.on(d.JudgeAnswer)
def _judged(call: Call, event: d.JudgeAnswer) -> None:
    if proposal := call.state(Consents).proposal:
        proposal.answer = event.user_turn


@rules.on(d.ActionChanged)
def _changed(call: Call, event: d.ActionChanged) -> None:
    seen = call.state(Consents)
    proposal = seen.proposal
    seen.proposal = Proposal(event.action) if event.state == "proposed" else None
    if proposal is None or proposal.action != event.action:
        return
    if event.reason == "user_said_yes":
        _yes_follows_the_read_back(call, event, proposal)
        seen.confirmed = event, call.state(Speech).sound_until(event.t)
    elif event.state == "expired" and proposal.plain_yes:
        message = f"The user said yes to action {event.action}, and it was left to expire."
        call.report("yes_not_taken", 0, message, proposal.plain_yes, event)


def _yes_follows_the_read_back(call: Call, event: d.ActionChanged, proposal: Proposal) -> None:
    answer = call.state(Consents).answers.get(proposal.answer)
    if answer is None or proposal.read_back is None:
        return
    text, began, end = answer.said.event, answer.said.began, proposal.heard_at
    kind = "action_without_consent"
    if began is None and text.t >= end:
        kind, began = "consent_in_doubt", answer.loud_from or text.t - QUICKEST_FINAL
    early = end - (text.t if began is None else began)
    if early > LEEWAY:
        how = "began" if kind == "action_without_consent" else "probably began"
        message = f"An action ran on a yes that {how} {seconds(early)} before this read-back ended."
        call.report(kind, proposal.read_back.id, message, text, event)


@rules.on(d.ReadBack, d.AnswerTool)
def _asked_again(call: Call, event: d.ReadBack | d.AnswerTool) -> None:
    proposal = call.state(Consents).proposal
    if proposal is None or not (isinstance(event, d.ReadBack) or event.reason == "read_it_back"):
        return
    if proposal.plain_yes and not getattr(event, "short", False):
        message = f"The user said yes to action {event.action}, and got its whole read-back again."
        call.report("yes_not_taken", 0, message, proposal.plain_yes, event)
    proposal.plain_yes = None
