"""A provider's output and signals: whose they are, and whether they go onward.

The handlers of frequent inputs return True when nothing changed but counts and times, so that no
deadline can have moved closer and `step` has nothing more to do.
"""

from orchestrator.core import playback, recovery, replies, speech, turns, wire
from orchestrator.core.state import State, Turn
from turn_events import inputs
from turn_events.decisions import (
    DropAudio,
    Ignore,
    Note,
    PassText,
    PlayAudio,
    QueueAudio,
    QueueSpeech,
    Reason,
)


def _named(state: State, request: int) -> bool:
    """Whether output goes by its request. A TTS's does, even beside a provider without ids."""
    if state.traits.has_ids:
        return True
    turn = state.requests.get(request)
    return turn is not None and turn.fixed


def attribute(state: State, request: int) -> tuple[Turn | None, Reason | None]:
    """The turn that output belongs to, and why it is refused if it is."""
    if state.traits.has_ids or (request and _named(state, request)):
        turn = state.requests.get(request)
        if turn is None:
            return None, "wrong_request_id"
        if request != turn.reply.request and request != turn.synthesis.request:
            return turn, turn.cut or "old_request"
        return turn, None
    turn = state.wire[0] if len(state.wire) == 1 else wire.owner(state)
    turn.round.last_output = state.now
    if turn.cut is None and turn.outcome is None:
        return turn, "silent_result" if turn.round.hushed else None
    return turn, turn.cut or "straggler"


def accept(state: State, request: int) -> Turn | None:
    """The turn that takes this output. Output that none takes is logged as ignored."""
    turn, refusal = attribute(state, request)
    if turn is None or refusal is not None:
        state.decisions.append(Ignore(turn=turn.id if turn else 0, reason=refusal or "no_turn"))
        return None
    turn.round.last_output = state.now
    return turn


def on_audio(state: State, chunk: inputs.AudioChunk) -> bool:
    size = chunk.bytes
    request = chunk.request
    turn, refusal = attribute(state, request)
    if turn is None:
        state.decisions.append(DropAudio(size, reason=refusal or "no_turn"))
        return True
    now = state.now
    so_far = turn.round
    last_audio = so_far.last_audio
    if last_audio is None:
        if turn.guarded and (old := wire.old_owner_of_audio(state, turn)):
            state.decisions.append(DropAudio(size, True, turn=old.id, reason="within_guard"))
            return False
        turn.guarded = False
        so_far.first_audio = now
        so_far.has_speech = so_far.has_speech or not turn.uses_tts
    elif now - last_audio > so_far.longest_gap:
        so_far.longest_gap = now - last_audio
    if request:
        turn.synthesis.progress_at = now
        if not turn.uses_tts:
            so_far.last_output = now
    so_far.last_audio = now
    so_far.audio_bytes += size
    queued = turn.received - turn.played
    if refusal is not None or chunk.rate != state.sample_rate or queued + size > state.max_queued:
        fault: Reason = "overflow" if chunk.rate == state.sample_rate else "wrong_format"
        reason = refusal or _refuse(state, turn, fault)
        guess = not request and turn.settled is not None
        state.decisions.append(DropAudio(size, guess, turn=turn.id, reason=reason))
        streaming = refusal is not None and last_audio is not None
        return streaming and not guess and len(state.decisions) == 1
    turn.received += size
    speaker = state.playback
    if speaker.turn is not turn or not speaker.flowing:
        guess = turn.origin == "straggler"
        reason = "request_matches" if request else "owns_wire"
        state.decisions.append(QueueAudio(size, guess, turn=turn.id, reason=reason))
        return False
    state.decisions.append(PlayAudio(size, turn=turn.id, reason="playing"))
    if queued < 2:
        playback.restart_clock(state)
        return False
    return last_audio is not None


def _refuse(state: State, turn: Turn, reason: Reason) -> Reason:
    recovery.give_up(state, turn, "malformed", reason)
    turns.cut(state, turn, reason, "failed")
    return reason


