"""Tells a question that only asks for a fact from one that asks for something to be different."""

from orchestrator.text import consent_words as listed
from orchestrator.text.wording import Lexicon, Words, is_number

_PADDING = Lexicon({"padding": listed.BEFORE_QUESTION | listed.POLITE | {"?"}})
_STARTS = Lexicon({"start": listed.QUESTION_STARTS, "check": listed.CHECKS})
_ENDS = Lexicon({"end": listed.QUESTION_ENDS})
_CHANGES = Lexicon({"harmless": listed.HARMLESS | listed.QUESTION_STARTS, "change": listed.CHANGES})


def only_asks(clauses: list[Words]) -> bool:
    questions = [clause for clause in map(_without_padding, clauses) if clause]
    return bool(questions) and all(map(_asks_for_a_fact, questions))


def _without_padding(clause: Words) -> Words:
    at = 0
    while (end := _PADDING.match(clause, at)[1]) > at:
        at = end
    return clause[at:]


def _asks_for_a_fact(clause: Words) -> bool:
    opens = _STARTS.match(clause)[0] == "start"
    closes = any(start and end == len(clause) for _, start, end in _ENDS.find(clause))
    changes = any(kind == "change" for kind, *_ in _CHANGES.find(clause))
    return (opens or closes) and len(clause) > 1 and not changes and not any(map(is_number, clause))
