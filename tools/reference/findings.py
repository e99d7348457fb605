"""The reference page of what `check` can find."""

from collections.abc import Iterator

from orchestrator.analysis.check.findings import POINTS, SCORED_REPEATS
from orchestrator.analysis.check.kinds import KINDS, Harm

INTRO = f"""\
These are the findings of [`orchestrator check`](../guides/checking.md). A kind is reported once for
each turn, with its first few events.

`check --all` ranks calls by a score. Each finding adds the points of its grade, and each kind
counts at most {SCORED_REPEATS} times. `--fail-on` takes a kind, or a grade and those above it."""

SECTIONS: dict[Harm, tuple[str, str]] = {
    "grave": ("Grave diagnoses", "The user probably did not get what they called for."),
    "noticeable": ("Noticeable diagnoses", "The call went on, but the user will have noticed."),
    "minor": ("Minor diagnoses", "The user may have noticed nothing."),
    "violation": (
        "Violations",
        "An invariant was broken, by this library or by the framework that was recorded, and\n"
        "`check` exits 1. The remedies are for whoever maintains that code.\n\n"
        "The user is *owed* an answer from the end of their turn, their yes, or the start of a\n"
        "tool in their answer, until the bot speaks about it or apologises. A flush, an\n"
        "interrupt, a silent result or a hang-up calls that off.",
    ),
}

LIMITS = """\
## What a log cannot show

- **A masked log** has no words. `yes_not_taken`, `asterisk_lost`, `run_on_chunk` and a reply that
  stops in mid-sentence are not found there, and the only question that it shows is a read-back. A
  repeat is found only when the same number of characters follows a wait with no answer, and any
  short text counts as small talk.
- **An import** stops wherever its recording does, so it has no `ended_unanswered` or
  `action_left_open`. It has no `reply_failed`, and silence and noise are not bounded in it. Without
  recorded times it has no `slow_turn`. Whether replies are text or audio is read from the session's
  opening frames, so a later text-only reply in a spoken session is `transcript_without_audio`.
- **Without a voice detector**, the log does not say when the user spoke. `started_over_user`,
  `talking_over_user`, `utterance_split`, `partial_lost`, `too_many_words` and `speech_talked_over`
  cannot be found.
- **Thresholds** come from the log's own policy. `settled_early` applies only if that names the
  threshold, and silence and noise are bounded only if it names `waiting_ms`. A missing `noise_ms`
  counts as 3000.
- **Words** are compared, not understood. A request that is repeated in other words is not found.
  A reply stops in mid-sentence if it ends at a comma, or at an English or Japanese word that needs
  another after it.
  Small talk is known in the built-in languages. A question is known by its question mark, and in a
  realtime model's speech only if it ends the turn.
- **Text given to `say()`** is logged only as chunks, so what it lost is not known. A chunk that
  ends at an abbreviation looks like one that ends at a full stop.
- **Output without ids** is logged under the turn that it was put down to. A wrong guess shows only
  in [`simulate`](../internals/simulator.md).
- **An event that this version cannot read** is skipped, which can look like a violation. `check`
  then names the first such event on stderr."""


def page() -> Iterator[str]:
    yield from ("# Findings", "", INTRO, "")
    for harm, (title, meaning) in SECTIONS.items():
        yield from (f"## {title}", "", f"{meaning} Points: {POINTS[harm]}.", "")
        yield from ("| Kind | What the log shows | Remedy |", "|---|---|---|")
        for name, kind in KINDS.items():
            if kind.harm == harm:
                yield f"| `{name}` | {kind.meaning} | {kind.remedy} |"
        yield ""
    yield LIMITS
