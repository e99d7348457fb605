"""When the line was busy, and so by when the bot had a chance to speak."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from orchestrator.core.endpointing import fused, wait_ms
from orchestrator.core.policy import DAY_MS
from orchestrator.testing.simulation.network import MAX_LATENCY_S
from orchestrator.testing.simulation.truth import Prompt, Truth

# A caller who is asked to say something again is given this long to begin.
LISTEN_S = 2


class Busy(NamedTuple):
    start: float
    end: float
    by: Prompt | None = None


def noise_allowance_s(truth: Truth) -> float:
    """The budget, then one more sound that began just within it, and the wait for its words."""
    policy = truth.policy
    if truth.starts_replies:  # It has no detector, and goes by the microphone's level.
        return (policy.sound_ms + policy.final_wait_ms) / 1000
    return (2 * policy.noise_ms + max(policy.no_words_ms, policy.final_wait_ms)) / 1000


def _held_s(truth: Truth, utterance: Prompt) -> float:
    """How long after its last report an utterance may still keep the bot waiting."""
    if utterance.stalled:
        return noise_allowance_s(truth)  # It may pass for unbroken sound.
    if utterance.finals and utterance.is_meant and utterance.known < inf:
        chances = utterance.finished, fused(utterance.finished, utterance.estimate)
        most_ms = max(wait_ms(truth.policy.endpoint_ms, it, DAY_MS) for it in chances)
        return most_ms / 1000 + MAX_LATENCY_S
    return truth.floor_held_s


def _spans(truth: Truth) -> Iterator[Busy]:
    for it in truth.prompts:
        if it.spoken and not it.muted:
            yield Busy(it.start, it.end + _held_s(truth, it), it)
    for sound in truth.speaker.sounds:
        message = truth.messages.get(sound.mark)
        listens = message is not None and message.notice == "unheard"
        yield Busy(sound.start, sound.end + listens * LISTEN_S)
    grace_s = truth.policy.late_loop_grace_ms / 1000
    yield from (Busy(start, 2 * end - start + grace_s) for start, end in truth.stalls)
    yield from (Busy(*span) for span in truth.failed_messages)


class Line:
    def __init__(self, truth: Truth, also: Iterable[Busy] = ()) -> None:
        self._spans = sorted([*_spans(truth), *also], key=lambda span: span.start)
        self._allowance_s = noise_allowance_s(truth)

    def silent_for(self, seconds: float, since: float) -> float:
        """When it has first been silent for so long. Noise past its allowance is silence."""
        quiet, left_s = since, self._allowance_s
        for start, end, by in self._spans:
            if start > quiet + seconds:
                break
            if by is None or by.meaning not in ("noise", "missed"):
                renews = by is not None and (by.is_meant or end > quiet)
                quiet, left_s = max(quiet, end), self._allowance_s if renews else left_s
            elif left_s > 0 and end > quiet:
                start = max(start, quiet)
                quiet, left_s = min(end, start + left_s), left_s - (end - start)
        return quiet + seconds
