"""What the user said reaches the model, unless it was a backchannel to a statement, echo or noise.

A stored verdict is only the claim under test: these rules go by the words and their times.
"""

import re
from difflib import SequenceMatcher

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, seconds
from orchestrator.analysis.check.facts import given_up
from orchestrator.analysis.check.speech import (
    TRANSCRIBED_WITHIN,
    Passage,
    Place,
    Sound,
    Speech,
    Transcript,
    is_masked,
    passages,
    words_of,
)
from orchestrator.text.script import fold
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# A short word that begins this near the end of a question can only be its answer.
BEFORE_THE_END = 1000 * MS
AFTER_THE_END = 400 * MS
# An echo seldom trails its source by more than the first, and never by more than the second.
USUAL_LAG = 600 * MS
LONGEST_LAG = 800 * MS
MATCHED_CHARS = 200

_QUESTION = re.compile(r"[?？؟]\W{0,8}\Z")
_TAG = re.compile(r"(?i)(?:^|[,.?!])\s*(?:ok|okay|yeah|right|alright)\?\W{0,8}\Z")

rules = Rules()


class Utterance(Struct):
    """Words that are about to be lost, unless the user's turn takes them in before it ends."""

    aside: Transcript | None = None
    done_with: i.UserText | None = None
    """A partial that has joined a turn in place of its final, or that the user has dropped."""
    split: tuple[i.UserText, i.UserText] | None = None
    replaced: tuple[i.UserText, i.UserText] | None = None
    answer: tuple[Transcript, Passage] | None = None
    """Set aside at the end of what the bot had said so far."""
    committed: int = 0
    """The `seq` of the commit of the last user turn."""


@rules.on(d.SetAside)
def _set_aside(call: Call, event: d.SetAside) -> None:
    said = call.state(Speech).transcript
    if said is None or said.event is not call.cause or event.reason == "closing":
        return
    if said.event.typed:
        if event.reason != "no_words" or words_of(said.event.text):
            message = f"Typed text was set aside: {event.reason}."
            call.report("typed_text_set_aside", 0, message, said.event, event)
    elif event.reason == "backchannel":
        if not said.event.end_of_turn:
            call.state(Utterance).aside = said
        if said.place:
            _may_be_an_answer(call, said, said.place)
    elif event.reason == "echo" and said.place and said.began is not None:
        _lines_up(call, said.event, said.place, event)


def _may_be_an_answer(call: Call, said: Transcript, place: Place) -> None:
    if place.turn.ended and call.state(Utterance).committed > place.turn.ended.seq:
        return  # They have answered it already, and are waiting for the reply.
    before = BEFORE_THE_END if said.began is not None else BEFORE_THE_END // 2
    for passage in passages(call, place):
        near = max(passage.start, passage.end - before) < place.at <= passage.end + AFTER_THE_END
        if near and (_asks(call, place, passage) or is_masked(passage.text)):
            call.state(Utterance).answer = said, passage
    if place.turn.ended:
        _answer_is_lost(call, call.cause)


def _asks(call: Call, place: Place, passage: Passage) -> bool:
    say = place.turn.say
    ends_read_back = say and say.action and passage.end == call.duration(place.turn.accepted)
    goes_on = passage.end < call.duration(place.turn.accepted) and _TAG.search(passage.text)
    return bool(ends_read_back or (_QUESTION.search(passage.text) and not goes_on))


@rules.on(d.TurnEnded, i.SessionEnded)
def _answer_is_lost(call: Call, event: Event) -> None:
    """Only now is it sure where the question's audio ended, and that no more words followed."""
    utterance = call.state(Utterance)
    if utterance.answer is None:
        return
    said, passage = utterance.answer
    assert said.place
    turn, early = said.place.turn, passage.end - said.place.at
    if isinstance(event, d.TurnEnded) and event.turn != turn.id:
        return
    utterance.answer = None
    is_last = passage.end == call.duration(turn.accepted)
    if given_up(turn) or not (is_last or turn.chunk_starts):
        return
    when = f"{seconds(abs(early))} {'before' if early > 0 else 'after'} the end of"
    if _asks(call, said.place, passage):
        message = f"A short answer, {when} a question, was set aside as a backchannel."
        call.report("answer_set_aside", turn.id, message, said.event, event)
    elif is_last and early < BEFORE_THE_END // 2:
        message = f"A short word, {when} the bot's turn, was set aside as a backchannel."
        call.report("words_perhaps_lost", turn.id, message, said.event, event)


