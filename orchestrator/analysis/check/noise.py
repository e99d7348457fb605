"""Sound without words delays a reply or an idle prompt only for a bounded time in all."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.debts import words_wait
from orchestrator.analysis.check.speech import Speech
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

DEFAULT_NOISE = 3000 * MS
LEEWAY = 2000 * MS
# After this much calm, noise has its whole allowance again.
CALM = 10_000 * MS

rules = Rules()


class Wait(Struct):
    since: Event
    sounded: int
    """How much sound there had been by then."""


class Noise(Struct):
    reply: Wait | None = None
    """The bot has something to say or to ask for, and the user seems to have the floor."""
    held: int = 0
    """The earlier waits of the same reply."""
    idle: Wait | None = None
    """Since then, nothing but noise has happened."""
    prompts: int = 0
    muted: bool = False
    closing: bool = False


def _bound(call: Call) -> int | None:
    """The allowance, one more unbroken sound that began within it, and the wait for its words."""
    if call.threshold("waiting_ms") is None or call.start.imported:
        return None
    allowance = call.threshold("noise_ms")
    longest = 2 * (DEFAULT_NOISE if allowance is None else allowance)
    return max(longest, call.threshold("sound_ms") or 0) + words_wait(call) + LEEWAY


def _wait(call: Call, event: Event) -> Wait:
    return Wait(event, call.state(Speech).sounded)


def _delay(call: Call, wait: Wait, event: Event, sure: bool) -> int:
    """How much of a wait is down to noise. Unless `sure`, the sound may yet prove to be words."""
    speech, until = call.state(Speech), event.t
    if not sure:
        if speech.sound is None:
            return 0
        until = speech.sound.started.t
        before_it = speech.sounded - (speech.sound.length(until) if speech.sound.ended else 0)
        if 4 * (before_it - wait.sounded) > until - wait.since.t:  # Speech is denser than clatter.
            return 0
    last_sound = speech.sound_until(event.t)
    if last_sound <= wait.since.t:
        return 0
    return max(0, min(until, last_sound + words_wait(call)) - wait.since.t)


def _reply_waited(call: Call, event: Event, sure: bool) -> None:
    noise = call.state(Noise)
    wait, noise.reply = noise.reply, None
    if wait is not None and (bound := _bound(call)) is not None:
        noise.held += _delay(call, wait, event, sure)
        if noise.held > bound:
            message = f"Sound with no words held a reply back for {seconds(noise.held)}."
            call.report("held_by_noise", 0, message, wait.since, event)


def _prompt_waited(call: Call, event: Event, sure: bool) -> None:
    noise, idle, most = (
        call.state(Noise),
        call.threshold("idle_ms"),
        call.start.policy.get("idle_prompts"),
    )
    if not (noise.idle and idle and isinstance(most, int) and noise.prompts < most):
        return
    busy = call.open or call.open_calls or call.confirmed or call.lost or call.awaits_keys
    if busy or noise.muted or noise.closing or (bound := _bound(call)) is None:
        return
    if call.start.traits.starts_replies:  # It reports no speech, so a long sound may be an answer.
        bound = max(bound, (call.threshold("max_speech_ms") or 0) + words_wait(call))
    late = _delay(call, noise.idle, event, sure) - idle
    if late > bound:
        message = f"Sound with no words kept an idle prompt away for {seconds(late)}."
        call.report("held_by_noise", 0, message, noise.idle.since, event)


@rules.on(d.UserJoined, d.TurnWaits, d.ClearSpeaker, d.QueueAudio)
def _reply_waits(call: Call, event: d.Decision) -> None:
    noise = call.state(Noise)
    if isinstance(event, d.QueueAudio):
        waits = call.speech is not None and call.sound_at <= event.t
    elif isinstance(event, d.UserJoined):
        noise.prompts, waits = 0, event.reason == "words" and not event.turn
    else:
        waits = event.reason in ("user_has_floor", "user_speech")
    if waits and noise.reply is None:
        noise.reply = _wait(call, event)


@rules.on(d.UserCommitted, d.SendRequest, d.StartPlayback, d.PlayAudio)
def _reply_goes_on(call: Call, event: d.Decision) -> None:
    turn = call.turns.get(event.turn)
    if not (isinstance(event, d.SendRequest) and turn and turn.opened.reason == "speculation"):
        _reply_waited(call, event, sure=True)


@rules.on(i.UserText, i.Flush, i.Interrupt, i.HangUp, i.UserControl, i.SessionEnded)
def _waits_are_over(call: Call, event: Event) -> None:
    if isinstance(event, i.UserText) and (event.verdict == "empty" or not event.text.strip()):
        return
    noise = call.state(Noise)
    was_waiting = noise.reply is not None
    _reply_waited(call, event, sure=False)
    _prompt_waited(call, event, sure=False)
    noise.held, noise.idle = 0, _wait(call, event)
    noise.closing |= isinstance(event, i.HangUp)
    if was_waiting and isinstance(event, i.UserText):
        noise.reply = noise.idle


@rules.on(i.SpeechStarted)
def _after_a_calm(call: Call, event: i.SpeechStarted) -> None:
    if event.t - call.state(Speech).sound_until(event.t) >= CALM:
        noise = call.state(Noise)
        noise.held, noise.reply, noise.idle = 0, None, _wait(call, event)


@rules.on(d.SetAside)
def _held_no_words(call: Call, event: d.SetAside) -> None:
    if event.reason == "no_words":
        _prompt_waited(call, event, sure=True)


@rules.on(d.Notify)
def _prompted(call: Call, event: d.Notify) -> None:
    if event.notice == "idle":
        _prompt_waited(call, event, sure=True)
        call.state(Noise).prompts += 1
        _idle_anew(call, event)


@rules.on(i.Connected, i.Mute, i.ToolResult, d.ActionChanged, d.AnswerTool, d.UserCommitted)
def _idle_anew(call: Call, event: Event) -> None:
    noise = call.state(Noise)
    noise.idle = _wait(call, event)
    if isinstance(event, i.Mute):
        noise.muted = event.muted


@rules.on_turn(d.TurnEnded)
def _ended(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    noise = call.state(Noise)
    _idle_anew(call, event)
    if turn.opened.reason != "notice" and not turn.cut:
        noise.held = 0
    if len(call.open) == 1 and noise.reply and not isinstance(noise.reply.since, d.UserJoined):
        noise.reply = None  # Nothing is left to wait.
