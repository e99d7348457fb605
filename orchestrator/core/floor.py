"""Who holds the floor: the user's speech, from its first sound to a committed turn."""

from collections.abc import Iterator
from functools import partial

from orchestrator.core import turns, wire
from orchestrator.core.state import BREATH_MS, MS, Deadline, State, Turn
from turn_events import inputs
from turn_events.decisions import (
    FinalizeSpeech,
    Ignore,
    Reason,
    SetAside,
    UserCommitted,
    UserJoined,
)

REMEMBERED_SPANS = 8


def on_mic(state: State, frame: inputs.MicAudio) -> bool:
    floor = state.floor
    routine = floor.mic_at is not None
    floor.mic_at = state.now
    floor.mic_us += frame.bytes * 500_000 // frame.rate
    if frame.loud:
        quiet = state.now - floor.loud_at
        if quiet > BREATH_MS * MS:
            floor.sound_began = state.now
            for turn in state.wire:
                turn.round.talked_over = turn.round.last_output is None
        if not floor.sound_since_text or quiet > state.policy.final_wait_ms * MS:
            floor.untold_since = state.now
        floor.loud_at = state.now
        floor.sound_since_text = state.reply_has_cause = True
    return routine


def on_mute(state: State, mute: inputs.Mute) -> None:
    state.floor.muted = mute.muted
    state.floor.mic_at = None
    state.active_at = state.now
    if mute.muted:
        _force_end(state, "muted")


def on_speech_started(state: State, _: inputs.SpeechStarted) -> None:
    floor = state.floor
    if floor.muted or state.closing_since is not None:
        state.decisions.append(Ignore(reason="muted" if floor.muted else "closing"))
        return
    floor.speaking = floor.final_owed = floor.has_detector = floor.spoke_since_commit = True
    floor.sound_since_text = state.reply_has_cause = True
    floor.started_at = state.now
    _note_start(state, state.now)
    floor.earlier_ended_ms = floor.ended_ms


def on_speech_ended(state: State, ended: inputs.SpeechEnded) -> None:
    floor = state.floor
    floor.ended_ms = ended.audio_ms
    if not floor.speaking:
        return
    floor.speaking = False
    floor.ended_at = state.active_at = state.now
    # A provider that has the audio needs no transcript, unless the words decide something.
    has_audio = state.traits.hears and not state.traits.starts_replies
    if has_audio and state.action is None and not _bot_has_turn(state):
        _commit(state, "end_of_turn")
    elif not floor.taken:
        floor.utterance_at = None


def _note_start(state: State, at: int) -> None:
    """Keep the earliest sign of an utterance: a yes that began too soon confirms nothing."""
    earlier = state.floor.utterance_at
    state.floor.utterance_at = at if earlier is None else min(at, earlier)


def _force_end(state: State, reason: Reason) -> None:
    state.decisions.append(FinalizeSpeech(reason=reason))
    on_speech_ended(state, inputs.SpeechEnded())


def on_text(state: State, text: inputs.UserText) -> None:
    floor = state.floor
    state.active_at = state.now
    if state.traits.starts_replies and not text.typed:
        _on_transcript(state, text)
        return
    late_turn = _late_turn(state, text)
    if late_turn and state.traits.hears:  # Its reply is already being made, from the audio.
        if text.final:
            _count_join(state)
            state.decisions.append(UserJoined(late_turn, reason="late_final"))
        return
    # A provider's own clock misses the audio that a lost connection swallowed.
    timed = text.audio_ms is not None and floor.mic_at is not None and not state.traits.hears
    _note_start(state, state.now - (floor.mic_us - (text.audio_ms or 0) * MS) * timed)
    aside = _reason_to_set_aside(state, text)
    if text.final and not _of_earlier_speech(state, text):
        if aside and floor.final_owed and (text.end_of_turn or not floor.speaking):
            floor.speech_lost_at = state.now
        floor.final_owed = False
    if aside is None:
        _on_words(state, text, late_turn)
    elif text.final:
        state.decisions.append(SetAside(reason=aside))
        _after_set_aside(state, text)


def _late_turn(state: State, text: inputs.UserText) -> int:
    """The committed user turn whose speech this text covers, if any."""
    floor = state.floor
    if text.typed:
        return 0
    if text.audio_ms is not None and floor.committed_spans:
        return next((turn for end, turn in floor.committed_spans if text.audio_ms < end), 0)
    recent = state.now <= floor.committed_at + state.policy.late_final_ms * MS
    return floor.last_turn if recent and floor.has_detector and not floor.spoke_since_commit else 0


