"""The rules by which today's call is worse than the recorded one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from orchestrator.analysis.check import Finding
from orchestrator.gates.regression.phrases import Phrase, breaches_of_wording, plain
from orchestrator.rerun.exchanges import Conversation, Exchange, ToolUse
from orchestrator.rerun.expectations import FAILURE, Expect, Reply
from orchestrator.rerun.results import Pair, Remark

NOT_RERUN = ("tool_failed", "tool_timed_out", "context_failed")
"""Findings that say nothing of today's bot, as no tool and no `context` hook runs."""
OF_MODELS = ("provider_cut_off", "transcript_without_audio")
"""Findings that say nothing of it either, if its model was not asked."""
_SAID_ALREADY = "reply_failed"
_SLOW = "slow_turn"

_Use = tuple[int, ToolUse]


@dataclass
class Side:
    """The recorded call or today's."""

    conversation: Conversation
    findings: Sequence[Finding]
    speaks: bool
    """Its bot had a voice."""
    hung_up: bool = False
    """Its bot ended it."""


def problems_of(pairs: Sequence[Pair], recorded: Side, today: Side, expect: Expect) -> list[Remark]:
    """In the order of their turns."""
    found = [problem for pair in pairs for problem in _of_reply(pair, expect)]
    found += _of_tools(pairs)
    found += _without_consent(pairs)
    found += _hung_up_early(pairs) if today.hung_up else ()
    if recorded.speaks and not today.speaks:
        found.append(Remark("lost_voice", 1, "the bot has no `tts`, so a caller hears nothing"))
    found += _new_findings(pairs, recorded, today, expect)
    return sorted(dict.fromkeys(found), key=lambda problem: problem.turn)


def _of_reply(pair: Pair, expect: Expect) -> Iterator[Remark]:
    was, now = pair.recorded, pair.today
    if now is None:
        return
    if now.failure and ({FAILURE, _SAID_ALREADY} & {*expect.fixed} or not (was and was.failure)):
        yield Remark(FAILURE, pair.turn, now.failure)
    elif now.wait_ms is not None:
        waited = f"the first word came after {now.wait_ms} ms"
        if was and _lateness_ms(pair) > expect.slower_ms:
            yield Remark("slower", pair.turn, f"{waited}, not {was.wait_ms}")
        if expect.max_wait_ms is not None and now.wait_ms > expect.max_wait_ms:
            yield Remark("expectation", pair.turn, f"{waited}, over {expect.max_wait_ms}")
    for rule in expect.replies:
        yield from (Remark("expectation", pair.turn, it) for it in _broken(rule, now))


def _lateness_ms(pair: Pair) -> int:
    was, now = (side.wait_ms if side else None for side in (pair.recorded, pair.today))
    return 0 if was is None or now is None else now - was


def _broken(rule: Reply, now: Exchange) -> Iterator[str]:
    prompt = plain(now.prompt)
    if rule.when_asked and not any(Phrase.of(it).is_in(prompt, [prompt]) for it in rule.when_asked):
        return
    owes_words = not now.cut and bool(rule.when_asked or now.said)
    required = tuple(map(Phrase.of, rule.must_mention_any)) if owes_words else ()
    forbidden = tuple(map(Phrase.of, rule.must_not_mention_any))
    for _, detail in breaches_of_wording(required, forbidden, plain(now.reply), [now.reply]):
        yield detail


def _of_tools(pairs: Sequence[Pair]) -> Iterator[Remark]:
    """Over the whole call, since a tool may as well be called a turn earlier or later."""
    was = [(it.turn, use) for it in pairs if it.recorded for use in it.recorded.tools]
    now = [(it.turn, use) for it in pairs if it.today for use in it.today.tools]
    # Where a reply had failed, the recording does not say what it should have done.
    mended = {it.turn for it in pairs if _is_mended(it)}
    lost, added = _without(was, now), _without(now, was)
    for turn, use in lost:
        others = [it for it in added if it[1].name == use.name]
        other = min(others, key=lambda it: abs(it[0] - turn), default=None)
        if other:
            added.remove(other)
        if problem := _lost(turn, use, other, [it for _, it in now]):
            yield problem
    for turn, use in added:
        if use.kind == "action" and use.ran and turn not in mended:
            yield Remark("new_action", turn, f"{use} ran, which it did not in the recording")


