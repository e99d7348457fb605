"""Judges a call as its caller would: was I heard, and was I left waiting?"""

from collections.abc import Iterator
from math import inf

from msgspec import Struct

from orchestrator.testing.simulation.judge import PLAYS_WITHIN_S, SLACK_S, may_fail
from orchestrator.testing.simulation.limits import Problem
from orchestrator.testing.simulation.model import SLOWEST_TTS_S, WORD
from orchestrator.testing.simulation.network import MAX_LAG_S, MAX_LATENCY_S
from orchestrator.testing.simulation.silence import Busy, Line
from orchestrator.testing.simulation.truth import Prompt, ToolRun, Truth


class Debt(Struct):
    """It is paid by speech that was decided at `ripe` or later."""

    what: str
    since: float
    ripe: float


def judge_for_the_caller(truth: Truth) -> Iterator[Problem]:
    for utterance in truth.prompts:
        if utterance.spoken and not utterance.muted:
            yield from _heard(truth, utterance)
    for run in truth.tool_runs:
        yield from _result(truth, run)
    for rule in (_dead_air, _held_back, _prompted_in_noise, _in_order):
        yield from rule(truth)


# Invariant 14


def _heard(truth: Truth, utterance: Prompt) -> Iterator[Problem]:
    said = f'"{utterance.text}" at {utterance.start:.3f} s'
    may_be_words = utterance.meaning == "murmur" or utterance.may_interrupt
    if utterance.is_meant:
        if utterance.given == inf and not _may_be_lost(truth, utterance):
            yield Problem("lost_words", f"The model was never given {said}.")
        numbered = [word for word in utterance.text.split() if word.strip(".?")[-1].isdigit()]
        counts = (words.count(it) for it in numbered[-1:] for _, words in truth.requests)
        if max(counts, default=0) > max(1, utterance.finals) and not truth.hears:
            yield Problem("repeated_words", f"The model was given {said} twice over.")
    elif utterance.meaning == "missed":
        yield from _asked_again(truth, utterance)
    elif utterance.given < inf and not (truth.hears or may_be_words):
        yield Problem("false_words", f"The model was given the {utterance.meaning} {said}.")


def _may_be_lost(truth: Truth, utterance: Prompt) -> bool:
    floor_free = utterance.end + truth.floor_held_s
    start, settled = utterance.start, Line(truth).silent_for(SLACK_S, floor_free)
    if utterance.lost or truth.hung_up <= settled or _is_dead(truth, utterance.end):
        return True
    if any(start <= at for at in truth.deletions):
        return True
    if any(start <= at <= settled for at in (*truth.releases, *truth.outages, *truth.ends)):
        return True
    # Words whose reply was stopped or failed wait in the history for the next request.
    kept = any(utterance.is_in(text.split()) for at, text in truth.conversations if at > start)
    return kept and _forgiven_at(truth, start) < inf


def _is_dead(truth: Truth, at: float) -> bool:
    """The caller has been told that the provider is lost, or the call is being ended."""
    return any(lost <= at <= ended for lost, ended in truth.dead_lines)


def _asked_again(truth: Truth, utterance: Prompt) -> Iterator[Problem]:
    """Speech that stopped the bot and had no words is not simply talked over."""
    start, until = utterance.start, utterance.end + truth.floor_held_s
    if utterance.typed or not truth.policy.barge_in or _forgiven_at(truth, start) <= until:
        return
    said_again = any(it.spoken and start < it.start <= until for it in truth.prompts)
    resumed = truth.hears and truth.policy.no_words_ms < 1000 * (MAX_LAG_S + 0.3)  # Before it knew.
    if said_again or resumed or (utterance.over and may_fail(truth, utterance.over)):
        return
    if not any(start <= at <= until and it.notice == "unheard" for at, it in truth.notices):
        yield Problem("talked_over", f"Nothing was made of the speech at {start:.3f} s.")


# Invariant 15


def _debts(truth: Truth) -> Iterator[Debt]:
    for it in truth.prompts:
        if it.spoken and it.is_meant and not (it.muted or it.lost):
            yield Debt(f'"{it.text}"', it.start, it.start)
    for run in truth.tool_runs:
        # Nobody has asked for what a cue's reply looks up.
        prompts = [it.prompt for it in truth.tool_calls[run.number].turn if it.prompt]
        asked = [it.known for it in prompts if it.spoken and it.start <= run.at]
        if run.name == "look" and (not asked or _was_called_off(truth, run, max(asked))):
            continue
        # A tool that was cancelled has no result to wait for.
        over = min(run.ended, run.at + truth.policy.tool_ms / 1000 - SLACK_S)
        yield Debt(f"the tool of reply {run.number}", run.at, over if run.result else run.at)


def _was_called_off(truth: Truth, run: ToolRun, asked: float) -> bool:
    """A stop, or the notice that its reply was too late, ended the wait before the tool began."""
    late = truth.starts_replies and truth.tool_calls[run.number].broken
    timeouts = (at for at, it in truth.notices if late and it.failure == "timeout")
    return any(asked < at < run.at for at in (*truth.stops, *timeouts))


def _forgiven_at(truth: Truth, since: float) -> float:
    """When the application stopped the bot, the call ended, or the caller was told of a failure."""
    if _is_dead(truth, since):
        return since
    failures = (at for at, it in truth.notices if it.failure or it.reason == "unanswered")
    ends = (*truth.stops, *failures, *truth.ends, truth.hung_up)
    return min((at for at in ends if at >= since), default=inf)


