"""What a read-back proposes, as far as an answer can say it again: its action and its values."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import Literal

from orchestrator.text.language import Language, expand
from orchestrator.text.own_verb import is_callers_own_deed, own_verb
from orchestrator.text.script import fold
from orchestrator.text.wording import Lexicon, Wording, Words, is_number

# A read-back of values alone, "A table for two?", is taken to propose one of these.
_USUAL = {"book", "send"}
_LONGEST_RESTATEMENT = 24
_UNDOING = ("cancel", "delete")
# For a language that does not say how its verbs propose: anywhere in a question.
_IN_A_QUESTION = r"VERB[^.!?。]*+\?"

Order = Literal["do", "dont", "either_way", "doubt"]


class ActionWords:
    """How a language names actions, and orders them done."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self.verbs: dict[str, set[str]] = defaultdict(set)
        orders: dict[str, set[str]] = defaultdict(set)
        tables = [it.consent for it in language.understood.values()]
        for table in tables:
            for action, verbs in table.actions.items():
                self.verbs[action].update(verbs)
                orders[f"bare {action}"].update(verbs)
                things = table.things.get(action, table.things.get("any", ("THING",)))
                for form, templates in (("do", table.orders), ("dont", table.negative_orders)):
                    orders[f"{form} {action}"].update(
                        # The endings of Japanese orders bring their own し.
                        order.replace("VERB", verb.removesuffix("し")).replace("THING", thing)
                        for order in expand(templates)
                        for verb in verbs
                        for thing in things
                    )
        self.orders = Lexicon({**orders, "do whichever": language.listed("completing")}, language)
        self.knows_proposing = all(it.proposing for it in tables)
        proposing = "|".join(f"(?:{it.proposing or _IN_A_QUESTION})" for it in tables)
        self.asking_for = {
            action: re.compile(proposing.replace("VERB", _any_of(verbs)))
            for action, verbs in self.verbs.items()
            if verbs
        }
        joiners = language.listed("joiners")
        self.joiners = Lexicon({"joiner": joiners}, language)
        self.edges = Lexicon({"edge": joiners.union(*self.verbs.values())}, language)
        self.negations = Lexicon({"negation": language.listed("negations")}, language)
        # To repeat one alone may be to ask for it: "You can change it later." "Yes, change it."
        unusual = {verb for it in self.verbs.keys() - _USUAL for verb in self.verbs[it]}
        self.unusual = Lexicon({"verb": unusual}, language)


def _any_of(verbs: set[str]) -> str:
    return f"(?:{'|'.join(re.escape(fold(verb)) for verb in sorted(verbs))})"


class Proposal:
    def __init__(self, read_back: str, known: ActionWords) -> None:
        self._text, self._known = fold(read_back), known
        self._clauses = Wording(read_back, known.language).clauses()
        self.words = [word for clause in self._clauses for word in clause]
        self._actions = {it for it, asking in known.asking_for.items() if asking.search(self._text)}
        self._verb = own_verb(self._text) if "en" in known.language.understood else None

    @property
    def undoes(self) -> bool:
        """Whether it may take something away."""
        if self._known.knows_proposing:
            return not self._actions.isdisjoint(_UNDOING)
        return any(map(self._mentions, _UNDOING))

    def order(self, words: Words, before: Words) -> tuple[Order | None, int]:
        """If these words begin with an order about the action: what it comes to, and their size.

        "Cancel it" is `do` when a cancellation is proposed. An order about some other action comes
        to nothing. `before` is what leads up to them in their clause.
        """
        named, size = self._known.orders.match(words)
        if not is_callers_own_deed(before) and (echo := self._echo(words))[1] > size:
            return echo
        if not named:
            return None, 0
        form, _, action = named.partition(" ")
        if not self._proposes(action):
            in_doubt = action in self._actions or (not self._actions and self._mentions(action))
            return "doubt" if in_doubt else None, size
        if form != "dont" and action != "whichever" and is_callers_own_deed(before):
            return "doubt", size
        if form == "bare" and action == "cancel":  # "Cancel" may call off the cancelling.
            return "either_way", size
        return "dont" if form == "dont" else "do", size

    def _echo(self, words: Words) -> tuple[Order | None, int]:
        """Like `order`, for the read-back's own verb, which need not be listed."""
        if (verb := self._verb) is None:
            return None, 0
        if size := verb.forbidden_in(words):
            return "dont", size
        size = verb.ordered_in(words)
        if any(verb.word not in self._known.verbs[it] for it in self._actions):
            return "doubt", size  # They may want only this part of it.
        return "do" if verb.agrees_alone(words[:size]) else "either_way", size

    def _proposes(self, action: str) -> bool:
        if not self._actions:
            others = self._known.verbs.keys() - _USUAL
            return action not in others and not any(map(self._mentions, others))
        return self._actions == {action} or (action == "whichever" and self._actions <= _USUAL)

    def _mentions(self, action: str) -> bool:
        return any(fold(verb) in self._text for verb in self._known.verbs.get(action, ()))

    def restated(self, words: Words) -> int:
        """How many of these words, from the first, say a whole value of the read-back again."""
        skipped = int(words[0] in ("the", "on") and not any(map(is_number, words[1:2])))
        run = words[skipped : skipped + _LONGEST_RESTATEMENT]
        # What follows ", or" is the other choice: "Shall I pay, or explain it first?"
        proposed = takewhile(lambda clause: clause[:1] != ("or",), self._clauses)
        sizes = (
            skipped + size
            for clause in proposed
            for at in range(len(clause))
            for size in range(1, len(run) + 1 if run[:1] == clause[at : at + 1] else 0)
            if clause[at : at + size] == run[:size] and self._is_whole(clause, at, at + size)
        )
        return max(sizes, default=0)

    def _is_whole(self, clause: Words, start: int, end: int) -> bool:
        """Part of a value is another value: "economy" of "premium economy", "10" of "10:30"."""
        run, known = clause[start:end], self._known
        joiners = {at for _, left, right in known.joiners.find(run) for at in range(left, right)}
        values = [word for at, word in enumerate(run) if at not in joiners]
        negated = any(
            left < start or right > end for _, left, right in known.negations.find(clause)
        )
        if not values or negated or known.unusual.find(run):
            return False
        edges = known.edges.find(clause)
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
