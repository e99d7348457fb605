"""How likely it is, from their words alone, that the user has finished their turn.

The turn shows a few signs: how its words end, its last mark, and what the bot had asked. Each sign
multiplies the odds, which begin even. The words weigh most, since one ASR puts a full stop on
any fragment and another writes no marks at all.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Literal

from orchestrator.text import ending_words as listed
from orchestrator.text.dictation import is_letter, progress
from orchestrator.text.language import EndingWords, Language, expand, language_of
from orchestrator.text.script import CLOSERS, PAUSES, STOPS, fold

# How much more often each sign is seen at the end of a turn than at a pause within one.
ODDS = {
    # How the words end
    "never_last": 0.1,
    "filler": 0.12,
    "hold": 0.1,
    "preposition": 0.15,
    "auxiliary": 0.2,
    "seldom_last": 0.25,
    "half_sentence": 0.5,
    "either_way": 1.2,
    "opener": 0.5,
    "dictating": 0.15,
    "maybe_dictated": 0.7,
    "dictated": 4,
    "nod": 1.4,
    "yes": 3,
    "no": 2,
    "phrase": 2,
    "statement": 2,
    "question": 3,
    "closing": 5,
    # The last mark
    "comma": 0.1,
    "no_stop": 0.3,
    "full_stop": 1.4,
    "question_mark": 4,
    # The turn as a whole
    "open_question": 0.35,
    "long_turn": 0.5,
}
LONG_TURN_WORDS = 10
_READ_CHARS = 300
_LONGEST_PHRASE = 5
_LONGEST_ERRAND = 7
_LEAST_ENGLISH = 0.3
_LISTED_SIGNS = (
    *("preposition", "statement", "question", "closing"),
    *("never_last", "filler", "hold", "opener"),
)

_WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")
_KANA = re.compile("[ぁ-ゖ]")
_SENTENCE_END = re.compile(rf"(?<=[{STOPS}])(?<!\b[ap]\.m\.)(?:\s+|(?<=[。？！?]))")
_CLAUSE_END = re.compile(rf"[{STOPS}{PAUSES}]")
_OFFERS_A = re.compile(r"\ba,? (?:or )?(?:\w+ )?b\b")
_QUESTION_MARKS = ("?", "؟", "\u037e")
_MARKS = f"{STOPS}{PAUSES}-– "

Asked = Literal["open", "fact", "yes_or_no", "nothing"]


def chance_finished(turn: str, bot_said: str = "", language: str | Language = "en") -> float:
    """`turn` is all that the user has said in it so far, and `bot_said` the bot's last words."""
    odds = prod(ODDS[sign] for sign in signs(turn, bot_said, language))
    return round(min(max(odds / (1 + odds), 0.02), 0.95), 2)


def signs(turn: str, bot_said: str = "", language: str | Language = "en") -> Iterator[str]:
    """The keys of `ODDS` that apply. In a language that is not known, only the last mark does."""
    turn = turn[-_READ_CHARS:].rstrip().rstrip(CLOSERS)
    if mark := _last_mark(turn):
        yield mark
    text, bot_said = _folded(turn).rstrip(_MARKS), _folded(bot_said[-_READ_CHARS:])
    words, question = _WORD.findall(text), _last_question(bot_said)
    if not words:
        return
    language = language_of(language)
    understood = language.understood
    is_japanese = _KANA.search(text) or (_KANA.search(bot_said) and not re.search("[a-z]{2}", text))
    # Japanese is known by its script, and English by its words. Any other is taken on trust.
    if "ja" in understood and is_japanese:
        table, numbers_in = understood["ja"].endings, None
    else:
        table, numbers_in = None if understood.get("ja") is language else language.endings, language
    if table:
        endings = _listed_endings(table)
        asked, size = endings.asked(question), len(text) // 3 if table.by_letter else len(words)
        ending = endings.ending(words, asked) or progress(text, words, question, numbers_in)
        ending = ending or "phrase"
    elif "en" in understood and _is_english(words + _WORD.findall(bot_said)):
        asked, size = _asked_in_english(question), len(words)
        ending = _english_ending(text, words, question, asked)
    else:
        return
    yield ending
    if ending in ("phrase", "statement", "nod"):
        if asked == "open":
            yield "open_question"
        if size > LONG_TURN_WORDS:
            yield "long_turn"


