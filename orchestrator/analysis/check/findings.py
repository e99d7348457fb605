"""What `check` can find, and what to do about each kind."""

from typing import Literal

from msgspec import Struct

Severity = Literal["violation", "diagnosis"]


class Finding(Struct, frozen=True):
    """A violation is a broken invariant. A diagnosis is something that a listener would notice.

    `turn` is the bot's turn, or 0. `seqs` are the events that show it, in order.
    """

    kind: str
    severity: Severity
    turn: int
    seqs: tuple[int, ...]
    message: str
    remedy: str


VIOLATIONS = {
    "stale_output": "Drop all that still comes for a cut turn or a cancelled request.",
    "speaker_not_cleared": "Clear the speaker as the turn is cut, before cancelling upstream.",
    "two_turns_audible": "Start a turn only once the one before has drained or been cleared.",
    "started_over_user": "Hold a turn's audio until the user has finished.",
    "unheard_in_history": "Take the heard text from the speaker's position.",
    "history_not_settled": "End a cut turn before building the next request.",
    "history_not_truncated": "Truncate the provider's copy of the reply to what was played.",
    "turn_not_ended_once": "Give every turn that opens exactly one outcome.",
    "endless_wait": "Give the wait a deadline.",
    "user_not_answered_once": "Open one reply for each user turn, and cut any that it replaces.",
    "silent_failure": "Tell the user, with a fixed notice, when their answer is lost.",
    "final_not_placed_once": "Join each final to one user turn, or set it aside with a reason.",
    "tool_run_wrongly": "Run a call once, from a live turn, and an action only once confirmed.",
    "tool_not_answered_once": "Give every tool call exactly one result or refusal.",
    "live_audio_dropped": "Keep playing until delivery has settled and the speaker has drained.",
    "settled_early": "turnComplete does not end delivery: wait quiet_ms or silent_ms after it.",
    "pending_miscounted": "Count a turn as pending from its opening until it has settled.",
    "audio_unaccounted": "Play, queue or drop every byte, and resume from the played position.",
    "request_not_sent_once": "Send each cue or result once, while connected, or report it lost.",
    "hung_up_early": "Drop the line only after the last turn has been played.",
}

DIAGNOSES = {
    "transcript_without_audio": "The service sent no audio. Ask again, or raise silent_ms.",
    "early_turn_complete": "Keep quiet_ms above the gaps, and never stop reading at turnComplete.",
    "audio_after_settling": "Raise quiet_ms or silent_ms; `tune` shows by how much.",
    "clipped_by_guard": "Lower guard_ms; `tune` shows what each value would miss.",
    "provider_cut_off": "Waiting longer will not help. Look at the provider's limits and filters.",
    "dead_air": "Find the slow stage with `show`. With a TTS, waiting_ms fills the gap.",
    "talking_over_user": "Pause playback when the user starts to speak: switch barge_in on.",
    "wrong_request_id": "Have the service echo the request's id, and give each call its stream.",
}
