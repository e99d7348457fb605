"""Why a decision was made: each stored string beside its meaning.

`show --why` and the reference print these sentences, so each must hold for every decision that
gives its reason. A stored string never changes.
"""
# ruff: noqa: E501
# fmt: off

from typing import Annotated, Literal, get_args

# Why a turn opened.
Origin = (
    Annotated[Literal["cue"], "The application asked for a reply."]
    | Annotated[Literal["user_turn"], "The user's turn is owed an answer."]
    | Annotated[Literal["speculation"], "A reply is begun in case the user has finished."]
    | Annotated[Literal["say"], "The application gave fixed words to speak."]
    | Annotated[Literal["notice"], "A fixed message is to be spoken."]
    | Annotated[Literal["provider_started"], "The provider began a reply unasked."]
    | Annotated[Literal["straggler"], "Output came after its turn was over."]
    | Annotated[Literal["tool_outcome"], "A tool's outcome is to be told to the user."]
)

# Why a turn's request cannot go yet.
WaitReason = (
    Annotated[Literal["not_connected"], "The provider is not connected yet."]
    | Annotated[Literal["earlier_turn"], "An earlier turn has yet to finish."]
    | Annotated[Literal["old_turn_on_wire"], "An old turn's output could be taken for this one's."]
    | Annotated[Literal["user_has_floor"], "The user has not finished."]
    | Annotated[Literal["action_pending"], "It waits until an action's outcome is known."]
)

# Why a request goes.
SendReason = (
    Annotated[Literal["ready"], "Nothing stands in its way."]
    | Annotated[Literal["old_turn_has_audio"], "All output up to the next turnComplete is the old turn's."]
    | Annotated[Literal["already_sent"], "Another client had already sent this cue."]
    | Annotated[Literal["retry"], "The request failed, and is tried again."]
    | Annotated[Literal["fallback"], "The main service failed, so the fallback is asked."]
    | Annotated[Literal["tool_round"], "The model is asked again, with its tools' results."]
)

# Why output is taken as a turn's, or is not.
OutputReason = (
    Annotated[Literal["owns_wire"], "Output has no ids, and this turn owns the stream."]
    | Annotated[Literal["request_matches"], "The output names this turn's request."]
    | Annotated[Literal["old_request"], "It answers a request that is over."]
    | Annotated[Literal["wrong_request_id"], "It carries a request id that is not the expected one."]
    | Annotated[Literal["within_guard"], "So soon after turnComplete, it is the old turn's tail."]
    | Annotated[Literal["no_turn"], "No turn is waiting for it."]
    | Annotated[Literal["silent_result"], "The speech answers a tool result that was not to be spoken about."]
    | Annotated[Literal["repeated"], "It repeats something that has already come."]
)

# What a provider signalled.
SignalReason = (
    Annotated[Literal["thinking"], "The model is reasoning, which is not spoken."]
    | Annotated[Literal["usage"], "The provider counted tokens."]
    | Annotated[Literal["in_progress"], "The provider says that more may follow."]
    | Annotated[Literal["generation_complete"], "The model has stopped generating."]
    | Annotated[Literal["turn_complete"], "The provider calls it done; audio may still be to come."]
)

# Why nothing more will come for a turn that was not cut.
SettleReason = (
    Annotated[Literal["quiet"], "turnComplete has come, and no audio has for quiet_ms."]
    | Annotated[Literal["no_audio"], "No audio came in the time allowed."]
    | Annotated[Literal["end_marked"], "The service marked the end of its output."]
    | Annotated[Literal["next_turn"], "What comes from now on is the next turn's."]
    | Annotated[Literal["ignored_cue"], "Nothing came for reply_ms, so the cue counts as ignored."]
    | Annotated[Literal["no_output"], "The model gave no output."]
    | Annotated[Literal["no_turn_complete"], "Output stalled for stalled_ms, with no turnComplete."]
    | Annotated[Literal["request_failed"], "A request ended in an error."]
    | Annotated[Literal["disconnected"], "The connection to the provider is gone."]
    | Annotated[Literal["not_admitted"], "The readiness gate has not admitted the model."]
)

# Why a turn, or what it had proposed, was stopped.
CutReason = (
    Annotated[Literal["flush"], "A scene flush discarded the turn."]
    | Annotated[Literal["interrupt"], "The application stopped the bot."]
    | Annotated[Literal["barge_in"], "The user spoke over the bot."]
    | Annotated[Literal["superseded"], "Something newer made the turn needless."]
    | Annotated[Literal["provider_cut"], "The provider cut a reply short."]
    | Annotated[Literal["speaker_stalled"], "The speaker failed, or stopped making progress."]
    | Annotated[Literal["wrong_format"], "The audio's sample rate is not the call's."]
    | Annotated[Literal["overflow"], "A limit on turns, text or queued audio was reached."]
    | Annotated[Literal["user_control"], "The user used one of their own controls."]
    | Annotated[Literal["closing"], "The call is being hung up."]
    | Annotated[Literal["deadline"], "The longest wait allowed is over."]
    | Annotated[Literal["session_ended"], "The application left the session."]
)