def _folded(text: str) -> str:
    """With its apostrophes, which tell "we'll" from "well"."""
    return "'".join(map(fold, re.split("['’]", text)))


def _last_mark(turn: str) -> str | None:
    last = fold(turn[-1:])
    if turn.endswith(_QUESTION_MARKS) or last == "?":
        return "question_mark"
    if turn.endswith(("..", "…", "・・", "-", "–")) or (last and last in PAUSES):
        return "comma"
    if last and last in STOPS:
        return "full_stop"
    # Its absence says something only if this ASR writes marks, which many leave off a number.
    writes_marks = re.search(rf"[{STOPS}{PAUSES}](?:\s|[^\x00-\x7f])", turn)
    return "no_stop" if writes_marks and not last.isdecimal() else None


def _last_question(bot_said: str) -> str:
    """Its last sentence, or the question that only an aside such as "Take your time" follows."""
    sentences = [it for it in _SENTENCE_END.split(bot_said) if it.strip()][-2:] or [""]
    return next((it for it in reversed(sentences) if it.endswith("?")), sentences[-1])


# English


def _is_english(words: list[str]) -> bool:
    known = sum(it in listed.COMMON or it.isdecimal() or is_letter(it) for it in words)
    return known >= _LEAST_ENGLISH * len(words)


def _endings(words: list[str], longest: int = _LONGEST_PHRASE) -> set[str]:
    return {" ".join(words[-size:]) for size in range(1, longest + 1)}


def _asked_in_english(question: str) -> Asked:
    words = _WORD.findall(question)
    if any(_endings(words[:end]) & listed.OPEN_QUESTIONS for end in range(1, len(words) + 1)):
        return "open"
    if listed.QUESTION_WORDS.intersection(words):
        return "fact"
    return "yes_or_no" if question.endswith("?") or "confirm" in words else "nothing"


def _english_ending(text: str, words: list[str], question: str, asked: Asked) -> str:
    ends = _endings(words)
    core = [word for word in words if word not in listed.PADDING]
    if _asks_for_time(text, words):
        return "hold"
    if ends & listed.CLOSINGS and not ends & listed.NEVER_LAST and core != ["please"]:
        return "closing"
    if ends & listed.WHOLE or _ends_in_particle(words):
        return "statement"
    if _names_letter_a(core, question):
        return "phrase"
    if ends & listed.FILLERS and not ends & listed.YES:
        return "filler"
    if short := _short_answer(words if ends & listed.YES else core, asked):
        return short if words[-1] != "so" else "never_last"
    if dictated := progress(text, words, question):
        return "dictating" if ends & listed.NEVER_LAST and len(words[-1]) > 1 else dictated
    if ends & listed.NEVER_LAST:
        return "never_last"
    sentence = _WORD.findall(_SENTENCE_END.split(text)[-1])
    if open_end := _open_end(sentence, ends):
        return open_end
    if ends & listed.OPENERS or _only_greets(core):
        return "opener"
    return _kind_of_sentence(sentence)


def _asks_for_time(text: str, words: list[str]) -> bool:
    """Also with what it is for, unless the answer has followed: "Let me check, it's Monday"."""
    if words[-1] == "please":
        words, text = words[:-1], text.removesuffix("please").rstrip(_MARKS)
    if _endings(words) & listed.HOLDS:
        return True
    clause = _WORD.findall(_CLAUSE_END.split(text)[-1])
    for size in range(1, min(len(clause), _LONGEST_ERRAND) + 1):
        before, errand = words[:-size], words[-size:]
        while before and before[-1] in ("just", "quickly", "go", "and"):
            before.pop()
        starts = {" ".join(errand[:count]) for count in (1, 2, 3)}
        if starts & listed.ERRANDS and _endings(before, 8) & listed.BEFORE_ERRANDS:
            is_request = "you" in errand or not starts.isdisjoint(("check in", "check out"))
            return not (is_request or any(map(_is_of_an_answer, errand)))
    return False


