"""What a read-back proposes, as far as an answer can say it again: its action and its values."""

import re

from orchestrator.text import consent_words as listed
from orchestrator.text.script import fold
from orchestrator.text.wording import Lexicon, Wording, Words, is_number

# A read-back of values alone, "A table for two?", is taken to propose one of these.
_USUAL = {"book", "send"}
_LONGEST_RESTATEMENT = 24
_JOINERS = Lexicon({"joiner": listed.JOINERS})
_EDGES = Lexicon({"edge": listed.JOINERS.union(*listed.ACTIONS.values())})
_NEGATIONS = Lexicon({"negation": listed.NEGATIONS})
# To repeat one of these alone may be to ask for it: "You can change it later." "Yes, change it."
_VERBS = Lexicon(
    {"verb": {verb for it in listed.ACTIONS.keys() - _USUAL for verb in listed.ACTIONS[it]}}
)


def _asking_for(verbs: frozenset[str]) -> re.Pattern[str]:
    """The verb as what is proposed, unlike "free cancellation" or "you can cancel until noon"."""
    verb = "|".join(map(fold, sorted(verbs)))
    return re.compile(
        r"(?:^|[.?!:,、。] ?|\b(?:i|we|ill|well|will|and|ahead with|(?:me|us|like|want|going) to) )"
        rf"(?:{verb})(?:l?ing)?\b(?! (?:any|at any|it any|for free|free|up to|until|by|within|"
        r"before|later|if|fee|is))"
        rf"|(?:{verb})を?(?:(?:し|いたし|致し)?ます|(?:し?ても?|で)(?:よろし|いい))",
        re.ASCII,
    )


_ASKING_FOR = {action: _asking_for(verbs) for action, verbs in listed.ACTIONS.items()}
_ORDERS = Lexicon(
    {
        f"{form} {action}": phrases
        for action, verbs in listed.ACTIONS.items()
        for form, phrases in listed.orders(verbs).items()
    }
    | {"do whichever": listed.COMPLETING}
)


class Proposal:
    def __init__(self, read_back: str) -> None:
        self._text = fold(read_back)
        self._clauses = Wording(read_back).clauses()
        self.words = [word for clause in self._clauses for word in clause]
        self._actions = {it for it, asking in _ASKING_FOR.items() if asking.search(self._text)}

    @property
    def undoes(self) -> bool:
        """Whether it takes something away."""
        return not self._actions.isdisjoint(("cancel", "delete"))

    def order(self, words: Words) -> tuple[Words, int]:
        """If these words begin with an order about the action: a plain stand-in, and their size.

        "Cancel it" stands for "do it" when a cancellation is proposed. An order about some other
        action has no stand-in.
        """
        named, size = _ORDERS.match(words)
        if not named:
            return (), 0
        form, action = named.split()
        if not self._proposes(action):
            in_doubt = action in self._actions or (not self._actions and self._mentions(action))
            return ("maybe",) if in_doubt else (), size
        if form == "bare" and action == "cancel":  # "Cancel" may call off the cancelling.
            return ("thats", "okay"), size
        return ("dont", "do", "it") if form == "dont" else ("do", "it"), size

    def _proposes(self, action: str) -> bool:
        if not self._actions:
            others = listed.ACTIONS.keys() - _USUAL
            return action not in others and not any(map(self._mentions, others))
        return self._actions == {action} or (action == "whichever" and self._actions <= _USUAL)

    def _mentions(self, action: str) -> bool:
        return any(fold(verb) in self._text for verb in listed.ACTIONS.get(action, ()))

    def restated(self, words: Words) -> int:
        """How many of these words, from the first, say a whole value of the read-back again."""
        skipped = int(words[0] in ("the", "on") and not any(map(is_number, words[1:2])))
        run = words[skipped : skipped + _LONGEST_RESTATEMENT]
        sizes = (
            skipped + size
            for clause in self._clauses
            for at in range(len(clause))
            for size in range(1, len(run) + 1 if run[:1] == clause[at : at + 1] else 0)
            if clause[at : at + size] == run[:size] and self._is_whole(clause, at, at + size)
        )
        return max(sizes, default=0)

    def _is_whole(self, clause: Words, start: int, end: int) -> bool:
        """Part of a value is another value: "economy" of "premium economy", "10" of "10:30"."""
        run = clause[start:end]
        joiners = {at for _, left, right in _JOINERS.find(run) for at in range(left, right)}
        values = [word for at, word in enumerate(run) if at not in joiners]
        negated = any(left < start or right > end for _, left, right in _NEGATIONS.find(clause))
        if not values or negated or _VERBS.find(run):
            return False
        edges = _EDGES.find(clause)
        begins = start == 0 or 0 in joiners or any(right == start for _, _, right in edges)
        ends = end == len(clause) or any(left == end for _, left, _ in edges)
        # "From" is no joiner, since it must stay with its value, which it precedes or follows.
        begins |= run[0] == "from" or clause[:start][-2:] == ("か", "ら")
        ends |= clause[end : end + 1] == ("from",)
        if len(values) == 1 and is_number(values[0]):
            # Among several numbers, only the words around one say which is meant.
            is_only = sum(map(is_number, self.words)) == 1
            return begins and (is_only or (ends and len(run) > 1))
        return begins and (ends or run[-1] in ("am", "pm") or run[-2:] == ("ま", "で"))
