"""Finds the verb of an English read-back by its place, so that an answer can echo any verb."""

import re

from msgspec import Struct

from orchestrator.text.wording import Words

_NO_ACTION = "go|proceed|continue|confirm|do|does|is|are|be|have|not|no|never|that|this|the|a|an"
_VERB = rf"(?:(?:also|now|just|please|go ahead and) )?(?!(?:{_NO_ACTION})\b)([a-z]+)\b([^.?!]*+)"
# "Shall I refill it?", "Would you like me to refill it?", "I'll refill it."
_ASKED = re.compile(
    r"(?:\b(?:shall|should|can|may) (?:i|we)|\b(?:like|want)(?: me| us)? to"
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
_MORE_TO_DO = re.compile(r"\b(?:and|or|then)\b")
# "Hold it!" and "Leave it" call an action off, whatever it is.
_CALLING_OFF = {"stop", "forget", "leave", "hold", "drop", "skip", "wait", "pause", "keep", "save"}


class OwnVerb(Struct, frozen=True):
    word: str
    orders: list[Words]
    needs_a_yes: bool
    """Its echo alone may be a refusal, or may ask for only a part of what was read back."""

    def ordered_in(self, words: Words) -> int:
        """How many of these words, from the first, order it done."""
        return max((len(it) for it in self.orders if words[: len(it)] == it), default=0)

    def forbidden_in(self, words: Words) -> int:
        """How many of these words, from the first, order it not done."""
        skipped = 1 if words[:1] == ("dont",) else 2 if words[:2] == ("do", "not") else 0
        size = self.ordered_in(words[skipped:]) if skipped else 0
        return size and skipped + size


def own_verb(folded: str) -> OwnVerb | None:
    """None unless the read-back has just one."""
    asked = _ASKED.findall(folded)
    found = asked or _NAMED.findall(folded)
    if len(found) != 1:
        return None
    verb, rest = found[0]
    things = ["it", "them", "it for me", *(("", "that", "this") if asked else ())]
    if _DONE_TO_USER.match(rest):
        things += ["me", "us"]
    # To "call off" is not to "call".
    particle = it[1] or it[2] if (it := _PARTICLE.search(rest)) else ""
    orders = [(verb, *thing.split(), *particle.split()) for thing in things]
    return OwnVerb(verb, orders, verb in _CALLING_OFF or bool(_MORE_TO_DO.search(rest)))
