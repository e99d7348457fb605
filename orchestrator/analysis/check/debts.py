"""While the user is owed something the line is never silent for long, and the debt ends."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.speech import BREATH, TRANSCRIBED_WITHIN, Speech
from orchestrator.analysis.check.turns import longest_wait
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# For a timer that fires late, and a speaker whose position is read only now and then.
LEEWAY = 500 * MS
# A transcript that comes this soon after a sound is of earlier speech, and more words may follow.
STILL_SPEAKING = 200 * MS

_OWED: dict[type, str] = {
    d.UserCommitted: "an answer",
    d.UserJoined: "an answer",
    d.RunTool: "a tool's result",
    i.ToolResult: "a tool's result",
    d.AnswerTool: "a tool's result",
    d.ActionChanged: "an action's outcome",
    i.Consent: "a reaction to their yes",
}

rules = Rules()


class Debt(Struct):
    owed: Event | None = None
    """What the bot's next speech is to be about."""
    running: dict[str, d.RunTool] = {}
    unsent: Event | None = None
    """A result that the model has not been asked to speak about."""
    result: Event | None = None
    """The latest that left no tool running."""
    told: int = 0
    """The `seq` of the first sound after that result went to the model."""
    during_tool: dict[int, d.TurnOpened] = {}
    """Fixed speech that was asked for while a tool ran, and has not begun."""
    notice: Turn | None = None
    quiet_since: int = 0
    moved_at: int = 0
    """When anything last happened that could lead to an answer."""
    floor_until: int = 0
    """The user may have said something, and its words are still waited for."""
    turn_failed: bool = False
    """A failure has been told since the user's last turn."""
    text_only: bool = False
    admissions: dict[int, str] = {}
    on_screen: bool = False
    """A waiting message was shown as text, and unlike speech that stays."""
    closing: bool = False
    patience: int = 0
    """The longest that any utterance has asked the end of a turn to be waited for."""
    graded: bool = False
    """The log has estimates of whether the user had finished, which can lengthen the wait."""


def words_wait(call: Call) -> int:
    """How long after a sound its words may be waited for."""
    endpoint = call.threshold("endpoint_ms") or 0
    longest = endpoint * 25 // 12 if call.state(Debt).graded else endpoint
    longest = max(longest, call.state(Debt).patience)
    return max(longest, *(call.threshold(name) or 0 for name in ("no_words_ms", "final_wait_ms")))


def is_text_only(call: Call) -> bool:
    has_tts = call.start.voices and not call.state(Debt).text_only
    return not (has_tts or call.start.traits.speaks)


def _waits_for_its_tts(notice: Turn) -> bool:
    """A second notice could be heard no sooner, and `tts_ms` ends the wait."""
    return not (notice.settled or notice.cut) and (notice.started or not notice.accepted)


@rules.on(d.Notify)
def _notified(call: Call, event: d.Notify) -> None:
    debt = call.state(Debt)
    line_is_not_silent(call, event)
    if event.failure is not None:
        debt.owed = debt.unsent = None
        debt.turn_failed = True
        failed = [it for it in debt.running.values() if it.turn == event.turn and not it.action]
        for run in failed:
            del debt.running[run.call]
        debt.text_only |= event.route == "text"
    debt.on_screen = event.notice == "waiting" and is_text_only(call)
    last = debt.notice
    if not (last and last.accepted and not (last.started or last.cut or last.ended)):
        debt.quiet_since = event.t  # Unless the notice before this one never got the speaker.
    if debt.owed and not debt.running and event.t - debt.moved_at > longest_wait(call):
        message = f"The user was still owed {_OWED[type(debt.owed)]}, and only asked to wait."
        call.report("never_answered", 0, message, debt.owed, event)


def line_is_not_silent(call: Call, event: Event) -> None:
    """`event` is about to end a silence, or the debt."""
    debt = call.state(Debt)
    owed = debt.owed or next(iter(debt.running.values()), None)
    if owed is None or (limit := call.threshold("waiting_ms")) is None or call.start.imported:
        return
    user = event.t if call.speech or call.awaits_keys else debt.floor_until
    silence = event.t - max(debt.quiet_since, call.sound_at, user)
    if silence <= limit + LEEWAY or (debt.on_screen and (call.open or debt.running)):
        return
    if debt.notice and _waits_for_its_tts(debt.notice):
        return
    debt.quiet_since = event.t
    if debt.unsent and not (call.open or debt.running):
        message = f"A tool's result came, and {seconds(silence)} later nobody had spoken of it."
        call.report("result_never_told", 0, message, debt.unsent, event)
    elif isinstance(event, i.SessionEnded) and not debt.running:
        message = f"The call ended after {seconds(silence)} of silence, owing {_OWED[type(owed)]}."
        call.report("never_answered", 0, message, owed, event)
    else:
        message = f"The user waited {seconds(silence)} for {_OWED[type(owed)]}, with no notice."
        call.report("left_in_silence", getattr(owed, "turn", 0), message, owed, event)


