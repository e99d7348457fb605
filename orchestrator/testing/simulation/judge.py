"""Judges a simulated call by what its speaker played, its history held and its tools did."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import ceil, floor, inf

from orchestrator.testing.simulation.limits import Problem
from orchestrator.testing.simulation.model import WORD
from orchestrator.testing.simulation.network import MAX_LATENCY_S
from orchestrator.testing.simulation.silence import Line
from orchestrator.testing.simulation.truth import (
    WORD_MS,
    YESES,
    Prompt,
    Speech,
    ToolRun,
    Truth,
)

# Rounding to whole samples, over a few pauses.
SLACK_S = 0.001
SLACK_WORDS = SLACK_S * 1000 / WORD_MS
# A reply that has arrived is played within this, unless something else is being heard.
PLAYS_WITHIN_S = 1.0


def judge(truth: Truth) -> Iterator[Problem]:
    yield from _voices(truth)
    for speech in truth.speeches.values():
        yield from _stale(truth, speech)
        yield from _whole(truth, speech)
    for prompt in truth.prompts:
        yield from _answered(truth, prompt)
    for at, said in truth.histories:
        yield from _history(truth, at, said)
    for began, ended, said in truth.last_histories:
        yield from _kept(truth, began, ended, said)
    for rule in (_tools, _forgotten, _controls, _notices, _idle_prompts, _admission, _bounds):
        yield from rule(truth)


def is_whole(truth: Truth, speech: Speech, until: float = inf) -> bool:
    return truth.speaker.heard_s(speech.mark, until=until) > speech.ms / 1000 - SLACK_S


def _voices(truth: Truth) -> Iterator[Problem]:
    """Only a fixed message, or what a tool says, may come in the middle of a reply."""
    marks = [sound.mark for sound in truth.speaker.sounds if sound.mark not in truth.messages]
    if any(mark not in truth.speeches for mark in marks):
        yield Problem("garbled", "Samples of no reply were played.")
        return
    replies = [mark for mark in marks if not truth.speeches[mark].aside]
    for heard in (replies, [mark for mark in marks if truth.speeches[mark].aside]):
        for mark, count in Counter(mark for mark, _ in groupby(heard)).items():
            if count > 1:
                yield Problem(
                    "mixed", f"Another voice was heard in the middle of reply {mark}.", mark
                )


def _owed_from(speech: Speech) -> float:
    if speech.owed == inf and speech.prompt is not None:  # It is known by the transcript.
        return max(speech.prompt.known, speech.prompt.end)
    return speech.owed


def _stopped_at(truth: Truth, speech: Speech) -> float:
    """When a flush, an interrupt or the user's words must have silenced it."""
    owed = _owed_from(speech)
    stops = [at for at in truth.stops if at > owed]
    held_until = -inf
    for utterance in (prompt for prompt in truth.prompts if prompt.spoken and not prompt.muted):
        # More words of a turn that already has the floor do not drop what waits behind it.
        waits = utterance.start < held_until and speech.began > utterance.known
        if utterance.interrupts and owed < utterance.start and not waits:
            stops += [utterance.known] * (utterance.known < truth.hung_up)
        held_until = 0 if truth.starts_replies else utterance.end + truth.floor_held_s
    return min(stops, default=inf)


def _stale(truth: Truth, speech: Speech) -> Iterator[Problem]:
    stopped = _stopped_at(truth, speech)
    # Words do not cut a read-back until they are judged, nor pause it at its very end.
    most_s = SLACK_S + bool(speech.reads_back) * truth.policy.finish_ms / 1000
    if stopped < inf and (late := truth.speaker.heard_s(speech.mark, after=stopped)) > most_s:
        message = f"{late:.3f} s of reply {speech.mark} was heard after a stop at {stopped:.3f} s."
        flushed = any(
            _owed_from(speech) < at < truth.speaker.last_heard(speech.mark)
            for at in truth.limits.flushes
        )
        yield Problem("stale_audio", message, 0 if flushed else speech.mark)


def _may_be_cut(truth: Truth, since: float, until: float, own: Prompt | None) -> bool:
    if truth.lost < until or any(since <= at <= until for at in (*truth.stops, *truth.outages)):
        return True
    if truth.hung_up < until and (own is None or own.spoken or own.start >= truth.hung_up):
        return True
    others = (it for it in truth.prompts if it.may_interrupt and it.start != since)
    return any(it.start <= until and since < it.end for it in others)


def _due_by(truth: Truth, speech: Speech) -> float:
    """By when all of it should have been heard, given the user's sounds, notices and stalls."""
    return Line(truth).silent_for(PLAYS_WITHIN_S, speech.arrived or inf)