def _is_of_an_answer(word: str) -> bool:
    is_listed = word in listed.YES or word in listed.NO or word in listed.DIGITS
    return is_listed or word.isdecimal() or word in ("it's", "that's")


def _ends_in_particle(words: list[str]) -> bool:
    """Its verb is just before it, or before a short object: "switch the heating back on"."""
    verbs = listed.PARTICLE_VERBS.get(words[-1], frozenset())
    before = [word for word in words[-6:-1] if word != "back"]
    for at, word in enumerate(before):
        between = before[at + 1 :]
        if word not in verbs or not listed.BEFORE_NOUNS.isdisjoint(before[:at][-1:]):
            continue
        if not between or (len(between) == 1 and between[0] in listed.OBJECTS):
            return True
        # After a noun, "in" usually begins a place: "check my balance in".
        if words[-1] == "on" and len(between) in (2, 3) and between[0] in listed.DETERMINERS:
            return True
    return False


def _names_letter_a(words: list[str], question: str) -> bool:
    """As in "Plan A", but not in "I want to plan a"."""
    earlier, before, last = ["", "", "", *words][-3:]
    if last != "a":
        return False
    if before in listed.LETTERED:
        is_verb = earlier.partition("'")[0] in ("to", "i", "we", "you", "they", "please")
        return not (is_verb or earlier in listed.AUXILIARIES - {"is", "was"})
    is_offered = not before or (before not in listed.COMMON and f"{before} a" in question)
    return is_offered and bool(_OFFERS_A.search(question))


def _short_answer(words: list[str], asked: Asked) -> str | None:
    said = [word for word in dict.fromkeys(words) if word not in ("oh", "um", "well", "so")]
    answer = " ".join(said if " ".join(said) in listed.YES else [it for it in said if it != "uh"])
    is_yes = answer in listed.YES or (bool(said) and listed.YES.issuperset(said))
    if not (is_yes or answer in listed.NO):
        return None
    return "nod" if asked != "yes_or_no" else "yes" if is_yes else "no"


def _open_end(sentence: list[str], ends: set[str]) -> str | None:
    """A last word that wants another, unless that was moved to the front or left unsaid."""
    before, last = ["", "", *sentence[:-1]], "".join(sentence[-1:])
    # "What is it for?" and "Tell me where it is".
    fronted = not listed.QUESTION_WORDS.isdisjoint(before[-8:-1]) and len(sentence) > 3
    if last in listed.PREPOSITIONS:
        return "either_way" if fronted else "preposition"
    if last in listed.AUXILIARIES or (last == "not" and before[-1] in listed.AUXILIARIES):
        if last == "am" and (before[-1].isdecimal() or before[-1] not in listed.COMMON):
            return None
        if last == "may" and before[-1] not in listed.SUBJECTS:
            return None
        # "Yes, it is".
        echoes = not (listed.YES | listed.NO).isdisjoint(before[-3:]) and (
            not (listed.SUBJECTS - {"that", "this"}).isdisjoint(before[-2:])
        )
        return None if echoes or (fronted and before[-1] in listed.SUBJECTS) else "auxiliary"
    if ends & listed.SELDOM_LAST:
        return "either_way" if fronted else "seldom_last"
    if last in listed.SUBJECTS and before[-1] in listed.YES | listed.NO | listed.PADDING | {""}:
        return "seldom_last"
    if last in listed.ADVERBS:
        return "seldom_last" if before[-1] in listed.SUBJECTS | listed.AUXILIARIES else "either_way"
    if before[-1] == "to" and before[-2] in ("like", "want", "wanted", "need", "trying"):
        return "half_sentence"
    return None


