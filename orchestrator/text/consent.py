"""Tells what a user's whole answer to a read-back comes to.

A false yes does something that the user did not want, so every word of a yes must be accounted
for: as agreement, the grammar around it, politeness, or something that was read back. Negation,
contrast, conditions and new values need no list, since they are none of those.
"""

import re
from collections.abc import Awaitable, Callable, Iterable

from orchestrator.text import consent_words as listed
from orchestrator.text.consent_words import NO, POLITE, YES
from orchestrator.text.proposal import Proposal
from orchestrator.text.questions import only_asks
from orchestrator.text.script import fold_each
from orchestrator.text.wording import Lexicon, Wording
from turn_events.base import Answer

__all__ = ["NO", "POLITE", "YES", "ConsentJudge", "UnclearJudge"]

UnclearJudge = Callable[[str, str], Awaitable[bool | None]]
"""Given the read-back and the answer, whether the user agreed. None if it cannot tell either."""

# An answer's shape has a letter for each phrase. Y, N and P are the yes, no and polite lists, R is
# a restatement and T its ending, and A a yes that only approves. X has no place in a yes, and
# nor has any word that is not listed.
_GRAMMAR = {
    "L": listed.LEADS,
    "S": listed.SHORT_ANSWERS,
    "E": listed.EITHER_WAY,
    "F": listed.FILLERS,
    "M": listed.MURMURS,
    "D": listed.DOUBTS,
    "X": listed.INVERSIONS | listed.LOOK_ALIKES,
}
_AGREES = re.compile(r"[LSR]*+Y(?:[LS]*+[YRE]|S)*+")
_REFUSES = re.compile(r"[LS]*+N(?:[LS]*+[NE])*+")
_KEEPS = re.compile(r"[^YN]*?[AR]|.*R.*A")
_ENDINGS = Lexicon({"T": listed.ENDINGS})
_LOOK_AHEAD = 40


class ConsentJudge:
    """Holds no state of a call, so one can serve every session."""

    def __init__(
        self,
        yes: Iterable[str] = YES,
        no: Iterable[str] = NO,
        polite: Iterable[str] = POLITE,
        *,
        unclear: UnclearJudge | None = None,
    ) -> None:
        """`polite` phrases may go with either answer, and are no answer alone.

        `unclear` is asked about an answer that is neither agreement, refusal nor correction.
        """
        self.unclear = unclear
        agreeing = fold_each(yes)
        approving = set(agreeing).intersection(fold_each(listed.APPROVALS))
        lists = {"Y": agreeing, "A": approving, "N": fold_each(no), "P": fold_each(polite)}
        self._lexicon = Lexicon({**_GRAMMAR, **lists})

    def judge(self, text: str, read_back: str = "") -> Answer:
        """`other` is a correction or another topic. `unclear` is neither, so worth asking again."""
        answer, proposal = Wording(text), Proposal(read_back)
        shape: list[str] = []
        at = agreed_to = agreed_phrases = 0
        while at < len(answer.words):
            kind, size = self._phrase(answer, at, proposal, after_value=shape[-1:] == ["R"])
            if kind == "X":
                agrees = _assess_shape("".join(shape[:agreed_phrases]), proposal) == "yes"
                asks = agrees and only_asks(answer.clauses(agreed_to))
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
        order, order_size = proposal.order(clause)
        if order and order_size >= size:
            # Its stand-in is looked up, so that replaced lists decide whether orders count.
            return self._lexicon.match(order)[0] or "X", order_size
        if after_value and (ending := _ENDINGS.match(clause))[1] >= max(size, 1):
            return ending
        if kind not in ("Y", "A", "L", "S") and (restated := proposal.restated(clause)) > size:
            return "R", restated
        return kind or "X", size


def _assess_shape(shape: str, proposal: Proposal) -> Answer:
    # "Okay, so, Tuesday at ten" is thinking aloud. "Tuesday is fine" may refuse a cancellation.
    trails_off = shape.endswith(("F", "FR")) or (proposal.undoes and _KEEPS.match(shape))
    shape = re.sub("[PMFT]", "", shape).replace("A", "Y")
    if ("N" in shape and "R" in shape) or "Y" in shape.rpartition("N")[0]:
        return "other"
    if _REFUSES.fullmatch(shape) and not trails_off:
        return "no"
    return "yes" if _AGREES.fullmatch(shape) and not trails_off else "unclear"