def _of_earlier_speech(state: State, text: inputs.UserText) -> bool:
    earlier_end = state.floor.earlier_ended_ms
    return text.audio_ms is not None and earlier_end is not None and text.audio_ms < earlier_end


def _reason_to_set_aside(state: State, text: inputs.UserText) -> Reason | None:
    floor = state.floor
    if state.closing_since is not None:
        return "closing"
    if text.verdict == "empty":
        return "no_words"
    if floor.muted and not text.typed and not floor.taken:
        return "muted"
    action = state.action
    after_a_yes = action and action.state == "proposed" and action.asking.yes_at is not None
    if floor.open_turn or floor.has_words or after_a_yes:
        return None
    if text.verdict == "backchannel" and (_bot_has_turn(state) or not text.final):
        return "backchannel"
    if text.verdict == "echo" and _bot_was_audible(state):
        return "echo"
    if text.verdict == "repeat" and floor.has_detector and not floor.spoke_since_commit:
        return "repeated"
    return None


def _after_set_aside(state: State, text: inputs.UserText) -> None:
    floor = state.floor
    if text.end_of_turn:
        floor.speaking = False
        if floor.open_turn or floor.partial:
            _commit(state, "end_of_turn")
    if not floor.taken:
        floor.utterance_at = None


def _bot_has_turn(state: State) -> bool:
    return any(turn.live and turn.notice != "idle" for turn in state.turns)


def _bot_was_audible(state: State) -> bool:
    floor = state.floor
    began = floor.started_at if floor.spoke_since_commit else state.now
    echoing = began <= state.playback.last_audible + state.policy.echo_ms * MS
    return echoing or state.playback.turn is not None


def _on_words(state: State, text: inputs.UserText, late_turn: int) -> None:
    floor = state.floor
    floor.text_at = state.now
    floor.partial = not text.final
    if not floor.has_words:
        _on_first_words(state, text, late_turn)
    for turn in state.turns:
        if turn.speculative:
            turns.cut(state, turn, "superseded")
    if not text.final:
        return
    _join(state, "late_final" if late_turn else "words")
    if text.end_of_turn or (state.traits.hears and not floor.speaking and not floor.final_owed):
        _commit(state, "end_of_turn")
    elif state.policy.speculate and state.voices and not (state.traits.speaks or state.action):
        turns.open_turn(state, "speculation", answers=floor.open_turn).speculative = True


def _on_first_words(state: State, text: inputs.UserText, late_turn: int) -> None:
    """The first words of an utterance stop the bot. They amend a turn whose reply is unheard."""
    floor = state.floor
    floor.has_words = True
    reply = next((turn for turn in state.turns if turn.answers == floor.last_turn != 0), None)
    unheard = reply is not None and reply.live and state.playback.turn is not reply
    went_on = late_turn or floor.spoke_since_commit or floor.committed_by == "endpoint"
    if reply is not None and unheard and went_on and not text.typed and not state.traits.hears:
        floor.amends = floor.last_turn
        turns.cut(state, reply, "superseded")
    else:
        floor.continues = late_turn
    if state.policy.barge_in:
        turns.cut_all(state, "barge_in")


def _open(state: State) -> int:
    floor = state.floor
    if not floor.open_turn:
        floor.open_turn = floor.amends or _next_turn(state)
    return floor.open_turn


def _next_turn(state: State) -> int:
    floor = state.floor
    floor.turn_began_at = state.now if floor.utterance_at is None else floor.utterance_at
    floor.utterance_at = None
    floor.last_turn += 1
    return floor.last_turn


def _join(state: State, reason: Reason) -> None:
    _count_join(state)
    state.decisions.append(UserJoined(_open(state), state.floor.continues, reason=reason))


def _count_join(state: State) -> None:
    state.floor.joins += 1
    state.floor.joined_at = state.now


def _commit(state: State, reason: Reason) -> None:
    floor = state.floor
    if floor.partial or (floor.final_owed and reason == "endpoint"):
        floor.speech_lost_at = state.now
    if floor.partial:
        _join(state, "last_partial")
    user_turn = _open(state)
    state.decisions.append(UserCommitted(user_turn, reason=reason))
    if floor.ended_ms is not None and not floor.speaking:
        floor.committed_spans.append((floor.ended_ms, user_turn))
        del floor.committed_spans[:-REMEMBERED_SPANS]
    floor.committed_at = state.now
    floor.committed_by = reason
    floor.spoke_since_commit = False
    state.idle_prompts = 0
    release(state)
    for draft in state.turns:
        if draft.speculative and not draft.abandoned:
            draft.speculative = False
            return
    for turn in state.turns:
        if turn.speculative or turn.notice == "idle":
            turns.cut(state, turn, "superseded")
    turns.open_turn(state, "user_turn", answers=user_turn)


