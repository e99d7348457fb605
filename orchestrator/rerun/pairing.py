"""Puts two conversations side by side, and finds where the recorded caller stops making sense."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest

from orchestrator.gates.regression.phrases import plain
from orchestrator.rerun.exchanges import Exchange
from orchestrator.rerun.results import Pair, Remark
from orchestrator.text.script import is_unspaced, units

_LAST_QUESTION = re.compile(r"([^.!?。！？]*)[?？؟][^?？؟]{0,60}$")
# Shorter words are mostly those that every question has.
_TELLING_LETTERS = 3
_ASKING = frozenset({"what", "which", "would", "you", "your", "the", "for", "can", "like", "and"})


def pairs_of(recorded: Sequence[Exchange], today: Sequence[Exchange]) -> list[Pair]:
    pairs: list[Pair] = []
    turn = 0
    for was, now in _aligned(recorded, today):
        turn = (was and was.turn) or turn
        pairs.append(Pair(turn or 1, was, now, not (was and now and _are_same(was, now))))
    return pairs


def _aligned(
    recorded: Sequence[Exchange], today: Sequence[Exchange]
) -> Iterator[tuple[Exchange | None, Exchange | None]]:
    """By what was put to the bot, which is nearly always the same."""
    was, now = ([(it.role, _words(it.prompt)) for it in side] for side in (recorded, today))
    alike = next((n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), None)
    if alike is None:
        yield from zip_longest(recorded, today)
        return
    yield from zip(recorded[:alike], today[:alike], strict=True)
    recorded, today = recorded[alike:], today[alike:]
    for _, a, b, c, d in SequenceMatcher(None, was[alike:], now[alike:]).get_opcodes():
        yield from zip_longest(recorded[a:b], today[c:d])


def _words(text: str) -> str:
    return " ".join(units(plain(text)))


def _are_same(was: Exchange, now: Exchange) -> bool:
    """How much of a cut reply had been generated is a matter of milliseconds."""
    old, new = was.reply.replace(" ", ""), now.reply.replace(" ", "")
    cut_alike = was.cut and now.cut and all(map(_begin_alike, was.said, now.said))
    return (
        (old == new or (cut_alike and len(was.said) == len(now.said)))
        and _words(was.prompt) == _words(now.prompt)
        and was.tools == now.tools
        and bool(was.failure) == bool(now.failure)
    )


def _begin_alike(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def misfit(pairs: Sequence[Pair]) -> Remark | None:
    """The first reply that the caller's next words are not an answer to."""
    for pair, following in pairwise(it for it in pairs if it.recorded):
        was, now, answer = pair.recorded, pair.today, following.recorded
        if not (pair.differs and was and now and answer and answer.role == "user"):
            continue
        why = "today's call had ended" if pairs[-1].today is following.today is None else ""
        if why := why or _unfitting(was, now):
            return Remark("misfit", pair.turn, f'{why}, and they go on with "{answer.prompt}"')
    return None


def _unfitting(was: Exchange, now: Exchange) -> str:
    if bool(was.failure) != bool(now.failure):
        return "today's reply failed" if now.failure else "the recorded reply had failed"
    old, new = (
        [(it.name, it.arguments) for it in side.tools if it.asks_first] for side in (was, now)
    )
    if old != new:
        return "today's bot proposes another action" if new else "today's bot proposes no action"
    if was.cut or now.cut or new:
        return ""
    asked, asks = _question(was.reply), _question(now.reply)
    if asked and not asks:
        return "today's bot asks no question"
    if asked and asks and not _telling(asked) & _telling(now.reply) and _telling(asked):
        return f'today\'s bot seems to ask something else, "{asks}?"'
    return ""


def _question(reply: str) -> str:
    found = _LAST_QUESTION.search(reply[-400:])
    return found[1].strip() if found else ""


def _telling(text: str) -> set[str]:
    words = units(plain(text))
    return {it for it in words if len(it) >= _TELLING_LETTERS or is_unspaced(it[0])} - _ASKING