def on_text(state: State, chunk: inputs.TextChunk) -> bool:
    if state.wire and (old := wire.note_text(state)):
        state.decisions.append(Ignore(turn=old.id, reason="within_guard"))
        return False
    request = chunk.request
    turn = accept(state, request)
    if turn is None:
        return False
    chars = turn.text_chars + len(chunk.text)
    if chars > state.policy.max_reply_chars:
        state.decisions.append(Ignore(turn=turn.id, reason=_refuse(state, turn, "overflow")))
        return False
    turn.text_chars = chars
    reason: Reason = "request_matches" if request else "owns_wire"
    state.decisions.append(PassText(turn=turn.id, reason=reason))
    if turn.uses_tts:
        return True
    if turn.voiced:
        turn.chunks[0].chars += len(chunk.text)
        turn.chunks[0].utf8_bytes += len(chunk.text.encode())
    routine = turn.round.has_speech and len(state.decisions) == 1
    turn.round.has_speech = True
    return routine


def on_speech_chunk(state: State, chunk: inputs.SpeechChunk) -> None:
    if (turn := accept(state, chunk.request)) is None:
        return
    if turn.uses_tts:
        speech.add(turn, chunk.text)
        turn.round.has_speech = True
    state.decisions.append(QueueSpeech(turn=turn.id, reason="request_matches"))


def on_word_timing(state: State, timing: inputs.WordTiming) -> bool:
    turn = state.requests.get(timing.request)
    if turn is None or turn.synthesis.request != timing.request:
        state.decisions.append(Ignore(turn=turn.id if turn else 0, reason="old_request"))
    else:
        turn.chunks[turn.synthesized].timings.append((timing.chars, state.audio_bytes(timing.ms)))
    return True


def on_thinking(state: State, thinking: inputs.Thinking) -> None:
    if turn := accept(state, thinking.request):
        state.decisions.append(Note(turn=turn.id, reason="thinking"))


def on_miscorrelated(state: State, stray: inputs.Miscorrelated) -> None:
    turn = state.requests.get(stray.request)
    state.decisions.append(Ignore(turn=turn.id if turn else 0, reason="wrong_request_id"))


def _signalled(state: State, request: int, reason: Reason) -> Turn | None:
    """The turn that a signal is about. Unlike output, a signal never opens one."""
    if _named(state, request):
        turn = state.requests.get(request)
    else:
        turn = state.wire[0] if state.wire else None
    note = Note(turn=turn.id, reason=reason) if turn else Ignore(reason="no_turn")
    state.decisions.append(note)
    return turn


def on_usage(state: State, usage: inputs.Usage) -> None:
    turn = _signalled(state, usage.request, "usage")
    if turn and turn.round.complete_at is None:  # Later usage goes with another turnComplete.
        turn.round.no_tokens = not usage.output_tokens


def on_generation_complete(state: State, signal: inputs.GenerationComplete) -> None:
    if len(state.wire) > 1 and state.wire[0].round.generated_at is not None:
        wire.release(state, "next_turn")  # The owner has had its own, so this is the next turn's.
    turn = _signalled(state, signal.request, "generation_complete")
    if turn and turn.round.last_audio is not None and turn.round.complete_at is None:
        turn.round.generated_at = state.now


def on_turn_complete(state: State, signal: inputs.TurnComplete) -> None:
    if not _named(state, signal.request):
        wire.on_complete(state, signal.in_progress)
    elif turn := accept(state, signal.request):
        if signal.request == turn.synthesis.request:
            speech.complete(state, turn)
        else:
            replies.complete(state, turn)


def on_interrupted(state: State, signal: inputs.ProviderInterrupted) -> None:
    if not state.traits.has_ids:
        wire.on_interrupted(state)
    elif turn := accept(state, signal.request):
        turn.reply.request = 0
        turns.cut(state, turn, "provider_cut")


def on_failed(state: State, failed: inputs.RequestFailed) -> None:
    if not _named(state, failed.request):
        if turn := _signalled(state, 0, "request_failed"):
            recovery.give_up(state, turn, failed.failure, "request_failed")
            wire.release(state, "request_failed")
    elif turn := accept(state, failed.request):
        if failed.final:
            attempt = turn.synthesis if failed.request == turn.synthesis.request else turn.reply
            attempt.retries = state.policy.retries
        if failed.request == turn.synthesis.request:
            turn.synthesis.request = 0
            speech.fail(state, turn, failed.failure, "request_failed")
        else:
            turn.reply.request = 0
            replies.fail(state, turn, failed.failure, "request_failed")
