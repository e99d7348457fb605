"""Tells what a transcript amounts to, so that the core never has to read it."""

import re
from collections.abc import Iterable
from copy import copy
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Self

from msgspec import Struct

from orchestrator.errors import ConfigError
from orchestrator.text.echo import (
    DETECTOR_LAG_MS,
    POSITION_ERROR_MS,
    Playing,
    beyond_echo,
    duration_ms,
    is_echo,
)
from orchestrator.text.endings import chance_finished
from orchestrator.text.language import Language, expand, language_of
from orchestrator.text.script import Phrases, fold, given_phrases, is_unspaced, join_finals, units
from turn_events.inputs import UserText, Verdict

_NOISE = re.compile(r"\[[^\[\]\d]*+\]|\([^()\d]*+\)|<[^<>\d]*+>|\*[^*\d]++\*")
# い and う are left alone: いいえ and ううん are not long forms of anything.
_ELONGATION = re.compile(r"[ーぁぃぅぇぉ]|([a-zあえおん])(?=\1)")
# A request to repeat, and refusals that are spelled with the sounds of fillers. Other question
# marks say little, since an ASR writes "Right?" for a plain "right".
_OBJECTION = re.compile(r"(?:[^a-z]|\b[aehmoru]+)\s*\?|う[うぅ]ん|\b(?:uh-uh|uh-oh|mm-mm)\b")
_QUESTION_END = re.compile(
    r"[?？؟\u037e]|(?:か|(?:よろしい|いい)ですね)[。．]|(?i:\bsay,? \W?yes\b[^.]*\.)"
)
# A speaker who goes on after one of these has asked for no more than a nod.
_TAG = re.compile(r"(?i)(?:^|(?<=[,.?!]\s))(?:ok|okay|yeah|right|alright)\?(?=\s+\w)")

# Short words answer a question if they begin this long before its end, or this long after.
EARLY_ANSWER_MS = 1200
LATE_ANSWER_MS = 650
# People nod with "yeah" and "OK". A "yes" is an answer from this much further away.
PLAIN_YES_MS = 2500
MAX_LETTERS_A_SECOND = 40
"""A transcript with more letters for each second of its sound does not interrupt the bot."""
_COMPARED_CHARS = 200


class Context(Struct, frozen=True):
    """What a transcript is judged against."""

    playing: Playing = Playing()
    sound_ms: int | None = None
    """How long its sound lasted, if that is known well."""
    held_floor_ms: int = 0
    """From the voice detector's start to its end."""
    previous: str = ""
    """The user's last words, if it could be no more than a repeat of their transcript."""
    earlier_partial: str = ""
    """A partial of earlier speech that has had no final."""
    turn_so_far: str = ""
    """The earlier finals of the user's turn."""
    bot_said: str = ""
    """The bot's last words before that turn."""
    echoed: str = ""
    """The bot's words that came back on the line, if the transcript began in them."""
    parting: bool = False
    """The bot is saying goodbye, so "Thanks, bye" is no more than a nod."""


