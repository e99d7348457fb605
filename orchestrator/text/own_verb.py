"""Finds the verb of an English read-back by its place, so that an answer can echo any verb."""

import re

from msgspec import Struct

from orchestrator.text.wording import Words

_NO_ACTION = "go|proceed|continue|confirm|do|does|is|are|be|have|not|no|never|that|this|the|a|an"
_VERB = rf"(?:(?:also|now|just|please|go ahead and) )?(?!(?:{_NO_ACTION})\b)([a-z]+)\b([^.?!]*+)"
# "Shall I refill it?", "Would you like me to refill it?", "I'll refill it."
_ASKED = re.compile(
    r"(?:(?:^|[.,!?] |\b(?:so|and) )"
    r"(?:(?:shall|should|can|may) (?:i|we)|(?:would you like|(?:do you )?want)(?: me| us)? to)"
    rf"|^(?:ill|i will|we will|(?:im|i am) going to)) {_VERB}"
)
# "Refill it?", "Shall I go ahead with refill?" Here a noun or an adjective may stand instead.
_NAMED = re.compile(
    r"(?:(?:^|\. )(?!(?:shall|should|can|may|would|i|we)\b)(?![a-z]+ (?:for|of|at|on|in|with)\b)"
    rf"|\bgo ahead with (?:the |your )?){_VERB}\?"
)
_PARTICLES = "off|up|out|down|back|through|away|over"
_PARTICLE = re.compile(
    rf"^(?: you| it| them)? ({_PARTICLES}|(?:on|in)(?= the | your ))\b| ({_PARTICLES}|on|in)$"
)
_DONE_TO_USER = re.compile(r" (?:you|(?:your|the|this) call)\b")
_MORE_TO_DO = re.compile(r"\b(?:and|but|then)\b")
# The verb may be that of the other choice: "Shall I go ahead, or shall I check first?"
_CHOICE = re.compile(r"(?<!yes )\bor\b")
# What follows is a value, such as a message, which may hold a question of its own.
_QUOTING = re.compile(r'[:"“]')
# "Hold it!" and "Scrap that" call an action off, whatever it is.
_CALLING_OFF = re.compile(
    "stop|hold|skip|pause|keep|save|end|quit|abort|undo|scrap|ignore|decline|reject|refuse"
)
# These have a meaning of their own even after an "Okay": "Repeat that", "Leave it", "Wait".
_IDIOMS = re.compile("repeat|wait|leave|forget|drop|scratch|strike|pass|check|correct|get|see")
_CALLERS = {"i", "ill", "we", "well"}


class OwnVerb(Struct, frozen=True):
    word: str
    orders: list[Words]
    needs_a_yes: bool
    """Its echo alone may be a refusal, or may ask for only a part of what was read back."""

    def ordered_in(self, words: Words) -> int:
        """How many of these words, from the first, order it done."""
        return max((len(it) for it in self.orders if words[: len(it)] == it), default=0)

    def agrees_alone(self, order: Words) -> bool:
        """A bare verb may be some other word, as in "That's close"."""
        return len(order) > 1 and not self.needs_a_yes

    def forbidden_in(self, words: Words) -> int:
        """How many of these words, from the first, order it not done."""
        skipped = 1 if words[:1] == ("dont",) else 2 if words[:2] == ("do", "not") else 0
        size = self.ordered_in(words[skipped:]) if skipped else 0
        return size and skipped + size


def is_callers_own_deed(before: Words) -> bool:
    """Whether a verb after these words is theirs to do, as in "I'll call them"."""
    return before[-1:] != ("to",) and not _CALLERS.isdisjoint(before)


def own_verb(folded: str) -> OwnVerb | None:
    """None unless the read-back has just one."""
    own_words = len(_QUOTING.split(folded, maxsplit=1)[0])

    def find(pattern: re.Pattern[str]) -> list[tuple[str, str]]:
        return [(it[1], it[2]) for it in pattern.finditer(folded) if it.start(1) < own_words]

    asked = find(_ASKED)
    found = asked or find(_NAMED)
    if len(found) != 1 or _CHOICE.search(folded) or _IDIOMS.fullmatch(found[0][0]):
        return None
    verb, rest = found[0]
    things = ["it", "them", "it for me", *(("", "that", "this") if asked else ())]
    if _DONE_TO_USER.match(rest):
        things += ["me", "us"]
    # To "call off" is not to "call".
    particle = it[1] or it[2] if (it := _PARTICLE.search(rest)) else ""
    orders = [(verb, *thing.split(), *particle.split()) for thing in things]
    return OwnVerb(verb, orders, bool(_CALLING_OFF.fullmatch(verb) or _MORE_TO_DO.search(rest)))
