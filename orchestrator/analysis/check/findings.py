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
    "answer_set_aside": "Take a short word over the end of a question as its answer.",
    "answer_taken_for_echo": "Call words an echo only if they line up in time with what played.",
    "typed_text_set_aside": "Take typed text as words, whatever the bot is saying.",
    "utterance_split": "Judge the whole utterance, and take back its finals that were set aside.",
    "partial_lost": "When a final never comes, let the last partial stand in for it.",
    "left_in_silence": "Give a waiting message after each waiting_ms in which something is owed.",
    "never_answered": "When nothing under way can answer the user, ask again or give a notice.",
    "result_never_told": "Ask the model to speak when a result comes after its turn was cut.",
    "waiting_after_result": "Play a waiting message while the tool runs, and drop it afterwards.",
    "held_by_noise": "Let sound without words hold the floor for noise_ms in all, and no longer.",
    "action_without_consent": "Run an action only on a yes that follows its read-back and is over.",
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
    "words_perhaps_lost": "The log cannot settle it. Listen to the call, or check it unmasked.",
    "stale_partial": "Ignore a partial that only repeats the last final.",
    "too_many_words": "Doubt a transcript that is too long for its sound, and play on.",
    "speech_talked_over": "Say that it was not caught before playing on. It may have been a cough.",
    "consent_in_doubt": "Use a voice detector or an ASR that gives times, or raise confirm_ms.",
    "yes_not_taken": "Accept the yes, or ask a short question in place of the whole read-back.",
    "say_after_result": "Let speech from inside a tool go ahead of the turn that waits for it.",
    "asterisk_lost": "Remove asterisks only where they are markdown, in pairs.",
    "run_on_chunk": "End a speech chunk at the sentence marks of every script.",
}