class Listener:
    """Reads the user's words, to tell a backchannel from a barge-in and a pause from an ending.

    `backchannels` replaces the language's list of words that do not interrupt, such as "OK". With
    `endings=False` the words do not affect endpointing, so `endpoint_ms` is a flat timer.

    It holds no state of a call, so one can serve every session.
    """

    _language: str | Language = "en"

    def __init__(self, backchannels: Iterable[str] | None = None, *, endings: bool = True) -> None:
        if not isinstance(endings, bool):
            raise ConfigError(f"endings must be True or False, not {endings!r}")
        self._endings = endings
        self._backchannels = given_phrases(backchannels)

    def in_language(self, language: str | Language) -> Self:
        """This listener for speech in a language. A `Bot` does this with its own."""
        if language_of(language) is language_of(self._language):
            return self
        listener = copy(self)
        listener._language = language
        return listener

    def judge(self, said: UserText, context: Context) -> None:
        """Set each field of a transcript that depends on its words."""
        said.verdict = self._verdict(said, context)
        earlier = context.earlier_partial
        said.anew = bool(earlier) and said.verdict != "empty" and not _revises(said.text, earlier)
        said.finished = None
        if self._endings and said.final and not said.typed and said.verdict != "empty":
            turn = join_finals(context.turn_so_far, _NOISE.sub(" ", said.text))
            said.finished = chance_finished(turn, context.bot_said, self._language)

    def _verdict(self, said: UserText, context: Context) -> Verdict:
        text = spoken(said.text)
        words, previous = units(text), units(spoken(context.previous))
        if not words:
            return "empty"
        rest = context.echoed and beyond_echo(words, units(fold(context.echoed)), said.final)
        if rest and rest != words:
            text, words = " ".join(rest), rest
        if not said.final and _is_stale(words, previous):
            return "repeat"
        backchannels = _backchannels(self._language, self._backchannels, context.parting)
        if not _OBJECTION.search(text) and backchannels.cover(_sounds(text), said.final):
            ahead_ms = max(EARLY_ANSWER_MS, context.held_floor_ms + POSITION_ERROR_MS)
            slack_ms = PLAIN_YES_MS * ("yes" in words)
            answers = _near_question_end(context.playing, ahead_ms, slack_ms)
            asked_before = _near_question_end(Playing(context.playing.turn_before), 0)
            return "answer" if answers or asked_before else "backchannel"
        if context.sound_ms is not None and not _fits(words, context.sound_ms):
            return "too_many_words"
        if is_echo(words, context.playing, said.final) and not _follows_question(context.playing):
            return "echo"
        return "repeat" if said.final and words == previous else "words"


@lru_cache(64)
def _backchannels(language: str | Language, given: frozenset[str] | None, parting: bool) -> Phrases:
    if given is None:
        understood = language_of(language).understood.values()
        given = expand(it for one in understood for it in one.backchannels)
    if parting:
        own = language_of(language)
        given = given | own.listed("polite") | expand(own.farewells)
    return Phrases(_sounds(fold(it)) for it in given)


def spoken(text: str) -> str:
    """Folded, and without an ASR's notes such as "[cough]"."""
    return _NOISE.sub(" ", fold(text))


def _sounds(text: str) -> list[str]:
    return units(_ELONGATION.sub("", text))


def _near_question_end(playing: Playing, ahead_ms: int, slack_ms: int = 0) -> bool:
    behind_ms = LATE_ANSWER_MS + playing.noticed_after_ms
    first, last = playing.spoken_between(-behind_ms - slack_ms, ahead_ms + slack_ms)
    if not playing.unheard.strip():  # Nothing has been said since, however long ago it was.
        first = min(first, max(0, len(playing.heard.rstrip()) - 2))
    said = _TAG.sub(lambda tag: " " * len(tag[0]), playing.heard + playing.unheard)
    return any(first < question.end() <= last for question in _QUESTION_END.finditer(said))


def _follows_question(playing: Playing) -> bool:
    """The bot's last words, begun as it finishes asking, are a choice from what it offered."""
    timed = playing.noticed_after_ms <= DETECTOR_LAG_MS
    over = duration_ms(playing.unheard[:20].strip()) <= POSITION_ERROR_MS
    return timed and over and _near_question_end(playing, POSITION_ERROR_MS)


def _fits(words: list[str], sound_ms: int) -> bool:
    letters = sum(2 if is_unspaced(word) else len(word) for word in words)
    return letters <= 3 + sound_ms * MAX_LETTERS_A_SECOND / 1000


def _is_stale(words: list[str], previous: list[str]) -> bool:
    """Whether a partial is part of a finished transcript, or an earlier guess at its end."""
    text, finished = " ".join(words), " ".join(previous)
    return f" {text}" in f" {finished}" or _similar(text, finished[-len(text) :], 0.8)


def _revises(text: str, partial: str) -> bool:
    """Whether a transcript begins with the speech that a partial was of."""
    new, old = (" ".join(units(spoken(it))) for it in (text, partial))
    return _similar(new[: len(old)], old, 0.6)


def _similar(one: str, other: str, least: float) -> bool:
    one, other = one[:_COMPARED_CHARS], other[:_COMPARED_CHARS]
    return SequenceMatcher(None, one, other, autojunk=False).ratio() >= least