@rules.on(d.UserCommitted)
def _owe(call: Call, event: Event) -> None:
    debt = call.state(Debt)
    if debt.closing:
        return
    if not (debt.owed or debt.running):
        debt.quiet_since = max(debt.quiet_since, event.t)
    debt.moved_at = event.t
    if isinstance(event, d.RunTool):
        debt.running[event.call] = event
    else:
        debt.owed = event
    if isinstance(event, d.UserCommitted):
        debt.on_screen = debt.turn_failed = False


@rules.on(i.SpeechStarted, i.SpeechEnded, i.UserText, i.TurnEstimate, d.FinalizeSpeech)
def _user_makes_a_sound(call: Call, event: Event) -> None:
    line_is_not_silent(call, event)
    call.state(Debt).graded |= getattr(event, "finished", None) is not None
    call.state(Debt).floor_until = event.t + words_wait(call)


@rules.on(i.MicAudio)
def _microphone_is_loud(call: Call, event: i.MicAudio) -> None:
    if event.loud and (call.state(Speech).sound is None or call.start.traits.starts_replies):
        _user_makes_a_sound(call, event)


@rules.on(i.Connected)
def _sound_is_heard_anew(call: Call, event: i.Connected) -> None:
    """A new connection is given the sound that the old one did not transcribe."""
    speech = call.state(Speech)
    if not call.start.traits.starts_replies or (loud_until := speech.loud_until) is None:
        return
    transcribed = speech.transcript and speech.transcript.event.t > loud_until + STILL_SPEAKING
    if not transcribed and event.t - loud_until < (call.threshold("sound_ms") or 0):
        _user_makes_a_sound(call, event)


@rules.on(i.KeyPressed)
def _user_presses_a_key(call: Call, event: i.KeyPressed) -> None:
    line_is_not_silent(call, event)
    call.state(Debt).floor_until = event.t + (call.threshold("key_gap_ms") or 0)


@rules.on(i.KeysWanted, d.KeysEntered, i.Changed)
def _wait_begins_anew(call: Call, event: Event) -> None:
    debt = call.state(Debt)
    line_is_not_silent(call, event)
    debt.quiet_since = debt.moved_at = event.t


@rules.on(d.UserCommitted, d.SetAside)
def _user_is_done(call: Call, event: d.Decision) -> None:
    call.state(Debt).floor_until = event.t


@rules.on_turn(d.UserJoined)
def _provider_took_a_turn(call: Call, event: d.UserJoined, turn: Turn) -> None:
    call.state(Debt).unsent = None
    if not (turn.started or turn.cut or turn.failed or _only_acknowledges(call, event)):
        loud_until = call.state(Speech).loud_until
        if loud_until is None or event.t - loud_until > STILL_SPEAKING:
            _user_is_done(call, event)
        _owe(call, event)


def _only_acknowledges(call: Call, event: Event) -> bool:
    """A short word while the bot spoke, which a provider that takes its own turns may pass over."""
    speech, text = call.state(Speech), call.cause
    began = event.t - TRANSCRIBED_WITHIN if speech.loud_until is None else speech.loud_from
    is_short = isinstance(text, i.UserText) and text.verdict == "backchannel"
    return is_short and began <= call.sound_at + BREATH


@rules.on(i.Consent)
def _user_agreed(call: Call, event: i.Consent) -> None:
    # A turn that failed as it was committed has had its notice, before its words were judged.
    has_failed = call.state(Debt).turn_failed
    if event.answer == "yes" and not (call.start.traits.starts_replies or has_failed):
        _owe(call, event)


@rules.on(d.RunTool)
def _tool_runs(call: Call, event: d.RunTool) -> None:
    """Nobody on the line waits for a tool that the application's own cue led to."""
    turn = call.turns.get(event.turn)
    if turn is None or turn.answers or turn.opened.reason == "tool_outcome":
        _owe(call, event)


@rules.on(i.ToolResult)
def _tool_answered(call: Call, event: i.ToolResult) -> None:
    _tool_is_over(call, event, event.call, event.silent)


@rules.on(d.AnswerTool)
def _model_was_answered(call: Call, event: d.AnswerTool) -> None:
    debt = call.state(Debt)
    run = debt.running.get(event.call)
    if run and not run.action:
        _tool_is_over(call, event, event.call, event.reason != "tool_timeout")
    if not (event.silent or event.orphaned or call.start.traits.has_ids):
        debt.unsent = None  # Such a provider speaks with no further request.


