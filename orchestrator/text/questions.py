"""Tells a question that only asks for a fact from one that asks for something to be different."""

from orchestrator.text.language import Language
from orchestrator.text.wording import Lexicon, Words, is_number


class Questions:
    def __init__(self, language: Language) -> None:
        listed, starts = language.listed, language.listed("question_starts")
        padding = listed("before_question") | listed("polite") | {"?"}
        self._padding = Lexicon({"padding": padding}, language)
        self._starts = Lexicon({"start": starts, "check": listed("checks")}, language)
        self._ends = Lexicon({"end": listed("question_ends")}, language)
        self._changes = Lexicon(
            {"harmless": listed("harmless") | starts, "change": listed("changes")}, language
        )

    def only_asks(self, clauses: list[Words]) -> bool:
        questions = [clause for clause in map(self._without_padding, clauses) if clause]
        return bool(questions) and all(map(self._asks_for_a_fact, questions))

    def _without_padding(self, clause: Words) -> Words:
        at = 0
        while (end := self._padding.match(clause, at)[1]) > at:
            at = end
        return clause[at:]

    def _asks_for_a_fact(self, clause: Words) -> bool:
        opens = self._starts.match(clause)[0] == "start"
        closes = any(start and end == len(clause) for _, start, end in self._ends.find(clause))
        changes = any(kind == "change" for kind, *_ in self._changes.find(clause))
        has_number = any(map(is_number, clause))
        return (opens or closes) and len(clause) > 1 and not changes and not has_number