def _only_greets(words: list[str]) -> bool:
    """Also with a name: the caller's business is still to come."""
    greeting = next((n for n in (1, 2) if " ".join(words[:n]) in listed.GREETINGS), 0)
    rest = " ".join(words[greeting:])
    return bool(greeting) and bool(
        re.fullmatch(r"(?:this is|my name is|it's)?(?: ?\S+){0,2}", rest)
    )


def _kind_of_sentence(sentence: list[str]) -> str:
    words = [word for word in sentence if word not in listed.HESITATIONS]
    joints = [at + 1 for at, word in enumerate(words) if word in listed.CONJUNCTIONS]
    clause = words[joints[-1] :] if joints and joints[-1] < len(words) else words
    if (asks_at := _question_start(words)) is not None:
        # "Is the kitchen" has not said what it asks, and "Is it open" has.
        asks = words[asks_at:]
        begun = asks[-2:-1] and asks[-2] in listed.DETERMINERS and asks[0] in listed.AUXILIARIES
        return "half_sentence" if len(asks) < 3 or (begun and len(asks) == 3) else "question"
    subjects = sum(word.partition("'")[0] in listed.SUBJECTS for word in clause)
    if clause and clause[0] in listed.SUBORDINATORS and subjects < 2:
        return "half_sentence"
    if len(clause) < 3 and clause[:1] and clause[0] in ("i", "we", "i've", "my", "our"):
        return "half_sentence"
    has_verb = subjects or not listed.AUXILIARIES.isdisjoint(words)
    return "statement" if has_verb else "phrase"


def _question_start(words: list[str]) -> int | None:
    """Where a verb comes before its subject, or a question word before its verb."""
    for at in reversed(range(len(words) - 1)):
        before, word, after = words[at - 1] if at else "", words[at], words[at + 1]
        opens = not before or before in listed.YES | listed.NO | listed.CONJUNCTIONS
        if word in listed.QUESTION_WORDS and (
            after in listed.AUXILIARIES or word.endswith("'s") or (word == "how" and opens)
        ):
            if word != "which" or opens:
                return at
        elif word in listed.AUXILIARIES and before not in listed.SUBJECTS:
            personal = after in ("i", "we", "you", "they", "there")
            if personal or (opens and after in listed.SUBJECTS | listed.DETERMINERS):
                asked_with = [
                    n for n in range(max(0, at - 3), at) if words[n] in listed.QUESTION_WORDS
                ]
                return asked_with[0] if asked_with else at
    return None


# A language whose file lists its endings


class _ListedEndings:
    """The longest listed ending decides."""

    def __init__(self, table: EndingWords) -> None:
        self._space = "" if table.by_letter else " "
        self._signs = {
            ending: sign for sign in _LISTED_SIGNS for ending in self._phrases(getattr(table, sign))
        }
        self._longest = max(map(len, self._signs), default=0)
        self._yes, self._no = self._phrases(table.yes), self._phrases(table.no)
        self._open = self._phrases(table.open_questions)
        self._facts = self._phrases(table.question_words)
        self._asking = tuple(self._phrases(table.asking))

    def _joined(self, words: list[str]) -> str:
        """With a space at each end, if only whole words are to match."""
        return self._space.join(["", *words, ""])

    def _phrases(self, templates: tuple[str, ...]) -> set[str]:
        found = (_WORD.findall(_folded(it)) for it in expand(templates))
        return {self._joined(words) for words in found if words}

    def asked(self, question: str) -> Asked:
        said = self._joined(_WORD.findall(question)) if self._space else question.rstrip(_MARKS)
        if any(it in said for it in self._open):
            return "open"
        if any(it in said for it in self._facts):
            return "fact"
        return "yes_or_no" if question.endswith("?") or said.endswith(self._asking) else "nothing"

    def ending(self, words: list[str], asked: Asked) -> str | None:
        said = self._joined(words)
        if said in self._yes or said in self._no:
            return "nod" if asked != "yes_or_no" else "yes" if said in self._yes else "no"
        tails = (said[-size:] for size in range(self._longest, 0, -1))
        return next((self._signs[it] for it in tails if it in self._signs), None)


_listed_endings = lru_cache(64)(_ListedEndings)
