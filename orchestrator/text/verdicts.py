"""Tells what a transcript amounts to, so that the core never has to read it."""

import re
from collections.abc import Iterable

from orchestrator.text.script import Phrases, fold, fold_each, is_phrase, units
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
# い and う are left alone: いいえ and ううん are not long forms of anything.
_ELONGATION = re.compile(r"[ーぁぃぅぇぉ]|([a-zあえおん])(?=\1)")
# Questions, and refusals that are spelled with the sounds of fillers.
_OBJECTION = re.compile(r"\?|う[うぅ]ん|\b(?:uh-uh|uh-oh|mm-mm)\b")


class Listener:
    """Holds no state of a call, so one can serve every session."""

    def __init__(self, backchannels: Iterable[str] = BACKCHANNELS) -> None:
        self._backchannels = Phrases(map(_sounds, fold_each(backchannels)))

    def judge(
        self, text: str, *, final: bool, recently_said: str = "", previous: str = ""
    ) -> Verdict:
        """`recently_said` is the bot's latest speech and `previous` is the user's last final."""
        text = _NOISE.sub(" ", fold(text))
        heard = units(text)
        if not heard:
            return "empty"
        if not _OBJECTION.search(text) and self._backchannels.cover(_sounds(text), final):
            return "backchannel"
        if _is_echo(heard, fold(recently_said), final):
            return "echo"
        if final and heard == units(_NOISE.sub(" ", fold(previous))):
            return "repeat"
        return "words"


def _sounds(text: str) -> list[str]:
    return units(_ELONGATION.sub("", text))


def _is_echo(heard: list[str], said: str, final: bool) -> bool:
    if final and not is_phrase(heard):
        return False
    # A partial may stop inside a word, but a lone "no" is not the start of "now".
    ending = " " if final or len(heard) == 1 else ""
    return f" {' '.join(heard)}{ending}" in f" {' '.join(units(said))} "