def _paid_at(truth: Truth, ripe: float) -> float:
    speeches = [it for it in truth.speeches.values() if it.decided >= ripe and not it.aside]
    speeches = [it for it in speeches if it.reads_back or not it.fixed]
    shown = [min(it.written, it.decided) for it in speeches if "text" in it.forms and it.words]
    return min([inf, *shown, *(truth.speaker.first_heard(it.mark) for it in speeches)])


def _dead_air(truth: Truth) -> Iterator[Problem]:
    # With no voice for it, a waiting message is an event, which the application may show or play.
    shown = [Busy(at, at) for at, _ in truth.notices if not truth.has_tts]
    line = Line(truth, [*shown, *_overtaken(truth)])
    longest_s = truth.policy.waiting_ms / 1000 + SLOWEST_TTS_S * truth.has_tts + SLACK_S
    for debt in _debts(truth):
        over = min(_paid_at(truth, debt.ripe), _forgiven_at(truth, debt.since))
        due = line.silent_for(longest_s, debt.since)
        made = (
            it.mark for it in truth.speeches.values() if it.decided >= debt.ripe and not it.fixed
        )
        reply = next(made, 0)
        if due < over and not _is_in_text(truth, debt.since, due):
            yield Problem(
                "dead_air", f"At {due:.3f} s the caller still waited for {debt.what}.", reply
            )
        elif any(at == over and it.failure for at, it in truth.notices):
            continue
        elif over == truth.ends[-1] and truth.rested < over and truth.hung_up == inf:
            yield Problem(
                "dead_air", f"The call came to rest with no word about {debt.what}.", reply
            )


def _is_in_text(truth: Truth, since: float, until: float) -> bool:
    """The caller has been told to read the reply, and what is on a screen is not said again."""
    spoke = max((it.start for it in truth.prompts if it.spoken and it.start <= since), default=0)
    told = any(spoke <= at <= until and it.notice == "text" for at, it in truth.notices)
    return told or any(truth.in_text.during(until, until))


def _overtaken(truth: Truth) -> Iterator[Busy]:
    """A waiting message that a result overtakes is dropped. The next is due half a second on."""
    early_s = max(0, truth.policy.waiting_ms / 1000 - 0.5)
    for mark, message in truth.messages.items() if truth.tool_calls else ():
        if message.notice == "waiting" and truth.speaker.first_heard(mark) == inf:
            yield Busy(dropped := message.at + SLOWEST_TTS_S - early_s, dropped)


def _result(truth: Truth, run: ToolRun) -> Iterator[Problem]:
    # Gemini withdraws a call when the caller speaks, and a result may cross that on the way.
    starts = (it.start for it in truth.prompts if it.spoken and truth.starts_replies)
    owed = run.result and not any(run.at - 2 * MAX_LATENCY_S <= at <= run.ended for at in starts)
    if owed and run.given == inf and _forgiven_at(truth, run.at) == truth.ends[-1]:
        yield Problem("lost_result", f"The model never had the result of reply {run.number}.")
    for mark, message in truth.messages.items():
        began = truth.speaker.first_heard(mark)
        if message.notice == "waiting" and run.result and run.at < message.at < run.ended < began:
            others = any(it.at < began < it.ended for it in truth.tool_runs)
            if began < inf and not (others or message.resumes):
                yield Problem("late_waiting", f"A waiting message at {began:.3f} s had no cause.")


# Invariant 16, and what tools say


def _held_back(truth: Truth) -> Iterator[Problem]:
    """Speech that is ready is heard as soon as the line is free."""
    line = Line(truth)
    for speech in truth.speeches.values():
        ready = speech.made + SLOWEST_TTS_S if speech.aside else speech.began
        began = truth.speaker.first_heard(speech.mark)
        if line.silent_for(PLAYS_WITHIN_S, ready) < began < inf and not _behind_a_fault(truth):
            message = f"Reply {speech.mark} was ready at {ready:.3f} s, and heard at {began:.3f} s."
            yield Problem("held_back", message)


def _prompted_in_noise(truth: Truth) -> Iterator[Problem]:
    policy = truth.policy
    noises = [it for it in truth.prompts if it.spoken and it.start >= truth.rested]
    if not noises or _is_dead(truth, truth.ends[-1]):
        return
    # OpenAI's model answers noise. To Gemini's client, one unbroken sound may be a long answer.
    replies = (it for it in truth.speeches.values() if not it.fixed)
    answered = any(max(it.made, it.arrived) > truth.rested for it in replies)
    answered |= any(at > truth.rested and it.failure for at, it in truth.notices)
    reconnected = any(at > truth.rested for at in truth.outages)
    if answered or reconnected or (truth.starts_replies and len(noises) == 1):
        return
    said = (it for it in truth.prompts if it.spoken and it.is_meant and not (it.muted or it.lost))
    spoke = max([0, *(it.start for it in said if it.start < truth.rested)])
    prompts = [at for at, it in truth.notices if it.notice == "idle"]
    if not policy.idle_prompts or any(spoke < at <= truth.rested for at in prompts):
        return
    due = Line(truth).silent_for(policy.idle_ms / 1000 + SLACK_S, truth.rested)
    if due < noises[-1].end and not any(truth.rested < at <= due for at in prompts):
        yield Problem("held_back", f"Noise had kept the idle prompt away until {due:.3f} s.")


def _behind_a_fault(truth: Truth) -> bool:
    return any(it.tts_failed for it in truth.speeches.values())


def _in_order(truth: Truth) -> Iterator[Problem]:
    for _, _, said in truth.last_histories:
        marks = dict.fromkeys(int(mark) for mark, _ in WORD.findall(said))
        once = (mark for mark in marks if not truth.speeches[mark].rest)
        times = [it for it in map(truth.speaker.first_heard, once) if it < inf]
        if times != sorted(times):
            yield Problem("wrong_order", f"The history is not in the order heard: {said}")
