"""What each kind of problem means. `simulate` prints the meanings of those that it finds."""

from orchestrator.testing.simulation.limits import Problem

MEANINGS = {
    # What the bot said and did
    "stale_audio": "A reply was heard after a flush, an interrupt or the caller's words.",
    "stale_tool": "A reply's tool ran after a flush, an interrupt or the caller's words.",
    "lost_audio": "A reply that nothing cut was not heard whole.",
    "repeated_audio": "Some of a reply was heard twice.",
    "mixed": "Two replies were interleaved. Only a fixed message or a tool may speak inside one.",
    "garbled": "The speaker played samples that were misaligned, or belonged to no reply.",
    "spoken_text": "A reply that was to be text was spoken.",
    "tool_repeated": "One tool call ran twice.",
    "action_unconfirmed": "An action ran with no yes to a whole read-back.",
    "never_asked": "A cue or a question never reached the model, or a retry was left out.",
    "asked_twice": "A cue or a question reached the model twice.",
    "not_admitted": "An LLM was used against the gate's verdict.",
    "past_bound": "A bound of the policy, such as retries or max_turns, was not kept.",
    # The history
    "unheard_text": "The history had words that the caller did not hear.",
    "lost_text": "The history lacked words that the caller heard.",
    "wrong_order": "The history was not in the order heard.",
    "not_forgotten": "A deleted history kept something.",
    "lost_history": "A resumed call began without its history.",
    # Whether the caller was heard
    "lost_words": "The caller's words never reached the model, or reached it only in part.",
    "false_words": "A cascade's model was given an echo, or the words invented for a knock.",
    "repeated_words": "A model was given the caller's words twice.",
    "talked_over": "Clear speech stopped the bot and had no transcript, and nobody asked about it.",
    "muted_speech": "Speech on a muted microphone reached the model.",
    "floor_held": "A stalled microphone kept the bot waiting for longer than mic_stall_ms.",
    "wrong_report": "The caller reported a reply, and the log names another.",
    # Whether the caller was answered
    "dead_air": "The caller waited for an answer or a tool, and heard nothing for too long.",
    "lost_result": "The model was never given a tool's result.",
    "late_waiting": "A waiting message began after the result that it waited for.",
    "held_back": "Speech that was ready, or an idle prompt, waited while the line was free.",
    "no_notice": "The caller was not told of a failure, or was never prompted in a silence.",
    "wrong_route": "A failure took a route other than the policy's.",
    "wrong_prompt": "The caller was prompted, or hung up on, too early or too often.",
    # The session and its log
    "stuck": "The call never came to rest.",
    "crash": "The session raised an exception.",
    "divergence": "The log does not replay identically.",
    "fast_path": "The core took its fast path for an input that needed the full step.",
}


def meaning_of(problem: Problem) -> str:
    """Any other kind is the name of a violation that `check` found in the log."""
    return MEANINGS.get(problem.kind, "`orchestrator check` finds this in the call's log.")
