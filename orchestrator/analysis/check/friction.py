"""A user who had to say something twice, or who was not let finish."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.endings import is_only_a_notice
from orchestrator.analysis.check.small_talk import is_small_talk
from orchestrator.analysis.check.speech import Speech, Transcript, is_masked, words_of
from orchestrator.analysis.check.transcripts import Transcripts
from orchestrator.text.script import is_unspaced
from turn_events import decisions as d
from turn_events import inputs as i

REPEATED_WITHIN = 30_000 * MS
REMEMBERED_FINALS = 3
# Sooner than this, the same words again are dictation or a stumble.
GIVES_UP_AFTER = 2000 * MS
# "Ten in the morning" may well answer two questions.
SENTENCE_WORDS = 5
# "No, I said ..."
ADDED_WORDS = 3
COMPARED_CHARS = 400

# Nobody takes in a reply and objects to it this fast, so they were already going on.
REACTION = 700 * MS
LONGEST_PAUSE = 2500 * MS

rules = Rules()
after_facts = Rules()


class Said(Struct):
    event: i.UserText
    words: list[str]
    reply: Turn | None = None
    answered: bool = False
    """Something more than a notice has been heard since."""


class Friction(Struct):
    recent: list[Said] = []
    quiet_from: int = 0
    """When the sound of the user's last words ended."""
    reply: tuple[Turn, d.Decision] | None = None
    """The latest to their words, and its first sound."""
    went_on: tuple[Turn, d.Decision, int] | None = None
    """The same once they have cut it by going on, with the length of their pause."""


@rules.on(d.UserJoined)
def _user_spoke(call: Call, event: d.UserJoined) -> None:
    seen, speech = call.state(Friction), call.state(Speech)
    said = speech.transcript
    if said is None or event.reason == "same_utterance" or call.state(Transcripts).stale:
        return
    if seen.went_on and not is_small_talk(said.event.text):
        turn, first_sound, pause = seen.went_on
        message = f"It began in a pause of {seconds(pause)}, and the user had not finished."
        call.report("caller_cut_off", turn.id, message, first_sound, said.event)
    now = Said(said.event, words_of(said.event.text[:COMPARED_CHARS]), call.turns.get(event.turn))
    now.answered = bool(now.reply and now.reply.started)
    if event.reason != "late_final" and said.event.verdict != "backchannel":
        _is_said_once(call, now, said)
    seen.recent = [*seen.recent[1 - REMEMBERED_FINALS :], now]
    seen.went_on = None
    if not now.answered:
        seen.reply, seen.quiet_from = None, said.event.t


def _is_said_once(call: Call, now: Said, transcript: Transcript) -> None:
    began = now.event.t if transcript.began is None else transcript.began
    for earlier in reversed(call.state(Friction).recent):
        gap = began - earlier.event.t
        if earlier.reply is None or gap > REPEATED_WITHIN or not _repeats(earlier, now):
            continue
        if earlier.answered and _is_a_sentence(earlier):
            message = f"The user said the same again {seconds(gap)} later, after this answer."
        elif not earlier.answered and gap >= GIVES_UP_AFTER:
            message = f"The user said the same again after {seconds(gap)} with no answer."
        else:
            continue
        call.report("caller_repeated", earlier.reply.id, message, earlier.event, now.event)
        return


def _repeats(earlier: Said, now: Said) -> bool:
    """All the earlier words are there, in order. "Two for Monday" is not "two for Tuesday"."""
    if is_masked(text := now.event.text):  # Only lengths are left, and short ones often agree.
        return text == earlier.event.text and not is_small_talk(text)
    rest = iter(now.words)
    has_all = bool(earlier.words) and all(word in rest for word in earlier.words)
    return has_all and _length(now.words) - _length(earlier.words) <= ADDED_WORDS


def _is_a_sentence(said: Said) -> bool:
    return _length(said.words) >= SENTENCE_WORDS and not is_small_talk(said.event.text)


def _length(words: list[str]) -> float:
    """In a script with no spaces, each unit is a character."""
    return sum(0.5 if is_unspaced(word) else 1 for word in words)


@after_facts.on(d.TurnOpened)
def _opened(call: Call, event: d.TurnOpened) -> None:
    turn = call.turns[event.turn]
    if event.answers:
        for said in call.state(Friction).recent:
            if said.reply is None or not (said.reply.started or said.answered):
                said.reply = turn


@rules.on_turn(d.StartPlayback, d.PlayAudio)
def _first_sound(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.started or is_only_a_notice(turn):
        return
    seen, speech = call.state(Friction), call.state(Speech)
    _answered(seen)
    if turn.insists:
        message = "It began over the user, whose turn had lasted for max_turn_ms."
        call.report("caller_cut_off", turn.id, message, turn.opened, event)
    elif turn.answers or turn.opened.reason == "provider_started":
        seen.reply = turn, event
        if speech.sound and speech.sound.ended:
            seen.quiet_from = speech.sound.ended.t


@rules.on_turn(d.TurnEnded)
def _was_shown(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if not event.voiced and event.heard_chars and not is_only_a_notice(turn):
        _answered(call.state(Friction))


def _answered(seen: Friction) -> None:
    for said in seen.recent:
        said.answered = True


@rules.on_turn(d.TurnCut)
def _user_goes_on(call: Call, event: d.TurnCut, turn: Turn) -> None:
    seen, sound, cause = call.state(Friction), call.state(Speech).sound, call.cause
    if not seen.reply or seen.reply[0] is not turn or getattr(cause, "typed", False):
        return
    first_sound, began = seen.reply[1], sound.started.t if sound else event.t
    pause = began - seen.quiet_from
    by_client = call.start.imported and call.speech is not None
    by_speech = by_client or event.reason in ("barge_in", "provider_cut")
    if by_speech and 0 < pause <= LONGEST_PAUSE and began - first_sound.t <= REACTION:
        seen.went_on = turn, first_sound, pause


@rules.on(d.SetAside)
def _hung_up_on(call: Call, event: d.SetAside) -> None:
    said = call.cause
    if event.reason != "closing" or not isinstance(said, i.UserText):
        return
    if said.verdict == "words" and not is_small_talk(said.text):
        message = "The user was still talking, and the call was hung up."
        call.report("caller_cut_off", 0, message, said, event)
