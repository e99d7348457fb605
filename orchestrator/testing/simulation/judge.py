"""Judges a simulated call by what its speaker played, its history held and its tools did."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import ceil, inf

from msgspec import Struct

from orchestrator.testing.simulation.model import NOTICE, WORD
from orchestrator.testing.simulation.network import MAX_LATENCY_S
from orchestrator.testing.simulation.truth import (
    FLOOR_HELD_S,
    WORD_MS,
    Prompt,
    Speech,
    ToolRun,
    Truth,
)

# Rounding to whole samples, over a few pauses.
SLACK_S = 0.001
# A reply that has arrived is played within this, unless something else is being heard.
PLAYS_WITHIN_S = 1.0


class Problem(Struct, frozen=True):
    kind: str
    message: str


def judge(truth: Truth) -> Iterator[Problem]:
    yield from _voices(truth)
    for speech in truth.speeches.values():
        yield from _stale(truth, speech)
        yield from _whole(truth, speech)
    for prompt in truth.prompts:
        yield from _answered(truth, prompt)
    for at, said in truth.histories:
        yield from _history(truth, at, said)
    yield from _tools(truth)


def _heard_s(truth: Truth, mark: int, after: float = 0, until: float = inf) -> float:
    sounds = (sound for sound in truth.speaker.sounds if sound.mark == mark)
    return sum(max(0, min(sound.end, until) - max(sound.start, after)) for sound in sounds)


def _is_whole(truth: Truth, speech: Speech, until: float = inf) -> bool:
    return _heard_s(truth, speech.mark, until=until) > speech.ms / 1000 - SLACK_S


def _voices(truth: Truth) -> Iterator[Problem]:
    runs = Counter(mark for mark, _ in groupby(sound.mark for sound in truth.speaker.sounds))
    for mark, count in runs.items():
        if mark != NOTICE and mark not in truth.speeches:
            yield Problem("garbled", "Samples of no reply were played.")
        elif mark != NOTICE and count > 1:
            yield Problem("mixed", f"Another voice was heard in the middle of reply {mark}.")


def _stopped_at(truth: Truth, speech: Speech) -> float:
    """When a flush, an interrupt or the user's words must have silenced it."""
    owed = speech.owed
    if owed == inf and speech.prompt is not None:  # The session learns of it from the transcript.
        owed = max(speech.prompt.known, speech.prompt.end)
    stops = [at for at in truth.stops if at > owed]
    held_until = -inf
    for utterance in (prompt for prompt in truth.prompts if prompt.spoken):
        # More words of a turn that already has the floor do not drop what waits behind it.
        waits = utterance.start < held_until and speech.began > utterance.known
        if utterance.interrupts and owed < utterance.start and not waits:
            stops += [utterance.known] * (utterance.known < truth.hung_up)
        held_until = 0 if truth.starts_replies else utterance.end + FLOOR_HELD_S
    return min(stops, default=inf)


def _stale(truth: Truth, speech: Speech) -> Iterator[Problem]:
    stopped = _stopped_at(truth, speech)
    if stopped < inf and (late := _heard_s(truth, speech.mark, after=stopped)) > SLACK_S:
        message = f"{late:.3f} s of reply {speech.mark} was heard after a stop at {stopped:.3f} s."
        yield Problem("stale_audio", message)


def _may_be_cut(truth: Truth, since: float, until: float, own: Prompt | None) -> bool:
    if truth.lost < until or any(since <= at <= until for at in (*truth.stops, *truth.outages)):
        return True
    if truth.hung_up < until and (own is None or own.spoken):
        return True
    others = (it for it in truth.prompts if it.may_interrupt and it.start != since)
    return any(it.start <= until and since < it.end for it in others)


def _due_by(truth: Truth, speech: Speech) -> float:
    """By when all of it should have been heard, given the user's sounds, notices and stalls."""
    busy = [(it.start, it.end + FLOOR_HELD_S) for it in truth.prompts if it.spoken]
    busy += [(sound.start, sound.end) for sound in truth.speaker.sounds] + truth.stalls
    due = speech.arrived or inf
    for start, end in sorted(busy):
        if start <= due + PLAYS_WITHIN_S:
            due = max(due, end)
    return due + PLAYS_WITHIN_S


def _whole(truth: Truth, speech: Speech) -> Iterator[Problem]:
    heard = _heard_s(truth, speech.mark)
    message = f"{heard:.3f} s was heard of the {speech.ms / 1000} s of reply {speech.mark}."
    if heard > speech.ms / 1000 + SLACK_S:
        yield Problem("repeated_audio", message)
    elif not (speech.broken or _is_whole(truth, speech)) and not _may_be_cut(
        truth, speech.since, _due_by(truth, speech), speech.prompt
    ):
        yield Problem("lost_audio", message)


def _answered(truth: Truth, prompt: Prompt) -> Iterator[Problem]:
    if prompt.asked > 1 and prompt.needs_answer:
        yield Problem("asked_twice", f"The model was asked twice: {prompt.text}")
    owed = prompt.needs_answer and not prompt.asked
    if owed and not _may_be_cut(truth, prompt.start, inf, prompt):
        yield Problem("never_asked", f"The model was never asked: {prompt.text}")


def _history(truth: Truth, at: float, said: str) -> Iterator[Problem]:
    for mark, words in Counter(int(mark) for mark, _ in WORD.findall(said)).items():
        heard = ceil(_heard_s(truth, mark, until=at) * 1000 / WORD_MS)
        if words > heard:
            message = (
                f"History had {words} words of reply {mark} at {at:.3f} s; {heard} were heard."
            )
            yield Problem("unheard_text", message)


def _tools(truth: Truth) -> Iterator[Problem]:
    for number, runs in Counter(run.number for run in truth.tool_runs).items():
        if runs > 1:
            yield Problem("tool_repeated", f"The tool call of reply {number} ran {runs} times.")
    for run in truth.tool_runs:
        if run.name == "book" and not _was_agreed(truth, run):
            yield Problem("action_unconfirmed", f"Table {run.number} was booked with no yes.")
        elif run.name == "look" and run.at > _stopped_at(truth, truth.tool_calls[run.number]):
            yield Problem("stale_tool", f"The tool call of reply {run.number} ran after a stop.")


def _was_agreed(truth: Truth, run: ToolRun) -> bool:
    if any(number == run.number and at <= run.at for number, at in truth.confirmations):
        return True
    agreeing = ("Yes.", "uh-huh")
    # A provider's voice detector reports the start of speech only after the network's delay.
    yeses = [
        it.start + MAX_LATENCY_S
        for it in truth.prompts
        if it.text in agreeing and it.start < run.at
    ]
    read_backs = [it for it in truth.speeches.values() if it.reads_back == run.number]
    return any(_is_whole(truth, speech, until=at) for speech in read_backs for at in yeses)