def _whole(truth: Truth, speech: Speech) -> Iterator[Problem]:
    heard = truth.speaker.heard_s(speech.mark)
    message = f"{heard:.3f} s was heard of the {speech.ms / 1000} s of reply {speech.mark}."
    # A sentence whose voice broke off is said again, unless word timings show where.
    said_again = speech.tts_failed and not (
        truth.timed_words and WORD.search(speech.text) and not speech.reads_back
    )
    if heard > speech.ms / 1000 + SLACK_S and not said_again:
        yield Problem("repeated_audio", message)
    elif heard and speech.forms == {"text"}:
        yield Problem("spoken_text", f"Reply {speech.mark} was spoken, but was to be text.")
    elif _is_text(truth, speech) or may_fail(truth, speech) or is_whole(truth, speech):
        return
    elif not _may_be_cut(truth, speech.since, _due_by(truth, speech), speech.prompt):
        yield Problem("lost_audio", message, speech.mark)


def _is_text(truth: Truth, speech: Speech) -> bool:
    """Such a reply is judged by the history, in `_kept`."""
    return "text" in speech.forms and not truth.speaker.heard_s(speech.mark)


def may_fail(truth: Truth, speech: Speech) -> bool:
    if any(it.voiceless and it.mark <= speech.mark for it in speech.turn):
        return True  # The turn's later rounds are lost too.
    too_long = sum(len(it.text) + it.unsaid for it in speech.turn) > truth.policy.max_reply_chars
    return (
        speech.broken or too_long or sum(it.ms for it in speech.turn) > truth.policy.max_queued_ms
    )


def _answered(truth: Truth, prompt: Prompt) -> Iterator[Problem]:
    # Speech that had no transcript when its connection was left is heard again by the next.
    left = (*truth.limits.flushes, *truth.outages)
    switches = sum(prompt.start <= at <= prompt.known for at in left) * prompt.spoken
    if prompt.asked > 1 + switches and prompt.needs_answer:
        yield Problem("asked_twice", f"The model was asked twice: {prompt.text}")
    if prompt.muted and (prompt.asked or prompt.read):
        yield Problem("muted_speech", f"The model was given muted speech: {prompt.text}")
    if _may_be_cut(truth, prompt.start, inf, prompt):
        return
    # With no LLM to ask, a turn fails with a notice.
    failures = (at for at, notice in truth.notices if notice.failure and at >= prompt.start)
    blocked = any(_all_blocked(truth, at) for at in failures)
    if prompt.needs_answer and not (prompt.asked or prompt.refused or blocked):
        yield Problem("never_asked", f"The model was never asked: {prompt.text}")
    if prompt.tries < prompt.owed_tries and not prompt.spoken:
        yield Problem("never_asked", f"The request was not tried again: {prompt.text}")


def _all_blocked(truth: Truth, at: float) -> bool:
    return any(set(verdicts) == {"BLOCKED"} for verdicts in truth.verdicts.during(at, at))


def _words_in(said: str) -> Counter[int]:
    return Counter(int(mark) for mark, _ in WORD.findall(said))


def _words_heard(truth: Truth, speech: Speech, until: float) -> list[float]:
    """Of the speech itself, and of its rest if it was resumed."""
    parts = [speech, speech.rest] if speech.rest else [speech]
    return [truth.speaker.heard_s(it.mark, until=until) * 1000 / WORD_MS for it in parts]


def _history(truth: Truth, at: float, said: str) -> Iterator[Problem]:
    for mark, words in _words_in(said).items():
        speech = truth.speeches.get(mark) or Speech(mark, 0, at, at)
        if _is_text(truth, speech.rest or speech):
            continue
        # With word timings, a word that was heard in part is left out.
        exact = truth.timed_words and speech.synthesized
        parts = _words_heard(truth, speech, at)
        heard = sum(floor(it + SLACK_WORDS) if exact else ceil(it) for it in parts)
        if words > heard:
            message = (
                f"History had {words} words of reply {mark} at {at:.3f} s; {heard} were heard."
            )
            yield Problem("unheard_text", message, mark)


def _kept(truth: Truth, began: float, ended: float, said: str) -> Iterator[Problem]:
    """A session's history ends with all that a TTS was heard to say, and all that was text."""
    since = max([began, *(at for at in truth.deletions if at <= ended)])
    words = _words_in(said)
    rests = {it.rest.mark: mark for mark, it in truth.speeches.items() if it.rest}
    for mark, speech in truth.speeches.items():
        first = rests.get(mark, mark)
        if not (speech.synthesized and since < truth.speeches[first].made <= ended):
            continue
        if _is_text(truth, speech):
            due = _due_by(truth, speech) if "voice" in speech.forms else speech.written
            cut = may_fail(truth, speech) or _may_be_cut(truth, speech.since, due, speech.prompt)
            owed = 0 if cut else speech.words
        elif truth.timed_words:
            owed = sum(max(0, floor(it - SLACK_WORDS)) for it in _words_heard(truth, speech, ended))
        else:
            in_doubt = may_fail(truth, speech) or speech.tts_failed  # Words may have come twice.
            owed = speech.words * (is_whole(truth, speech) and not in_doubt)
        if words[first] < owed:
            yield Problem(
                "lost_text", f"History has {words[first]} of {owed} words of reply {mark}."
            )


