"""Tells whether a user's whole turn is a yes or a no. Whatever is not listed is neither."""

import re
from collections.abc import Iterable

from orchestrator.text.script import Phrases, fold, fold_each, units
from turn_events.base import Answer


def _listed(phrases: str) -> frozenset[str]:
    return frozenset(phrases.split(", "))


# These accept or decline by their tone, so they count only after a word that says which.
_EITHER_WAY = _listed("いいです, 結構です, けっこうです, 大丈夫, 大丈夫です, だいじょうぶです")

YES = _listed(
    "yes, yeah, yea, yep, yup, sure, sure thing, ok, okay, alright, all right, absolutely, "
    "certainly, definitely, of course, exactly, correct, perfect, confirm, confirmed, i confirm, "
    "i agree, agreed, that's right, that is right, that's correct, that is correct, that works, "
    "sounds good, that sounds good, sounds great, go ahead, go for it, proceed, do it, do that, "
    "please do, let's do it, let's do that, book it, send it, order it, buy it, yes it is, "
    "yes i do, yes that's fine, yeah that's fine, "
    "はい, はーい, ええ, うん, そうです, その通りです, そのとおりです, もちろん, もちろんです, "
    "お願い, おねがい, お願いします, おねがいします, お願いいたします, お願い致します, ぜひ, 是非, "
    "それでいいです, それで大丈夫です, それで結構です, 合っています, 合ってます, "
    "あっています, あってます, 間違いありません, 間違いないです, 問題ありません, 問題ないです, "
    "オッケー, オーケー, okです, オッケーです, 進めてください, そうしてください, "
    "予約してください, 予約して, 実行してください, 送ってください"
) | {yes + rest for yes in ("はい", "ええ", "うん") for rest in _EITHER_WAY}
NO = _listed(
    "no, nope, nah, no way, not now, don't, do not, don't do it, don't do that, do not do it, "
    "do not do that, don't book it, don't send it, cancel, cancel it, cancel that, stop, "
    "never mind, nevermind, forget it, absolutely not, definitely not, certainly not, "
    "of course not, i'd rather not, that's wrong, that's not right, "
    "いいえ, いえ, いや, ううん, だめ, だめです, 駄目, 駄目です, 違う, 違います, ちがう, "
    "ちがいます, やめて, 止めて, やめてください, 止めてください, やめます, やめる, "
    "やめておきます, やめときます, やっぱりやめます, やっぱりやめて, "
    "いりません, いらない, いらないです, しないで, しないでください, "
    "キャンセル, キャンセルで, キャンセルして, キャンセルします, キャンセルしてください, "
    "キャンセルでお願いします"
) | {no + rest for no in ("いいえ", "いえ", "いや") for rest in _EITHER_WAY}
POLITE = _listed(
    "please, thanks, thank you, thank you very much, thank you so much, thanks a lot, great, oh, "
    "あ, あっ, では, じゃあ, それで, それでは, よろしく, 宜しく, どうも, ありがとう, "
    "ありがとうございます"
)

# A question, a voice that trails off, or a sign that is neither a letter nor plain punctuation.
_DOUBT = re.compile(r"""\.\.|・・|。。|[^\w\s.,!;:"“”‘()\-–—~〜。、・「」『』]""")


class ConsentJudge:
    """Holds no state of a call, so one can serve every session."""

    def __init__(
        self, yes: Iterable[str] = YES, no: Iterable[str] = NO, polite: Iterable[str] = POLITE
    ) -> None:
        """`polite` phrases may go with either answer, and are no answer alone."""
        polite = fold_each(polite)
        self._polite, self._yes, self._no = (
            Phrases(map(units, fold_each(answers) + polite)) for answers in ((), yes, no)
        )

    def judge(self, text: str) -> Answer:
        text = fold(text)
        heard = units(text)
        if _DOUBT.search(text) or self._polite.cover(heard):
            return "other"
        if self._no.cover(heard):
            return "no"
        return "yes" if self._yes.cover(heard) else "other"