def _is_mended(pair: Pair) -> bool:
    was, now = pair.recorded, pair.today
    return bool(was and now and was.failure and not now.failure)


def _hung_up_early(pairs: Sequence[Pair]) -> Iterator[Remark]:
    """Each failure that is gone may have saved the caller an exchange."""
    missed = list(takewhile(lambda it: it.today is None, reversed(pairs)))[::-1]
    unheard = [(it.turn, was) for it in missed if (was := it.recorded) and was.role == "user"]
    if len(unheard) > sum(map(_is_mended, pairs)):
        turn, first = unheard[0]
        yield Remark("hung_up", turn, f'the call ended before the caller said "{first.prompt}"')


def _without_consent(pairs: Sequence[Pair]) -> Iterator[Remark]:
    was = [use for it in pairs if it.recorded for use in it.recorded.tools if use.kind != "refused"]
    asked = {it.name for it in was if it.asks_first} - {it.name for it in was if not it.asks_first}
    for pair in pairs:
        for use in pair.today.tools if pair.today else ():
            if use.ran and use.name in asked and not use.asks_first:
                yield Remark("lost_consent", pair.turn, f"{use} ran with no read-back and no yes")


def _without(uses: Sequence[_Use], others: Sequence[_Use]) -> list[_Use]:
    def key(use: ToolUse) -> tuple[str, str, bool, bool]:
        return use.name, use.arguments, use.ran, use.kind == "refused"

    left = Counter(key(use) for _, use in others)
    unmatched = []
    for turn, use in uses:
        if left[key(use)] > 0:
            left[key(use)] -= use.kind == "action"  # A look-up may be made any number of times.
        else:
            unmatched.append((turn, use))
    return unmatched


def _lost(turn: int, use: ToolUse, other: _Use | None, today: Sequence[ToolUse]) -> Remark | None:
    noun = "action" if use.kind == "action" else "tool_call"
    if other is None:
        is_made = use.kind == "lookup" and any(it.name == use.name and it.ran for it in today)
        lost = Remark(f"lost_{noun}", turn, f"{use} is no longer called")
        return lost if use.ran and not is_made else None
    at, new = other
    if use.kind == "refused":
        is_new = new.kind == "action" and new.ran
        return Remark("new_action", at, f"{new} ran, which was {use.state}") if is_new else None
    if new.kind == "refused":
        return Remark(f"lost_{noun}", at, f"{new} is refused: {new.state}")
    if new.arguments != use.arguments:
        return Remark(f"different_{noun}", at, f"{new} in place of {use}")
    kind = "lost_action" if use.ran else "new_action"
    return Remark(kind, at, f"{use} ends as {new.state}, not {use.state}")


def _new_findings(
    pairs: Sequence[Pair], recorded: Side, today: Side, expect: Expect
) -> Iterator[Remark]:
    """A finding is new if the call has more of its kind. Those in a new place are named first."""
    turn_of = {id(side): it.turn for it in pairs for side in (it.recorded, it.today)}

    def turn(side: Side, finding: Finding) -> int:
        return turn_of.get(id(side.conversation.exchange_at(finding.turn, finding.seqs[0])), 1)

    slowed = {it.turn for it in pairs if _lateness_ms(it) > expect.slower_ms // 2}
    ignored = (*NOT_RERUN, _SAID_ALREADY, *expect.ignore_findings)
    old = [it for it in recorded.findings if it.kind not in expect.fixed]
    places = {(it.kind, turn(recorded, it)) for it in old}
    more = Counter(it.kind for it in today.findings) - Counter(it.kind for it in old)
    for finding in sorted(today.findings, key=lambda it: (it.kind, turn(today, it)) in places):
        if finding.kind == _SLOW not in expect.fixed and turn(today, finding) not in slowed:
            continue  # It only stands out more, as when the other turns have become faster.
        if more[finding.kind] > 0 and finding.kind not in ignored:
            more[finding.kind] -= 1
            yield Remark(finding.kind, turn(today, finding), finding.message)
