"""Tells what a transcript amounts to, so that the core never has to read it."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from orchestrator.text.script import is_phrase, units
from turn_events.inputs import Verdict

_ENGLISH = (
    "ah, aha, alright, all right, cool, er, erm, exactly, go on, good, got it, gotcha, great, hmm, "
    "i see, makes sense, mhm, mm, mmhmm, nice, of course, oh, ok, okay, right, sure, true, uh, "
    "uh huh, uhhuh, uhm, um, wow, ya, yea, yeah, yep, yes, yup"
)
_JAPANESE = (
    "ああ, あっ, あの, うん, うむ, ええ, えっと, えーと, おお, おっけー, おーけー, そう, そうか, "
    "そうだね, そうですか, そうですね, そうですよね, そうなんだ, そうなんですか, そうなんですね, "
    "そうね, そっか, たしかに, 確かに, ですね, ですよね, なるほど, なるほどね, 成程, 成る程, "
    "はあ, はー, はい, はいっ, はあい, ふうん, ふーん, ふむ, へー, へえ, ほー, ほう, まあ, "
    "りょうかい, 了解, 了解です, わかりました, 分かりました, んー"
)
BACKCHANNELS = frozenset(f"{_ENGLISH}, {_JAPANESE}".split(", "))

_NOISE = re.compile(r"\[[^\[\]\d]*+\]|\([^()\d]*+\)|<[^<>\d]*+>|\*[^*\d]++\*")
_KATAKANA = re.compile("[ァ-ヶ]")
_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
# い and う are left alone: いいえ and ううん are not long forms of anything.
_ELONGATION = re.compile(r"[ーぁぃぅぇぉ]|([a-zあえおん])(?=\1)")
# Questions, and refusals that are spelled with the sounds of fillers.
_OBJECTION = re.compile(r"\?|う[うぅ]ん|\b(?:uh-uh|uh-oh|mm-mm)\b")


class Listener:
    """Holds no state of a call, so one can serve every session."""

    __slots__ = ("_phrases", "_starts")

    def __init__(self, backchannels: Iterable[str] = BACKCHANNELS) -> None:
        self._phrases = frozenset(" ".join(_sounds(_fold(phrase))) for phrase in backchannels)
        self._starts = frozenset(
            phrase[: size + 1] for phrase in self._phrases for size in range(len(phrase))
        )

    def judge(
        self, text: str, *, final: bool, recently_said: str = "", previous: str = ""
    ) -> Verdict:
        """`recently_said` is the bot's latest speech and `previous` is the user's last final."""
        text = _NOISE.sub(" ", _fold(text))
        heard = units(text)
        if not heard:
            return "empty"
        if not _OBJECTION.search(text) and self._is_backchannel(_sounds(text), final):
            return "backchannel"
        if recently_said and _is_echo(heard, _fold(recently_said), final):
            return "echo"
        if final and previous and heard == units(_NOISE.sub(" ", _fold(previous))):
            return "repeat"
        return "words"

    def _is_backchannel(self, sounds: list[str], final: bool) -> bool:
        # Every way of reading the sounds so far; each is the start of the phrase under way.
        readings = {""}
        for sound in sounds:
            grown = {reading + sound for reading in readings} & self._starts
            if not grown:
                return False
            readings = {reading + " " for reading in grown}
            if not grown.isdisjoint(self._phrases):
                readings.add("")
        return "" in readings or not final


def _fold(text: str) -> str:
    """Without differences of case, width, kana type or apostrophes."""
    text = normalize("NFKC", text).casefold().replace("'", "").replace("’", "")
    return text.translate(_HIRAGANA) if not text.isascii() and _KATAKANA.search(text) else text


def _sounds(text: str) -> list[str]:
    return units(_ELONGATION.sub("", text))


def _is_echo(heard: list[str], said: str, final: bool) -> bool:
    if not all(unit in said for unit in heard[:4]) or (final and not is_phrase(heard)):
        return False
    # A partial may stop inside a word, but a lone "no" is not the start of "now".
    ending = " " if final or len(heard) == 1 else ""
    return f" {' '.join(heard)}{ending}" in f" {' '.join(units(said))} "
