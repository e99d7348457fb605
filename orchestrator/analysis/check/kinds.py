"""Every kind of finding: how bad it is, what it means, and what to do about it.

docs/reference/findings.md is generated from this table.
"""

from typing import Literal, NamedTuple

Harm = Literal["violation", "grave", "noticeable", "minor"]
"""All but `violation` are grades of diagnosis."""


class Kind(NamedTuple):
    harm: Harm
    meaning: str
    remedy: str


KINDS = {
    "stale_output": Kind(
        "violation",
        "Audio, text or a request of a turn went onward after the turn was cut or had ended, or "
        "after its request was cancelled.",
        "Drop all that still comes for a cut turn or a cancelled request.",
    ),
    "speaker_not_cleared": Kind(
        "violation",
        "A turn played on for more than 250 ms after it was cut.",
        "Clear the speaker as the turn is cut, before cancelling upstream.",
    ),
    "two_turns_audible": Kind(
        "violation",
        "A turn began to play while another was still playing.",
        "Start a turn only once the one before has drained or been cleared.",
    ),
    "started_over_user": Kind(
        "violation",
        "A turn began or resumed while the user was speaking.",
        "Hold a turn's audio until the user has finished.",
    ),
    "unheard_in_history": Kind(
        "violation",
        "The history counts more text as heard than the played audio can hold.",
        "Take the heard text from the speaker's position.",
    ),
    "history_not_settled": Kind(
        "violation",
        "A request was built before it was known how much of a cut turn had been heard.",
        "End a cut turn before building the next request.",
    ),
    "history_not_truncated": Kind(
        "violation",
        "A provider whose history can be edited still holds audio that the user never heard.",
        "Truncate the provider's copy of the reply to what was played.",
    ),
    "turn_not_ended_once": Kind(
        "violation",
        "A turn has two outcomes, or has none at the session's end.",
        "Give every turn that opens exactly one outcome.",
    ),
    "endless_wait": Kind(
        "violation",
        "A turn was open and nothing happened for twice the policy's longest wait, and for at "
        "least a minute.",
        "Give the wait a deadline.",
    ),
    "user_not_answered_once": Kind(
        "violation",
        "A user turn got no reply, or got two.",
        "Open one reply for each user turn, and cut any that it replaces.",
    ),
    "silent_failure": Kind(
        "violation",
        "An answer was lost, and the user was not told.",
        "Tell the user, with a fixed notice, when their answer is lost.",
    ),
    "final_not_placed_once": Kind(
        "violation",
        "An ASR final neither joined exactly one user turn nor was set aside.",
        "Join each final to one user turn, or set it aside with a reason.",
    ),
    "tool_run_wrongly": Kind(
        "violation",
        "A tool call ran twice or from a cut turn, or an action ran with no yes.",
        "Run a call once, from a live turn, and an action only once confirmed.",
    ),
    "tool_not_answered_once": Kind(
        "violation",
        "A tool call has two outcomes, or has none at the session's end.",
        "Give every tool call exactly one result or refusal.",
    ),
    "live_audio_dropped": Kind(
        "violation",
        "Audio went unplayed, though its turn was not cut and had not failed.",
        "Keep playing until delivery has settled and the speaker has drained.",
    ),
    "settled_early": Kind(
        "violation",
        "With a provider whose output has no ids, a turn settled before `quiet_ms` or `silent_ms` "
        "had passed.",
        "turnComplete does not end delivery: wait quiet_ms or silent_ms after it.",
    ),
    "pending_miscounted": Kind(
        "violation",
        "The logged count of pending turns is not the number of turns that have yet to settle.",
        "Count a turn as pending from its opening until it has settled.",
    ),
    "audio_unaccounted": Kind(
        "violation",
        "The bytes played, dropped and queued do not add up to those received, or playback "
        "resumed at another place than it stopped.",
        "Play, queue or drop every byte, and resume from the played position.",
    ),
    "request_not_sent_once": Kind(
        "violation",
        "A cue was sent twice, or a cue or a tool's result was sent to a lost connection.",
        "Send each cue or result once, while connected, or report it lost.",
    ),
    "hung_up_early": Kind(
        "violation",
        "The line was dropped before a turn had been heard, though no deadline had passed.",
        "Drop the line only after the last turn has been played.",
    ),
    "answer_set_aside": Kind(
        "violation",
        "A short word was set aside as a backchannel, though it began between 1 s before and 0.4 "
        "s after the end of a question or a read-back.",
        "Take a short word over the end of a question as its answer.",
    ),
    "answer_taken_for_echo": Kind(
        "violation",
        "Words were set aside as echo, though they began more than 0.8 s after the bot began the "
        "same words.",
        "Call words an echo only if they line up in time with what played.",
    ),
    "typed_text_set_aside": Kind(
        "violation",
        "Typed text joined no user turn.",
        "Take typed text as words, whatever the bot is saying.",
    ),
    "utterance_split": Kind(
        "violation",
        "A final was set aside as a backchannel, and the same speech went on into words without "
        "it.",
        "Judge the whole utterance, and take back its finals that were set aside.",
    ),
    "partial_lost": Kind(
        "violation",
        "A partial of three words or more never got its final, and the text of later speech "
        "replaced it.",
        "When a final never comes, let the last partial stand in for it.",
    ),
    "left_in_silence": Kind(
        "violation",
        "The user was owed an answer, and heard neither speech nor a notice for `waiting_ms` and "
        "0.5 s more.",
        "Give a waiting message after each waiting_ms in which something is owed.",
    ),
    "never_answered": Kind(
        "violation",
        "The call ended in such a silence, or the user heard only waiting messages for as long as "
        "`endless_wait` allows.",
        "When nothing under way can answer the user, ask again or give a notice.",
    ),
    "result_never_told": Kind(
        "violation",
        "A tool's result came after its turn was cut. Such a silence followed, and the model was "
        "never asked to speak about it.",
        "Ask the model to speak when a result comes after its turn was cut.",
    ),
    "waiting_after_result": Kind(
        "violation",
        "A waiting message began after its tool's result, or a tool's own `say()` began after the "
        "result had been told.",
        "Play a waiting message while the tool runs, and drop it afterwards.",
    ),
    "held_by_noise": Kind(
        "violation",
        "Sound with no words delayed a reply or an idle prompt by more than twice `noise_ms`, "
        "plus the wait for words, plus 2 s. That is 10 s by default.",
        "Let sound without words hold the floor for noise_ms in all, and no longer.",
    ),
    "action_without_consent": Kind(
        "violation",
        "An action ran on a yes that began during its read-back, or to which the user added "
        "something within `confirm_ms`.",
        "Run an action only on a yes that follows its read-back and is over.",
    ),
    "tool_failed": Kind(
        "grave",
        "A tool raised an exception, or could not be run: the bot has no such tool, its MCP server "
        "is down or has changed it, the turn had used up its `tool_rounds`, or an action's intent "
        "could not be stored. A `ToolError` is the tool's ordinary no, and does not count. An "
        "import or another framework's log cannot tell the two apart, so there every failed result "
        "counts.",
        "Read the error in the application's log. Raise ToolError for an ordinary no.",
    ),
    "tool_timed_out": Kind(
        "grave",
        "A tool gave no result within `tool_ms`.",
        "Find what the tool waits for, or raise tool_ms.",
    ),
    "reply_failed": Kind(
        "grave",
        "A service failed, and the user got an apology in place of an answer. A retry or a "
        "fallback that worked does not count.",
        "`show` gives the service's error. Give the bot a fallback.",
    ),
    "ended_unanswered": Kind(
        "grave",
        "The call ended after the user had waited 2 s or more for an answer, and had heard at "
        "most an apology or a waiting message. After small talk, such as a goodbye or a yes, "
        "the wait must be 5 s. It does not count if the application hung up.",
        "See with `show` what the last turn was waiting for.",
    ),
    "action_left_open": Kind(
        "grave",
        "The call's last action got neither a yes nor a no, or was still running when the session "
        "ended. The user may think that it was done.",
        "Follow it up with the user. `actions` lists what was proposed.",
    ),
    "ended_in_error": Kind(
        "grave",
        "An exception ended the session, as when `on_call` raises or a service refuses the call.",
        "Read the traceback in the application's log.",
    ),
    "transcript_without_audio": Kind(
        "grave",
        "A reply that should have been spoken has text and no audio.",
        "The service sent no audio. Ask again, or raise silent_ms.",
    ),
    "consent_in_doubt": Kind(
        "grave",
        "An action ran on a yes that has no times and probably began during the read-back, or "
        "after which the user went on within 1.2 s.",
        "Use a voice detector or an ASR that gives times, or raise confirm_ms.",
    ),
    "context_failed": Kind(
        "noticeable",
        "The bot's `context` hook raised or ran out of time, so the model answered without it.",
        "`show` gives the hook's error. Mend it, or raise context_ms.",
    ),
    "slow_turn": Kind(
        "noticeable",
        "The wait for a reply's first sound was more than twice the call's median, and at least "
        "1.5 s longer. A turn with a tool is allowed one median more, and whatever is said while "
        "the tool runs ends the wait. The call needs three timed turns.",
        "Find the slow stage with `show`. Let a slow tool say() something first.",
    ),
    "caller_repeated": Kind(
        "noticeable",
        "Within 30 s, the user said the same thing again: anything after 2 s with no answer, or a "
        "sentence after an answer. A second yes, no or thank-you to another question does not "
        "count.",
        "Read what the bot did in between: it was silent, misheard, or missed the point.",
    ),
    "caller_cut_off": Kind(
        "noticeable",
        "The bot began to answer in a pause of up to 2.5 s, and the user, going on within 0.7 s, "
        "cut it. Or the bot spoke over them at `max_turn_ms`, or hung up on their words.",
        "Raise endpoint_ms (`tune` shows by how much), or let the user answer a goodbye.",
    ),
    "audio_after_settling": Kind(
        "noticeable",
        "Audio came after the session had stopped waiting for it.",
        "Raise quiet_ms or silent_ms; `tune` shows by how much.",
    ),
    "clipped_by_guard": Kind(
        "noticeable",
        "Audio was dropped as a cut turn's tail, though the next reply's text had begun, or that "
        "reply had no other audio. This is a guess.",
        "Lower guard_ms; `tune` shows what each value would miss.",
    ),
    "provider_cut_off": Kind(
        "noticeable",
        "The provider stopped in mid-stream, or ended a reply in mid-sentence.",
        "Waiting longer will not help. Look at the provider's limits and filters.",
    ),
    "dead_air": Kind(
        "noticeable",
        "Nothing was heard for more than 4 s while a turn was due and the user was quiet.",
        "Find the slow stage with `show`. With a TTS, waiting_ms fills the gap.",
    ),
    "talking_over_user": Kind(
        "noticeable",
        "The bot played on through more than 1 s of the user's speech.",
        "Pause playback when the user starts to speak: switch barge_in on.",
    ),
    "wrong_request_id": Kind(
        "noticeable",
        "Output carried an id that was not its request's, and was dropped.",
        "Have the service echo the request's id, and give each call its stream.",
    ),
    "stale_partial": Kind(
        "noticeable",
        "A partial that only repeated the last final, with no new sound, cut a reply or joined a "
        "user turn.",
        "Ignore a partial that only repeats the last final.",
    ),
    "too_many_words": Kind(
        "noticeable",
        "A reply was cut by a transcript too long for its sound: more than 50 letters a second, "
        "and 5 more.",
        "Doubt a transcript that is too long for its sound, and play on.",
    ),
    "yes_not_taken": Kind(
        "noticeable",
        "After a plain yes in English or Japanese, the whole read-back came again or the action "
        "expired.",
        "Accept the yes, or ask a short question in place of the whole read-back.",
    ),
    "early_turn_complete": Kind(
        "minor",
        "Audio came after the provider's `turnComplete`.",
        "Keep quiet_ms above the gaps, and never stop reading at turnComplete.",
    ),
    "words_perhaps_lost": Kind(
        "minor",
        "Words that were set aside as echo trailed the bot's by more than 0.6 s. In a masked log, "
        "this also stands for what looks like `answer_set_aside` or `partial_lost`.",
        "The log cannot settle it. Listen to the call, or check it unmasked.",
    ),
    "speech_talked_over": Kind(
        "minor",
        "The final for 0.3 to 2 s of speech was empty, and the bot played on with no notice.",
        "Say that it was not caught before playing on. It may have been a cough.",
    ),
    "say_after_result": Kind(
        "minor",
        "Fixed speech that was asked for while a tool ran was heard after its result. This is "
        "found only in logs whose policy has no `noise_ms`.",
        "Let speech from inside a tool go ahead of the turn that waits for it.",
    ),
    "asterisk_lost": Kind(
        "minor",
        "A reply's asterisks were all keys or masks, as in `*67`, and the TTS did not get them "
        "all.",
        "Remove asterisks only where they are markdown, in pairs.",
    ),
    "run_on_chunk": Kind(
        "minor",
        "A speech chunk goes on past a sentence mark such as `।`, `؟` or `。`.",
        "End a speech chunk at the sentence marks of every script.",
    ),
}