def _forgotten(truth: Truth) -> Iterator[Problem]:
    for at, conversation in truth.conversations:
        deleted = max((it for it in truth.deletions if it < at), default=-inf)
        old = [f"reply {mark}" for mark in _words_in(conversation) if _made(truth, mark) < deleted]
        numbered = (it for it in truth.prompts if any(map(str.isdigit, it.text)))
        old += [it.text for it in numbered if it.end < deleted and it.text in conversation]
        if old:
            yield Problem("not_forgotten", f"At {at:.3f} s a deleted history still had: {old[0]}")
    for at, owed, kept in truth.handovers:
        if kept != owed:
            yield Problem(
                "lost_history", f"The call resumed at {at:.3f} s with {kept}, not {owed}."
            )


def _made(truth: Truth, mark: int) -> float:
    speech = truth.speeches.get(mark)
    return (speech.rest or speech).made if speech else inf


def _stalled_s(truth: Truth, since: float, until: float) -> float:
    """How much later a deadline may be met: a stall is waited out once more."""
    grace_s = truth.policy.late_loop_grace_ms / 1000
    spans = [(start, end) for start, end in truth.stalls if start <= until]
    return sum(
        2 * (end - start) + grace_s for start, end in spans if since <= 2 * end - start + grace_s
    )


def _controls(truth: Truth) -> Iterator[Problem]:
    for heard, named, mark in truth.reports:
        if named != heard:
            yield Problem("wrong_report", f"A report during turn {heard} named turn {named}.", mark)
    for stalled, asked in truth.mic_stalls:
        due = stalled + truth.policy.mic_stall_ms / 1000 + _stalled_s(truth, stalled, asked)
        since = max(it.start for it in truth.prompts if it.spoken and it.start <= stalled)
        ended = any(since <= at <= due for at in truth.releases)
        ended |= truth.hung_up <= since  # Speech on a closing call never takes the floor.
        if asked > due + SLACK_S and not (ended or any(truth.muted.during(since, due))):
            yield Problem("floor_held", f"No final was asked for after a stall at {stalled:.3f} s.")


def _notices(truth: Truth) -> Iterator[Problem]:
    for at, cause in truth.owed_notices:
        if not any(told == at and cause in (it.failure, it.route) for told, it in truth.notices):
            yield Problem("no_notice", f"The user was told nothing at {at:.3f} s: {cause}.")
    for at, notice in truth.notices:
        if notice.failure and notice.route != getattr(truth.policy, f"on_{notice.failure}"):
            yield Problem(
                "wrong_route", f"A {notice.failure} failure took the route {notice.route}."
            )
        # This route excuses silence, so it must not be able to excuse itself.
        if notice.route == "text" and not _had_fault(truth, at):
            yield Problem("wrong_route", f"The call went over to text at {at:.3f} s with no fault.")


def _had_fault(truth: Truth, at: float) -> bool:
    speeches = (it for it in truth.speeches.values() if it.made <= at)
    return (
        any(may_fail(truth, it) or it.tts_failed or not it.words for it in speeches)
        or any(fault <= at for fault in (*truth.outages, *truth.asr_failures))
        or _all_blocked(truth, at)
        or bool(truth.limits.passed)
    )


def _idle_prompts(truth: Truth) -> Iterator[Problem]:
    policy = truth.policy
    prompts = [at for at, notice in truth.notices if notice.notice == "idle"]
    spoken = [it for it in truth.prompts if it.spoken and not it.muted]
    resumed = [at for at, _, _ in truth.handovers]

    def in_a_row(until: float) -> int:
        ends = [min(it.end, until) for it in spoken if it.start < until]
        since = max([0, *ends, *(at for at in (*resumed, *truth.controls) if at < until)])
        return sum(since < at <= until for at in prompts)

    for at in prompts:
        busy = [it.end for it in truth.speaker.sounds if it.start < at]
        busy += [it.known for it in spoken if it.known < at and not it.lost]
        early = at < max(busy, default=0) + policy.idle_ms / 1000 - SLACK_S
        muted = all(truth.muted.during(at, at))
        if early or muted or not policy.idle_ms or in_a_row(at) > policy.idle_prompts:
            yield Problem("wrong_prompt", f"The user was wrongly prompted at {at:.3f} s.")
    for at in (at for at, notice in truth.notices if notice.notice == "goodbye"):
        since = max([0, *(it.start for it in spoken if it.is_meant and it.known < at)])
        if not policy.idle_hang_up or sum(since < it < at for it in prompts) < policy.idle_prompts:
            yield Problem("wrong_prompt", f"The bot wrongly hung up at {at:.3f} s.")
    on_the_line = truth.rested < inf and truth.hung_up == truth.lost == inf
    answered = [it.known for it in spoken if it.asked and it.known < inf]
    prompted = any(at > max([0, *answered, *resumed]) for at in prompts)
    if on_the_line and policy.idle_ms and policy.idle_prompts and not prompted:
        yield Problem("no_notice", "A silent user was never prompted.")