def release(state: State) -> None:
    floor = state.floor
    floor.speaking = floor.final_owed = floor.partial = floor.has_words = False
    floor.open_turn = floor.amends = floor.continues = 0
    floor.utterance_at = None


def _on_transcript(state: State, text: inputs.UserText) -> None:
    """The provider takes the user's turns itself, so their words tell that a reply is coming."""
    floor = state.floor
    if not text.final:
        return
    reply = _reply_under_way(state)
    repeated = text.verdict == "repeat" and not floor.sound_since_text
    if reply is None and (repeated or text.verdict == "empty"):
        state.decisions.append(SetAside(reason="repeated" if repeated else "no_words"))
        return
    floor.final_owed = floor.sound_since_text = False
    state.idle_prompts = 0
    if reply is None or not reply.answers:
        _note_sound(state)
    if text.verdict in ("words", "repeat") and state.policy.barge_in:
        turns.cut_all(state, "barge_in", keep=reply)
    if reply is None:
        wire.yield_to_user(state)
        reply = turns.open_unasked(state, "user_turn", answers=_next_turn(state))
        wire.join(state, reply)
    elif not reply.answers:
        reply.answers = _next_turn(state)
    reply.round.since = state.now
    _count_join(state)
    state.decisions.append(UserJoined(reply.answers, turn=reply.id, reason="words"))


def _reply_under_way(state: State) -> Turn | None:
    """The reply to speech that a transcript may trail, as the two come in no promised order."""
    turn = state.wire[-1] if state.wire else None
    if turn is not None and turn.live and _answered_in_its_place(state, turn):
        return turn
    if turn is None or turn.origin not in ("user_turn", "provider_started") or turn.reply.request:
        return None
    complete_at = turn.round.complete_at
    if complete_at is None or not turn.answers:
        return turn if turn.live else None
    spoke_again = state.floor.sound_began > min(turn.round.since, complete_at)
    return turn if turn.live and turn.round.last_audio is None and not spoke_again else None


def _answered_in_its_place(state: State, turn: Turn) -> bool:
    """Speech cuts a reply that is open. One that it did not cut had been ignored."""
    so_far = turn.round
    if not so_far.talked_over or so_far.last_output is None:
        return False
    complete_at = state.now if so_far.complete_at is None else so_far.complete_at
    return complete_at > state.floor.sound_began + BREATH_MS * MS


def _note_sound(state: State) -> None:
    """A provider's transcript has no times, so only the microphone says when its speech began."""
    for began in (state.floor.untold_since, state.floor.sound_began):
        if state.now <= began + state.policy.sound_ms * MS:
            _note_start(state, began)


def deadlines(state: State) -> Iterator[Deadline]:
    floor, policy = state.floor, state.policy
    if floor.speaking:
        if floor.mic_at is not None:
            due = max(floor.mic_at, floor.started_at) + policy.mic_stall_ms * MS
            yield due, "mic_stalled", partial(_force_end, state, "mic_stalled")
        due = max(floor.started_at, floor.text_at) + policy.max_speech_ms * MS
        yield due, "deadline", partial(_force_end, state, "deadline")
    elif floor.partial or (floor.open_turn and floor.final_owed):
        due = max(floor.ended_at, floor.text_at) + policy.final_wait_ms * MS
        yield due, "last_partial", partial(_commit, state, "endpoint")
    elif floor.open_turn:
        yield _endpoint(state), "endpoint", partial(_commit, state, "endpoint")
    elif floor.final_owed:
        yield floor.ended_at + policy.no_words_ms * MS, "no_words", partial(_no_words, state)


def _endpoint(state: State) -> int:
    floor = state.floor
    quiet_since = floor.ended_at if floor.spoke_since_commit else floor.text_at
    return quiet_since + state.policy.endpoint_ms * MS


def commit_if_due(state: State) -> None:
    """Meet the endpoint's deadline, once speech has ended and all its words have come."""
    floor = state.floor
    whole = floor.open_turn and not (floor.speaking or floor.partial or floor.final_owed)
    if whole and state.now >= state.grace_until and state.now >= _endpoint(state):
        _commit(state, "endpoint")


def _no_words(state: State) -> None:
    state.floor.speech_lost_at = state.now
    release(state)
    state.decisions.append(SetAside(reason="no_words"))
