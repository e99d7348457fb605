"""What a listener would have noticed, even where every invariant held."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.facts import SPEECH_ENDS, ends_speech, given_up
from orchestrator.text.heard import ends_mid_sentence
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

DEAD_AIR = 4000 * MS
TALKING_OVER = 1000 * MS
_CUT_SHORT = ("max_output_tokens", "content_filter", "incomplete")

rules = Rules()


class Early(Struct):
    after_tool: dict[int, tuple[str, d.Note, d.Decision]] = {}
    """By turn: audio after a turnComplete, which is early only if no other follows."""


@rules.on_turn(d.TurnEnded)
def _how_it_ended(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if _lost_its_start(turn):
        message = (
            f"{seconds(call.duration(turn.clipped_bytes))} of audio that was probably its own "
            "came within guard_ms of a cut turn, and was dropped as that turn's tail."
        )
        call.report("clipped_by_guard", turn.id, message, turn.clipped, event)
    elif turn.cut or not turn.text_chars:
        return
    elif event.voiced and not turn.accepted:
        if call.recorded_until is not None and not turn.no_tokens:
            return  # The audio may have come after the recording stopped.
        message = f"It has {turn.text_chars} characters of text, and 0 bytes of audio."
        call.report("transcript_without_audio", turn.id, message, turn.complete, event)
    elif turn.why in _CUT_SHORT:
        message = f"The provider ended it early: {turn.why}."
        call.report("provider_cut_off", turn.id, message, turn.complete, event)
    elif event.outcome == "completed" and ends_mid_sentence(turn.text_tail.strip()):
        message = (
            "The provider called it complete in mid-sentence. "
            f"All {turn.accepted} bytes of its audio were played."
        )
        call.report("provider_cut_off", turn.id, message, turn.complete, event)


def _lost_its_start(turn: Turn) -> bool:
    """Its reply had begun when the guard dropped audio, or it came and had no other audio."""
    answered_without_audio = (turn.text_chars or turn.complete) and not (turn.accepted or turn.cut)
    return bool(turn.clipped and (turn.clipped_after_text or answered_without_audio))


@rules.on_turn(d.TurnSettled)
def _stalled(call: Call, event: d.TurnSettled, turn: Turn) -> None:
    broke_off = event.reason in ("no_turn_complete", "deadline", "request_failed", "disconnected")
    if broke_off and turn.accepted and not turn.cut and not turn.complete:
        message = f"Its output stopped after {turn.accepted} bytes of audio: {event.reason}."
        call.report("provider_cut_off", turn.id, message, event)


@rules.on_turn(d.PlayAudio, d.QueueAudio, d.DropAudio)
def _late_audio(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.settled and not given_up(turn):
        message = f"Audio came {seconds(event.t - turn.settled.t)} after it had settled."
        call.report("audio_after_settling", turn.id, message, turn.settled, event)
    elif turn.complete and not turn.settled and not call.start.traits.has_ids:
        which = "its first audio" if turn.last_audio is None else "the rest of its audio"
        message = f"turnComplete came {seconds(event.t - turn.complete.t)} before {which}."
        if turn.ends_call_round:
            call.state(Early).after_tool.setdefault(turn.id, (message, turn.complete, event))
        else:
            call.report("early_turn_complete", turn.id, message, turn.complete, event)


@rules.on(d.Note, d.TurnSettled)
def _reply_to_a_tool_ends(call: Call, event: d.Note | d.TurnSettled) -> None:
    if isinstance(event, d.Note) and event.reason != "turn_complete":
        return
    early = call.state(Early).after_tool.pop(event.turn, None)
    if early and event.reason in ("quiet", "next_turn"):
        call.report("early_turn_complete", event.turn, *early)


@rules.on(d.TurnOpened)
def _straggler(call: Call, event: d.TurnOpened) -> None:
    old = call.turns.get(event.continues)
    if event.reason == "straggler" and old is not None and old.settled:
        message = (
            f"Output came {seconds(event.t - old.settled.t)} after it had settled, "
            f"and went on as turn {event.turn}."
        )
        call.report("audio_after_settling", old.id, message, old.settled, event)


@rules.on_turn(d.StartPlayback, d.PlayAudio)
def _sound_resumes(call: Call, event: d.Decision, turn: Turn) -> None:
    if event.t - call.sound_at > DEAD_AIR:
        # A notice opens only as it is spoken, and the silence is that of the turn it speaks for.
        unheard = (other for other in call.open.values() if not other.started and not other.cut)
        _dead_air(call, event, next(unheard, turn) if turn.opened.reason == "notice" else turn)


@rules.on_turn(d.TurnEnded)
def _never_sounded(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if event.voiced and not turn.started and event.outcome != "completed":
        _dead_air(call, event, turn)


def _dead_air(call: Call, event: Event, turn: Turn) -> None:
    until = event.t if call.recorded_until is None else call.recorded_until
    silence = until - max(turn.opened.t, call.sound_at, call.user_heard_at)
    if silence > DEAD_AIR and call.speech is None and not call.awaits_keys:
        message = f"Nothing was heard for {seconds(silence)} while it was due."
        call.report("dead_air", turn.id, message, turn.opened, event)


@rules.on(d.ClearSpeaker, d.TurnEnded, *SPEECH_ENDS)
def _talking_over(call: Call, event: Event) -> None:
    speech = call.speech
    if speech is None or not ends_speech(call, event):
        return
    for turn in call.sounded.values():
        overlap = min(turn.plays_until, event.t) - max(speech.t, turn.opened.t)
        if turn.flowing and overlap > TALKING_OVER and not turn.protected:
            message = f"It played on for {seconds(overlap)} while the user was speaking."
            call.report("talking_over_user", turn.id, message, speech, event)


@rules.on(d.Ignore, d.DropAudio)
def _wrong_id(call: Call, event: d.Decision) -> None:
    if event.reason == "wrong_request_id":
        whose = "another request's" if isinstance(call.cause, i.Miscorrelated) else "an unknown"
        message = f"Output carried {whose} id, and was dropped."
        call.report("wrong_request_id", event.turn, message, call.cause, event)
