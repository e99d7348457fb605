"""The results of `rerun`: a summary, JUnit, and a page with the two calls side by side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from importlib.resources import files

import regex
from msgspec import structs

from orchestrator.gates.regression.junit import Case, junit_xml
from orchestrator.gates.regression.markup import as_text
from orchestrator.rerun.exchanges import Exchange
from orchestrator.rerun.results import Pair, Rerun

MAX_PAGE_CALLS = 200
"""Calls of each verdict that the page of `rerun` shows whole. The rest have only their reasons."""

_WORDS = regex.compile(
    r"\s+|[\p{Han}\p{Hiragana}\p{Katakana}]|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+"
)
_ROLES = {"user": "Caller", "cue": "Cue", "say": ""}

Failed = Sequence[Mapping[str, str]]


class Report:
    """`calls` keeps only the pairs that differ, so that it stays small."""

    def __init__(self, bot: str) -> None:
        self.calls: list[Rerun] = []
        self._bot = bot
        self._counts = Counter[str]()
        self._whole: dict[str, list[Pair]] = {}

    def add(self, call: Rerun) -> None:
        self._counts[call.verdict] += 1
        if self._counts[call.verdict] <= MAX_PAGE_CALLS:
            self._whole[call.session] = call.pairs
        self.calls.append(structs.replace(call, pairs=[it for it in call.pairs if it.differs]))

    def summary(self, failed: Failed = ()) -> str:
        total = len(self.calls) + len(failed)
        counts = [f"{self._counts[it]:,} {it}" for it in ("same", "changed", "worse")]
        counts += [f"{len(failed):,} not rerun"] * bool(failed)
        return f"{total:,} call{'s' * (total != 1)}: {', '.join(counts)}"

    def junit(self, failed: Failed) -> str:
        cases = [_case(call) for call in self.calls]
        cases += [Case(it["session"], error=it["error"]) for it in failed]
        return junit_xml("rerun", {self._bot: cases})

    def page(self, failed: Failed) -> str:
        shown = [it for kind in ("worse", "changed") for it in self.calls if it.verdict == kind]
        body = [f"<p>{as_text(self._bot)} · {self.summary(failed)}</p>"]
        body += [
            f"<p class=worse>{as_text(it['session'][:8])}: {as_text(it['error'])}</p>"
            for it in failed
        ]
        for number, call in enumerate(shown):
            body += _call(call, self._whole.get(call.session, ()), is_open=not number)
        template = files(__package__).joinpath("rerun.html").read_text("utf-8")
        return template.replace("<!-- calls -->", "\n".join(body))


def _case(call: Rerun) -> Case:
    lines, is_worse = call.describe(), call.verdict == "worse"
    remarks = lines if call.verdict == "changed" else []
    return Case(call.session, [it.kind for it in call.problems], lines * is_worse, remarks)


def _call(call: Rerun, pairs: Sequence[Pair], is_open: bool) -> Iterator[str]:
    head, *reasons = call.describe()
    first = f" <span>{as_text(call.problems[0].message)}</span>" if call.problems else ""
    yield f"<details id='{as_text(call.session)}'{' open' * is_open}>"
    yield f"<summary><b class={call.verdict}>{as_text(head)}</b>{first}</summary>"
    if not pairs:
        yield f"<pre>{as_text(chr(10).join(reasons))}</pre></details>"
        return
    yield from (f"<p>{as_text(note)}</p>" for note in call.notes)
    yield "<table><thead><tr><th>Turn<th>Recorded<th>Today<tbody>"
    remarks = [*call.problems, *call.unanswered]
    for pair, following in zip(pairs, [*pairs[1:], None], strict=True):
        sides = _side(pair.recorded, pair.today, "del"), _side(pair.today, pair.recorded, "ins")
        yield f"<tr class={'differs' if pair.differs else 'alike'}><th scope=row>{pair.turn}"
        yield f"<td>{sides[0]}<td>{sides[1]}"
        if following and following.turn == pair.turn:
            continue
        for it in (it for it in remarks if it.turn == pair.turn):
            yield f"<tr><td><td colspan=2 class=worse>{it.kind}: {as_text(it.message)}"
        if call.misfit and call.misfit.turn == pair.turn:
            why = as_text(call.misfit.message)
            yield f"<tr><td><td colspan=2 class=misfit>From here the caller no longer fits: {why}"
    yield "</table></details>"


def _side(own: Exchange | None, other: Exchange | None, tag: str) -> str:
    if own is None:
        return "<i>no such turn</i>"
    lines = []
    if own.prompt:
        prompt = _marked(own.prompt, other.prompt if other else "", tag)
        lines.append(f"<small>{_ROLES[own.role]}</small> <bdi>{prompt}</bdi>")
    for use in own.tools:
        text = f"<code>{as_text(str(use))}</code> {use.state}"
        lines.append(text if other and use in other.tools else f"<{tag}>{text}</{tag}>")
    if own.said:
        reply = _marked(own.reply, other.reply if other else "", tag)
        after = f"after {own.wait_ms} ms{', cut' * own.cut}"
        lines.append(f"<small>Bot</small> <bdi>{reply}</bdi> <small>{after}</small>")
    if own.failure:
        lines.append(f"<b class=worse>{as_text(own.failure)}</b>")
    return "<br>".join(lines)


def _marked(text: str, other: str, tag: str) -> str:
    """With the words that `other` lacks inside `tag`."""
    if text == other:
        return as_text(text)
    words = _WORDS.findall(text)
    parts = []
    for kind, a, b, _, _ in SequenceMatcher(None, words, _WORDS.findall(other)).get_opcodes():
        part = as_text("".join(words[a:b]))
        parts.append(part if kind == "equal" or not part else f"<{tag}>{part}</{tag}>")
    return "".join(parts)
