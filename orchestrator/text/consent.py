"""Tells what a user's whole answer to a read-back comes to.

A false yes does something that the user did not want, so every word of a yes must be accounted
for: as agreement, the grammar around it, politeness, or something that was read back. Negation,
contrast, conditions and new values need no list, since they are none of those.
"""

import re
from collections.abc import Awaitable, Callable, Iterable
from copy import copy
from functools import lru_cache
from typing import Self

from orchestrator.text.language import Language, language_of
from orchestrator.text.proposal import ActionWords, Order, Proposal
from orchestrator.text.questions import Questions
from orchestrator.text.script import fold_each, given_phrases
from orchestrator.text.wording import Lexicon, Wording
from turn_events.base import Answer

UnclearJudge = Callable[[str, str], Awaitable[bool | None]]
"""Given the read-back and the answer, whether the user agreed. None if it cannot tell either."""

# An answer's shape has a letter for each phrase. Y, N and P are the yes, no and polite lists, R is
# a restatement and T its ending, and A a yes that only approves. X has no place in a yes, and
# nor has any word that is not listed.
_GRAMMAR = {
    "L": "leads",
    "S": "short_answers",
    "E": "either_way",
    "F": "fillers",
    "M": "murmurs",
    "D": "doubts",
    "X": "look_alikes",
}
_AGREES = re.compile(r"[LSR]*+Y(?:[LS]*+[YRE]|S)*+")
_REFUSES = re.compile(r"[LS]*+N(?:[LS]*+[NE])*+")
_KEEPS = re.compile(r"[^YN]*?[AR]|.*R.*A")
_LOOK_AHEAD = 40
_LOOK_BACK = 3


class ConsentJudge:
    """Judges the user's answer to a read-back, by the word lists of the bot's language.

    Every word of a yes must be agreement, the grammar around it, politeness, a filler, or one whole
    value that was read back. When a cancellation is read back, "Cancel it" is a yes, and praise
    such as "Tuesday is fine" is unclear, since it may mean "keep it". In English, the read-back's
    own verb agrees too, as in "Yes, refill it". If the ASR gives no punctuation, "Yes?" is a yes.

    - `yes`, `no` and `polite` each replace the language's list. Polite phrases may go with either
      answer. Orders such as "book it" count only while `yes` has all of the language's own phrases.
    - `unclear` adds a judge of your own, such as a small model, for unclear answers only. It is an
      async function of the read-back and the answer, and returns True, False or None. If it returns
      None, raises or takes over 2.5 s, the answer stays unclear. With `yes=[]` it is asked about
      every answer but a no.

    It holds no state of a call, so one can serve every session.
    """

    _language: str | Language = "en"

    def __init__(
        self,
        yes: Iterable[str] | None = None,
        no: Iterable[str] | None = None,
        polite: Iterable[str] | None = None,
        *,
        unclear: UnclearJudge | None = None,
    ) -> None:
        self.unclear = unclear
        self._lists = given_phrases(yes), given_phrases(no), given_phrases(polite)

    def in_language(self, language: str | Language) -> Self:
        """This judge for answers in a language. A `Bot` does this with its own."""
        if language_of(language) is language_of(self._language):
            return self
        judge = copy(self)
        judge._language = language
        return judge

    def judge(self, text: str, read_back: str = "") -> Answer:
        """Judge a whole answer. Only `yes` confirms an action.

        The other results are `no`; `other`, which is a correction or another topic; `unclear`,
        which is worth asking again; and `yes_and_question`. A question can have any words, so that
        last one means only that no sign of a change was found.
        """
        grammar = _grammar(language_of(self._language), *self._lists)
        answer = grammar.judge(text, read_back)
        return "unclear" if answer == "other" and self.unclear and not grammar.has_yes else answer


class _Grammar:
    def __init__(self, language: Language, *given: frozenset[str] | None) -> None:
        def listed(*keys: str) -> frozenset[str]:
            return frozenset(it for key in keys for it in fold_each(language.listed(key)))

        usual = listed("yes", "approvals"), listed("no"), listed("polite")
        yes, no, polite = (it if own is None else own for it, own in zip(usual, given, strict=True))
        kinds = {kind: language.listed(key) for kind, key in _GRAMMAR.items()}
        kinds["F"] |= {"…"}
        kinds["D"] |= {"?"}
        kinds |= {"Y": yes, "A": yes & listed("approvals"), "N": no, "P": polite}
        self.has_yes = bool(yes)
        self._language, self._lexicon = language, Lexicon(kinds, language)
        self._endings = Lexicon({"T": language.listed("after_value")}, language)
        self._actions, self._questions = ActionWords(language), Questions(language)
        # An application that narrows a list does not want orders to count as more of it.
        self._orders: dict[Order, str] = {
            "do": "Y" if yes and yes >= usual[0] else "X",
            "dont": "N" if no >= usual[1] else "X",
            "either_way": "E",
            "doubt": "D",
        }

    def judge(self, text: str, read_back: str) -> Answer:
        answer, proposal = Wording(text, self._language), Proposal(read_back, self._actions)
        shape: list[str] = []
        at = agreed_to = agreed_phrases = 0
        while at < len(answer.words):
            kind, size = self._phrase(answer, at, proposal, after_value=shape[-1:] == ["R"])
            if kind == "X":
                agrees = _assess_shape("".join(shape[:agreed_phrases]), proposal) == "yes"
                asks = agrees and self._questions.only_asks(answer.clauses(agreed_to))
                return "yes_and_question" if asks else "other"
            if kind == "R" and "R" in shape:  # Each was read back, but perhaps not together.
                return "other"
            at += size
            shape.append(kind)
            if kind in "YAEP" or (kind in "STN" and at in answer.breaks):
                agreed_to, agreed_phrases = at, len(shape)
        return _assess_shape("".join(shape), proposal)

    def _phrase(
        self, answer: Wording, at: int, proposal: Proposal, *, after_value: bool
    ) -> tuple[str, int]:
        """The kind and size of the phrase that begins at this word."""
        words = answer.words[at : at + _LOOK_AHEAD]
        end = next((it for it in range(1, len(words)) if at + it in answer.breaks), len(words))
        clause = words[:end]
        kind, size = self._lexicon.match(clause)
        if kind != "N":  # "No, problem" is not "no problem".
            kind, size = self._lexicon.match(words)
        if words[:size] == ("right",) and "left" in proposal.words:
            kind, size = "", 0
        before = () if at in answer.breaks else answer.words[max(0, at - _LOOK_BACK) : at]
        order, order_size = proposal.order(clause, before)
        if order and order_size >= size:
            return self._orders[order], order_size
        if after_value and (ending := self._endings.match(clause))[1] >= max(size, 1):
            return ending
        if kind not in ("Y", "A", "L", "S") and (restated := proposal.restated(clause)) > size:
            return "R", restated
        return kind or "X", size


_grammar = lru_cache(64)(_Grammar)


def _assess_shape(shape: str, proposal: Proposal) -> Answer:
    # "Okay, so, Tuesday at ten" is thinking aloud. "Tuesday is fine" may refuse a cancellation.
    trails_off = shape.endswith(("F", "FR")) or (proposal.undoes and _KEEPS.match(shape))
    shape = re.sub("[PMFT]", "", shape).replace("A", "Y")
    if ("N" in shape and "R" in shape) or "Y" in shape.rpartition("N")[0]:
        return "other"
    if _REFUSES.fullmatch(shape) and not trails_off:
        return "no"
    return "yes" if _AGREES.fullmatch(shape) and not trails_off else "unclear"
