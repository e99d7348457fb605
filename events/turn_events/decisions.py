"""Decisions: what the core made of each input. They hold no words, so masking leaves them alone."""

from typing import TYPE_CHECKING, Literal

from turn_events.base import ActionState, Event, Failure, Notice, Outcome, Route
from turn_events.reasons import MEANINGS, AnyReason

if TYPE_CHECKING:
    Reason = AnyReason
else:
    Reason = Literal[tuple(MEANINGS)]  # The same strings, as one list in the JSON Schema.


class Decision(Event, kw_only=True):
    """`cause` is the `seq` of the input behind it, and `turn` the bot's turn (0 for none)."""

    cause: int = -1
    turn: int = 0
    reason: Reason


# A turn's life


class TurnOpened(Decision, tag="turn_opened"):
    """A turn began. It `answers` a user turn or `continues` an earlier turn of the bot."""

    pending: int
    answers: int = 0
    continues: int = 0


class TurnWaits(Decision, tag="turn_waits"):
    """A turn's request cannot go yet."""


class TurnCut(Decision, tag="turn_cut"):
    """Nothing more of this turn goes onward."""


class TurnSettled(Decision, tag="turn_settled"):
    """Delivery is over: the turn is no longer pending."""

    pending: int


class TurnEnded(Decision, tag="turn_ended"):
    """A turn's one outcome. `heard_chars` counts characters of what it was to say.

    A turn that is not `voiced` was handed on as text, and whether anyone heard it is unknown.
    The first `clipped_chars` may not have been heard: audio that could be theirs was dropped.
    """

    outcome: Outcome
    played_bytes: int
    unplayed_bytes: int
    heard_chars: int
    estimated: bool = False
    delivered_chunks: int = 0
    voiced: bool = True
    clipped_chars: int = 0


# Requests


class SendRequest(Decision, tag="send_request"):
    """Ask for a turn's reply. `service` is 0 for the main one and 1 for the fallback."""

    request: int
    service: int = 0


class Synthesize(Decision, tag="synthesize"):
    """Ask a TTS for a turn's speech chunk number `chunk`, counted from 0.

    `from_char`: so much of it was said before an earlier request broke off.
    """

    request: int
    chunk: int
    service: int = 0
    from_char: int = 0


class CancelRequest(Decision, tag="cancel_request"):
    """Tell a service to stop. Nothing relies on its doing so."""

    request: int


class Truncate(Decision, tag="truncate"):
    """Cut a reply in the provider's history down to the `bytes` of it that were heard."""

    request: int
    bytes: int


# Output


class PassText(Decision, tag="pass_text"):
    """The text belongs to this turn and goes onward."""


class QueueSpeech(Decision, tag="queue_speech"):
    """The speech chunk is this turn's next."""


class PlayAudio(Decision, tag="play_audio"):
    """The audio goes straight to the speaker."""

    bytes: int


class QueueAudio(Decision, tag="queue_audio"):
    """The audio is kept until its turn has the speaker. `guess`: its turn is not certain."""

    bytes: int
    guess: bool = False


class DropAudio(Decision, tag="drop_audio"):
    """The audio is thrown away. `guess`: its turn is not certain."""

    bytes: int
    guess: bool = False


class Note(Decision, tag="note"):
    """A provider's signal is put down to this turn."""


class Ignore(Decision, tag="ignore"):
    """The input is late, repeated or unknown, and changes nothing that is heard."""


# The speaker


class StartPlayback(Decision, tag="start_playback"):
    """Give the speaker all of a turn's queued audio, from byte `offset`.

    `heard_chars`: another turn has spoken in the middle of this one, after so many characters.
    """

    offset: int
    heard_chars: int = 0


class CheckPlayback(Decision, tag="check_playback"):
    """Ask the speaker for its position. The answer is `played`."""


class ClearSpeaker(Decision, tag="clear_speaker"):
    """Stop the sound now, to cut or to pause. The answer is `played` with `cleared`."""


# The user's turns


class UserJoined(Decision, tag="user_joined"):
    """The final is part of this user turn.

    For `last_partial` it is the latest partial, and for `same_utterance` the last `finals` that
    were set aside.
    """

    user_turn: int
    continues: int = 0
    finals: int = 0


class UserCommitted(Decision, tag="user_committed"):
    """The user's turn is over and is owed an answer."""

    user_turn: int


class SetAside(Decision, tag="set_aside"):
    """What the user said joins no user turn."""


class KeysEntered(Decision, tag="keys_entered"):
    """The last `count` keys are one entry. Unless it was `wanted`, the answer is a `user_text`.

    `ahead`: so many later keys have been pressed already, and are no part of it.
    """

    count: int
    wanted: bool = False
    ahead: int = 0


class FinalizeSpeech(Decision, tag="finalize_speech"):
    """The speech is taken to have ended: ask the ASR for its final."""


# Tools


class RunTool(Decision, tag="run_tool"):
    """Run this call, which has side effects if it is an `action`. The answer is `tool_result`."""

    call: str
    action: int = 0


class AnswerTool(Decision, tag="answer_tool"):
    """A call's one outcome: its result, an action's state, or the refusal that `reason` names.

    It also goes with the next request if it is `orphaned` (the connection that made the call is
    gone) or `late` (the user has spoken since the call).
    """

    call: str
    silent: bool = False
    action: int = 0
    orphaned: bool = False
    late: bool = False


class ActionChanged(Decision, tag="action_changed"):
    """An action is in a new state. On `confirmed`, store the intent; the answer is `claimed`."""

    action: int
    state: ActionState


class ReadBack(Decision, tag="read_back"):
    """Ask the user to confirm an action, or only ask the `short` question about it.

    The answer is a `say`, or with no TTS a `cue`.
    """

    action: int
    short: Notice | None = None


class CheckReadBack(Decision, tag="check_read_back"):
    """Compare a turn's words with the action's read-back. The answer is `read_back_checked`."""

    action: int
    short: Notice | None = None


class JudgeAnswer(Decision, tag="judge_answer"):
    """Judge all that the user has said from `user_turn` on. The answer is `consent`."""

    action: int
    user_turn: int


# Recovery


class Notify(Decision, tag="notify"):
    """Tell the user, with a fixed message. After a failure, `route` says how the call goes on."""

    notice: Notice
    failure: Failure | None = None
    route: Route | None = None


class Reconnect(Decision, tag="reconnect"):
    """Change to a new connection. For `user_control`, to one that knows nothing of the call.

    For `flush`, the old one is kept until the new one is `connected`, or the answer is
    `switch_failed`. The new one gets the microphone's last `unheard_ms`, which had no transcript.
    """

    unheard_ms: int = 0


class CloseCall(Decision, tag="close_call"):
    """The line may be dropped now."""