def _lines_up(call: Call, text: i.UserText, place: Place, event: d.SetAside) -> None:
    near = passages(call, place)
    lags = [found for it in near if (found := _lag(text.text, it, place.at))]
    # A chunk that was playing and is not whole yet could hold the words too.
    if not lags or near[-1].end < min(place.at, call.duration(place.turn.accepted)):
        return
    lag, error = min(lags)
    message = f"Words were set aside as echo, but began {seconds(lag)} after the bot began them."
    if lag - error > LONGEST_LAG and not is_masked(text.text):
        call.report("answer_taken_for_echo", place.turn.id, message, text, event)
    elif lag > USUAL_LAG:
        call.report("words_perhaps_lost", place.turn.id, message, text, event)


def _lag(heard: str, passage: Passage, at: int) -> tuple[int, int] | None:
    """The least by which these words can trail the bot's own, and how far off that may be."""
    said = passage.text
    if is_masked(said):
        index = max(0, len(said) - len(heard))
    else:
        said, heard = " ".join(words_of(said)), " ".join(words_of(heard[:MATCHED_CHARS]))
        if (index := _last_match(heard, said)) < 0:
            return None
    # Words are taken to be evenly spread, which is least true in the middle of a passage.
    start = passage.start + (passage.end - passage.start) * index // max(1, len(said))
    return at - start, min(start - passage.start, passage.end - start) // 4


def _last_match(heard: str, said: str) -> int:
    """Where the last copy of `heard` in `said` begins, if half of it is there unbroken."""
    run = SequenceMatcher(None, heard, said, autojunk=False).find_longest_match()
    if not heard or run.size * 2 < len(heard):
        return -1
    return max(0, said.rfind(heard[run.a : run.a + run.size]) - run.a)


@rules.on(d.UserJoined)
def _joined(call: Call, event: d.UserJoined) -> None:
    utterance, said = call.state(Utterance), call.state(Speech).transcript
    aside, utterance.aside = utterance.aside, None
    if event.reason == "same_utterance":
        utterance.split = utterance.answer = None
    elif event.reason == "last_partial":
        utterance.replaced = None
        utterance.done_with = said.event if said and said.event is not call.cause else None
    elif aside and said and _is_one_utterance(aside, said):
        utterance.split = aside.event, said.event


@rules.on(i.UserControl)
def _user_drops_their_words(call: Call, event: i.UserControl) -> None:
    if event.control in ("delete_history", "person"):
        utterance, said = call.state(Utterance), call.state(Speech).transcript
        utterance.aside = utterance.split = utterance.replaced = None
        utterance.done_with = said.event if said else None


def _is_one_utterance(first: Transcript, then: Transcript) -> bool:
    sound = first.sound
    if sound is None or sound is not then.sound or sound.follows_untranscribed:
        return False
    return then.event.t - first.event.t < TRANSCRIBED_WITHIN


@rules.on(i.UserText)
def _revises_the_partial(call: Call, event: i.UserText) -> None:
    if event.typed:
        return
    utterance, speech = call.state(Utterance), call.state(Speech)
    last = speech.transcript
    if last and last.event is utterance.done_with:
        return
    if last and _is_new_speech(last, event, speech.sound) and not _revises(last.event, event):
        utterance.replaced = last.event, event
    if event.final and utterance.replaced and _revises(utterance.replaced[0], event):
        utterance.replaced = None


def _is_new_speech(partial: Transcript, text: i.UserText, sound: Sound | None) -> bool:
    if partial.event.final or partial.event.verdict != "words":
        return False
    then, now = partial.event.audio_ms, text.audio_ms
    if then is not None and now is not None and now <= then:
        return False
    return partial.sound is not None and sound is not partial.sound and bool(text.text.strip())


def _revises(partial: i.UserText, text: i.UserText) -> bool:
    """An ASR may change any word, but not nearly all of a phrase."""
    if is_masked(partial.text):
        return 5 * len(text.text) > 4 * len(partial.text)
    old = set(words_of(partial.text))
    alike = fold(partial.text)[:3] == fold(text.text)[:3]
    return len(old) < 3 or alike or 4 * len(old.intersection(words_of(text.text))) >= len(old)


@rules.on(d.UserCommitted)
def _turn_has_all_its_words(call: Call, event: d.UserCommitted) -> None:
    utterance = call.state(Utterance)
    split, replaced = utterance.split, utterance.replaced
    utterance.split = utterance.replaced = None
    utterance.committed = event.seq
    if call.start.traits.hears:  # The model has the audio.
        return
    if split:
        message = "A final was set aside as a backchannel, though its speech went on into words."
        call.report("utterance_split", 0, message, *split, event)
    if replaced:
        kind = "words_perhaps_lost" if is_masked(replaced[0].text) else "partial_lost"
        message = "A partial had no final, and the text of later speech took its place."
        call.report(kind, 0, message, *replaced, event)
