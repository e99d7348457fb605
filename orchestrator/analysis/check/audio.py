"""Invariants of what is heard: the speaker, the count of bytes, and the history."""

from collections.abc import Sequence

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.facts import given_up
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# A host that stops its speaker from another task gets this long to do so.
CLEAR_WITHIN = 250 * MS
# A reply's last sound may be silence, so this much may go unplayed with every word heard.
WORDLESS_TAIL = 300 * MS

rules = Rules()


@rules.on_turn(d.ClearSpeaker, d.TurnEnded)
def _cut_clears_the_speaker(call: Call, event: d.Decision, turn: Turn) -> None:
    _stops_in_time(
        call, event, turn, event.t if type(event) is d.ClearSpeaker else turn.plays_until
    )


@rules.on(i.Played)
def _cut_turn_does_not_play_out(call: Call, event: i.Played) -> None:
    """After this report nothing is left to clear, so a later decision cannot show the fault."""
    turn = call.open.get(event.turn)
    if turn is not None and (event.cleared or event.bytes >= turn.accepted & ~1):
        _stops_in_time(call, event, turn, event.t)


def _stops_in_time(call: Call, event: Event, turn: Turn, stopped: int) -> None:
    stopped = min(stopped, turn.plays_until)
    if turn.cut and stopped - turn.cut.t > CLEAR_WITHIN and turn.audible(turn.cut.t):
        message = f"The speaker had it for {seconds(stopped - turn.cut.t)} after it was cut."
        call.report("speaker_not_cleared", turn.id, message, turn.cut, event)


@rules.on_turn(d.StartPlayback, d.PlayAudio)
def _one_voice_at_a_time(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.flowing and type(event) is d.PlayAudio:
        return
    for other in call.sounded.values():
        if other is not turn and other.audible(event.t):
            message = f"It began while turn {other.id} was still audible."
            call.report("two_turns_audible", turn.id, message, event)
    if call.speech is not None and not any(it.insists for it in call.open.values()):
        message = f"It began {seconds(event.t - call.speech.t)} into the user's speech."
        call.report("started_over_user", turn.id, message, call.speech, event)


@rules.on_turn(d.StartPlayback)
def _resumes_where_it_stopped(call: Call, event: d.StartPlayback, turn: Turn) -> None:
    if event.offset != (turn.reported or 0) and (turn.reported is not None or not turn.started):
        message = f"It played from byte {event.offset}, but {turn.reported or 0} had been heard."
        call.report("audio_unaccounted", turn.id, message, event)


def chunk_is_placed(call: Call, chunk: i.AudioChunk, decisions: Sequence[d.Decision]) -> None:
    placed = 0
    for decision in decisions:
        if isinstance(decision, d.PlayAudio | d.QueueAudio | d.DropAudio):
            placed += decision.bytes
    if placed != chunk.bytes:
        message = f"Of a chunk of {chunk.bytes} bytes, {placed} were played, queued or dropped."
        call.report("audio_unaccounted", 0, message, chunk)


@rules.on_turn(d.TurnEnded)
def _bytes_add_up(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    played, unplayed = event.played_bytes, event.unplayed_bytes
    if played + unplayed != turn.accepted or played & 1 or min(played, unplayed) < 0:
        message = f"It took {turn.accepted} bytes, but played {played} and left {unplayed}."
        call.report("audio_unaccounted", turn.id, message, event)
    elif unplayed > 1 and not turn.cut and event.outcome in ("completed", "silent"):
        message = f"It was not cut, but ended with {seconds(call.duration(unplayed))} unplayed."
        call.report("live_audio_dropped", turn.id, message, event)


@rules.on_turn(d.DropAudio)
def _uncut_audio_is_kept(call: Call, event: d.DropAudio, turn: Turn) -> None:
    named = getattr(call.cause, "request", 0)  # Its request may be over while the turn goes on.
    if not (given_up(turn) or named or event.reason == "silent_result"):
        message = "Its audio was dropped, though it was neither cut nor had failed."
        call.report("live_audio_dropped", turn.id, message, turn.complete, event)


@rules.on_turn(d.TurnEnded)
def _history_is_what_was_heard(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if event.voiced and event.heard_chars > (most := _most_heard(call, event, turn)):
        message = (
            f"{event.heard_chars} characters count as heard, but the "
            f"{seconds(call.duration(event.played_bytes))} played can hold at most {most}."
        )
        call.report("unheard_in_history", turn.id, message, turn.cut, event)
    editable = call.start.traits.can_truncate and not turn.chunk_starts and not call.lost
    kept = turn.accepted if turn.truncated is None else turn.truncated
    if editable and turn.cut and kept > event.played_bytes + 1:
        message = f"The provider keeps {kept} bytes of it, but {event.played_bytes} were heard."
        call.report("history_not_truncated", turn.id, message, turn.cut, event)


def _most_heard(call: Call, event: d.TurnEnded, turn: Turn) -> int:
    played = event.played_bytes
    if not played:
        return 0
    most = sum(turn.chunk_chars) or turn.text_chars
    if turn.chunk_starts:
        begun = (n for n, start in turn.chunk_starts.items() if start < played)
        most = sum(turn.chunk_chars[: max(begun, default=-1) + 1])
    unfinished = call.duration(event.unplayed_bytes) > WORDLESS_TAIL and not turn.timed_words
    last_begun = max(turn.chunk_starts.values(), default=0) < played
    return max(0, most - (unfinished and last_begun))


@rules.on_turn(d.SendRequest)
def _history_is_settled_first(call: Call, event: d.SendRequest, turn: Turn) -> None:
    if turn.sent or event.reason == "already_sent":
        return
    for other in call.sounded.values():
        if other.cut:
            message = f"It was sent before it was known how much of turn {other.id} was heard."
            call.report("history_not_settled", turn.id, message, other.cut, event)