@rules.on(d.ActionChanged)
def _action_was_given_up(call: Call, event: d.ActionChanged) -> None:
    if event.state == "unknown":
        for run in [it for it in call.state(Debt).running.values() if it.action == event.action]:
            _tool_is_over(call, event, run.call, event.reason == "session_ended")


def _tool_is_over(call: Call, event: Event, name: str, silent: bool) -> None:
    debt = call.state(Debt)
    if name not in debt.running:
        return
    line_is_not_silent(call, event)
    del debt.running[name]
    debt.moved_at = event.t
    debt.owed = debt.unsent = None if silent else event
    if not debt.running and isinstance(event, i.ToolResult):
        debt.result, debt.told = event, 0


@rules.on(d.SendRequest)
def _model_was_asked(call: Call, event: d.SendRequest) -> None:
    debt = call.state(Debt)
    debt.unsent, debt.moved_at = None, event.t


@rules.on(i.Say, i.Cue)
def _asks_for_patience(call: Call, event: i.Say | i.Cue) -> None:
    debt = call.state(Debt)
    debt.patience = max(debt.patience, event.rules.patience_ms * MS if event.rules else 0)


@rules.on(d.TurnOpened)
def _opened(call: Call, event: d.TurnOpened) -> None:
    debt = call.state(Debt)
    if debt.running and isinstance(call.cause, i.Say):
        debt.during_tool[event.turn] = event


@rules.on_turn(d.Synthesize, d.QueueAudio, d.TurnSettled)
def _notice_moves_on(call: Call, event: d.Decision, turn: Turn) -> None:
    if turn.opened.reason == "notice":
        debt = call.state(Debt)
        debt.notice = turn
        never_came = not turn.accepted and event.t - turn.opened.t > LEEWAY
        stalled = turn.started and event.reason == "deadline"  # It waited for its TTS until now.
        if _waits_for_its_tts(turn) or never_came or stalled:
            debt.quiet_since = event.t


@rules.on_turn(d.StartPlayback, d.PlayAudio)
def _bot_speaks(call: Call, event: d.Decision, turn: Turn) -> None:
    debt = call.state(Debt)
    line_is_not_silent(call, event)
    if debt.during_tool.pop(turn.id, None):
        _comes_before_the_result(call, event, turn)
    elif not (debt.unsent or (turn.say and turn.say.notice == "waiting")):
        debt.owed = None
        debt.told = debt.told or event.seq


def _comes_before_the_result(call: Call, event: d.Decision, turn: Turn) -> None:
    debt, say = call.state(Debt), turn.say
    if debt.running or debt.closing or debt.result is None or say is None:
        return
    if debt.result.seq < turn.opened.seq:
        return
    message = f"It began {seconds(event.t - debt.result.t)} after the tool's result."
    if say.notice == "waiting" or (debt.told and getattr(say, "aside", False)):
        call.report("waiting_after_result", turn.id, message, turn.opened, debt.result, event)
    elif debt.told and not (say.notice or say.action or "noise_ms" in call.start.policy):
        # A log this old does not say whether the tool itself asked for it.
        call.report("say_after_result", turn.id, message, turn.opened, debt.result, event)


@rules.on(i.Admitted)
def _admitted(call: Call, event: i.Admitted) -> None:
    call.state(Debt).admissions[event.service] = event.admission


@rules.on_turn(d.PassText)
def _bot_writes(call: Call, event: d.PassText, turn: Turn) -> None:
    is_slow = turn.sent and call.state(Debt).admissions.get(turn.sent.service) == "TEXT_ONLY"
    if is_text_only(call) or (is_slow and not call.start.policy.get("waiting_mode")):
        _bot_speaks(call, event, turn)


@rules.on_turn(d.TurnEnded)
def _ended(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if not event.voiced and event.heard_chars:
        _bot_speaks(call, event, turn)
    call.state(Debt).during_tool.pop(turn.id, None)


@rules.on(i.Stall)
def _loop_was_late(call: Call, event: i.Stall) -> None:
    debt = call.state(Debt)
    debt.quiet_since = max(debt.quiet_since, event.t + event.late_us)


@rules.on(i.Flush, i.Interrupt, i.HangUp, i.UserControl, i.SessionEnded)
def _forgiven(call: Call, event: Event) -> None:
    if isinstance(event, i.UserControl) and event.control in ("report", "withdraw_consent"):
        return
    line_is_not_silent(call, event)
    debt = call.state(Debt)
    debt.owed = debt.unsent = None
    debt.running.clear()
    debt.closing |= isinstance(event, i.HangUp | i.SessionEnded)