# Why the speaker starts, goes on or pauses.
PlaybackReason = (
    Annotated[Literal["speaker_free"], "The turn has audio, and no other has the speaker."]
    | Annotated[Literal["playing"], "The turn has the speaker, and is playing."]
    | Annotated[Literal["resumed"], "The user's speech was no interruption, so it plays on."]
    | Annotated[Literal["user_speech"], "The user began to speak, so playback pauses."]
)

# What was made of the user's speech.
SpeechReason = (
    Annotated[Literal["words"], "The user said words that count."]
    | Annotated[Literal["late_final"], "The transcript is of speech that was already taken."]
    | Annotated[Literal["last_partial"], "No final came in time, so the last partial stands in."]
    | Annotated[Literal["same_utterance"], "What seemed a backchannel was the start of these words."]
    | Annotated[Literal["end_of_turn"], "The user's turn was marked as over."]
    | Annotated[Literal["endpoint"], "The user has been quiet for long enough."]
    | Annotated[Literal["too_long"], "The user's turn has lasted for max_turn_ms."]
    | Annotated[Literal["backchannel"], "It only acknowledges what the bot is saying."]
    | Annotated[Literal["echo"], "It is the bot's own voice, heard by the microphone."]
    | Annotated[Literal["no_words"], "The sound held no words."]
    | Annotated[Literal["too_many_words"], "The sound was too short to hold these words."]
    | Annotated[Literal["noise"], "Sound with no words has kept the bot waiting for noise_ms."]
    | Annotated[Literal["muted"], "The microphone is muted."]
    | Annotated[Literal["mic_stalled"], "Microphone frames stopped in mid-speech."]
)

# Why a tool runs, or what its call is answered with.
ToolReason = (
    Annotated[Literal["tool_call"], "The model called a tool."]
    | Annotated[Literal["tool_result"], "The tool answered."]
    | Annotated[Literal["tool_timeout"], "The tool did not answer within tool_ms."]
    | Annotated[Literal["unknown_tool"], "The bot has no tool of that name."]
    | Annotated[Literal["turn_cancelled"], "The call's turn was cancelled, so the tool is not run."]
    | Annotated[Literal["withdrawn"], "Whoever asked for it has taken that back."]
    | Annotated[Literal["too_many_rounds"], "The turn has used all its tool_rounds."]
    | Annotated[Literal["bad_arguments"], "The call's arguments do not fit the tool."]
    | Annotated[Literal["not_pending"], "The action is not waiting for this."]
)

# What became of an action.
ActionReason = (
    Annotated[Literal["needs_confirmation"], "The tool has side effects, so the user must confirm it."]
    | Annotated[Literal["read_it_back"], "With no TTS, the model must read the action back."]
    | Annotated[Literal["unsure_yes"], "The answer was early, unclear or came with a question."]
    | Annotated[Literal["answer_first"], "The user's question is answered before they are asked to confirm."]
    | Annotated[Literal["one_at_a_time"], "Another action is still open."]
    | Annotated[Literal["already_done"], "The same action has already been run."]
    | Annotated[Literal["action_outcome"], "The action that the call waited for has an outcome."]
    | Annotated[Literal["user_said_yes"], "The user heard the read-back and said yes."]
    | Annotated[Literal["user_said_no"], "The user heard the read-back and said no."]
    | Annotated[Literal["needs_no_yes"], "The tool is declared to run without the user's yes."]
    | Annotated[Literal["app"], "The application decided it."]
    | Annotated[Literal["operator"], "An operator stopped the action."]
    | Annotated[Literal["intent_stored"], "The intent to run the action is on disk."]
    | Annotated[Literal["not_recorded"], "The intent could not be stored, so the action is not run."]
    | Annotated[Literal["claimed_before"], "The action may already have been begun elsewhere."]
    | Annotated[Literal["restored"], "It is carried over from the session that this one resumes."]
)

# Why the user is prompted, or the connection changes or ends.
CallReason = (
    Annotated[Literal["idle"], "Nobody has spoken for idle_ms."]
    | Annotated[Literal["late_reply"], "The user is waiting, and has heard nothing for waiting_ms."]
    | Annotated[Literal["unanswered"], "The user is waiting, and nothing under way will answer them."]
    | Annotated[Literal["go_away"], "The provider said that it will close the connection."]
    | Annotated[Literal["changed"], "The application's change of the bot takes effect."]
    | Annotated[Literal["drained"], "All that was asked for has been heard."]
)

AnyReason = (
    Origin | WaitReason | SendReason | OutputReason | SignalReason | SettleReason
    | CutReason | PlaybackReason | SpeechReason | ToolReason | ActionReason | CallReason
)

MEANINGS: dict[str, str] = {
    get_args(value)[0]: meaning for value, meaning in map(get_args, get_args(AnyReason))
}