def _admission(truth: Truth) -> Iterator[Problem]:
    for asked in truth.asked:
        verdict, cue = asked.verdicts[asked.service], not asked.prompt.spoken
        if verdict == "BLOCKED":
            yield Problem("not_admitted", f"A blocked LLM was asked: {asked.prompt.text}")
        speech = next(it for it in truth.speeches.values() if it.prompt is asked.prompt)
        if verdict == "TEXT_ONLY" and truth.speaker.heard_s(speech.mark):
            told = any(at == asked.at and it.notice == "waiting" for at, it in truth.notices)
            if not truth.policy.waiting_mode or (cue and not told):
                yield Problem("not_admitted", f"Reply {speech.mark} of a slow LLM was spoken.")


def _bounds(truth: Truth) -> Iterator[Problem]:
    policy = truth.policy
    if truth.speaker.longest_queue_s > policy.max_queued_ms / 1000 + SLACK_S:
        yield Problem("past_bound", "The speaker was given more than max_queued_ms.")
    for prompt in truth.prompts:
        if prompt.refused and prompt.asked:
            yield Problem("past_bound", f"A cue past max_turns was sent: {prompt.text}")
        if not prompt.spoken and prompt.tries > (1 + policy.retries) * truth.llms:
            yield Problem("past_bound", f"It was tried {prompt.tries} times: {prompt.text}")
    for speech in truth.speeches.values():
        too_long = len(speech.text) > policy.max_reply_chars and speech.written < inf
        if too_long and not speech.reads_back and is_whole(truth, speech):
            yield Problem("past_bound", f"Reply {speech.mark} was longer than max_reply_chars.")
    for run in truth.tool_runs:
        speech = truth.tool_calls[run.number]
        # The request of a turn that the user has amended may end with a result too.
        amended = any(it.spoken and it.end >= speech.turn[0].made for it in truth.prompts)
        if run.name == "look" and speech.round * (not amended) >= policy.tool_rounds:
            yield Problem(
                "past_bound", f"The tool call of reply {run.number} was past tool_rounds."
            )


def _tools(truth: Truth) -> Iterator[Problem]:
    for index, run in enumerate(truth.tool_runs):
        earlier = [it for it in truth.tool_runs[:index] if it.number == run.number]
        # An action that failed had no effect, so it may be proposed and agreed to again.
        if any(it.name == "look" or not it.failed for it in earlier):
            yield Problem("tool_repeated", f"The tool call of reply {run.number} ran again.")
        if run.name == "book" and not _was_agreed(truth, run):
            yield Problem("action_unconfirmed", f"Table {run.number} was booked with no yes.")
        elif run.name == "look" and run.at > _stopped_at(truth, truth.tool_calls[run.number]):
            yield Problem(
                "stale_tool", f"The tool call of reply {run.number} ran after a stop.", run.number
            )


def _was_agreed(truth: Truth, run: ToolRun) -> bool:
    """Nothing counts from before a decline, an earlier run, or a change of session."""
    voids = [at for number, at in truth.declines if number == run.number]
    voids += [it.at for it in truth.tool_runs if it.number == run.number]
    voids += [at for at, _, _ in truth.handovers]
    since = max((at for at in voids if at < run.at), default=-inf)
    if any(number == run.number and since < at <= run.at for number, at in truth.confirmations):
        return True
    agreeing = (*YESES, "uh-huh")
    # A provider's voice detector reports the start of speech only after the network's delay.
    yeses = [
        it.start + MAX_LATENCY_S
        for it in truth.prompts
        if it.text in agreeing and it.start <= run.at and not (it.muted or it.lost)
    ]
    read_backs = [it for it in truth.speeches.values() if it.reads_back == run.number]
    return any(
        speech.written < at if _is_text(truth, speech) else is_whole(truth, speech, until=at)
        for speech in read_backs
        if speech.made > since
        for at in yeses
    )
