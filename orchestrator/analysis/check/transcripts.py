"""Transcripts that were taken at face value, though the sound tells otherwise."""

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn, seconds
from orchestrator.analysis.check.speech import Speech, is_masked, letters, words_of
from turn_events import decisions as d
from turn_events import inputs as i

# Three times as fast as quick speech.
LETTERS_A_SECOND = 50
SPARE_LETTERS = 5
CLEAR_SPEECH = range(300 * MS, 2000 * MS)

rules = Rules()


class Transcripts(Struct):
    final: i.UserText | None = None
    """The last one, until the user makes another sound."""
    stale: tuple[i.UserText, i.UserText] | None = None
    """A final, and the partial that repeated it."""
    sounded: int = 0
    """How much sound there had been when words last joined a turn."""
    blank: tuple[i.UserText, int] | None = None
    """An empty final, and the length of its sound."""
    told: bool = False
    """The user has had a notice since their last words."""


@rules.on(i.SpeechStarted)
def _new_sound(call: Call, event: i.SpeechStarted) -> None:
    seen = call.state(Transcripts)
    seen.final = seen.blank = None


@rules.on(i.UserText)
def _text(call: Call, event: i.UserText) -> None:
    seen, sound = call.state(Transcripts), call.state(Speech).sound
    final, seen.stale = seen.final, None
    if event.final:
        seen.final = event
    elif final and _has_same_words(final.text, event.text):
        same_time = event.audio_ms is not None and event.audio_ms == final.audio_ms
        if same_time or (sound and sound.ended):
            seen.stale = final, event


def _has_same_words(final: str, partial: str) -> bool:
    if is_masked(final):
        return final == partial
    return bool(letters(final)) and words_of(final) == words_of(partial)


@rules.on(d.UserJoined)
def _joined(call: Call, event: d.UserJoined) -> None:
    seen = call.state(Transcripts)
    if seen.stale and event.reason == "last_partial":
        message = "A partial that repeated the last final, with no new sound, was taken as words."
        call.report("stale_partial", 0, message, *seen.stale, event)
    seen.sounded, seen.blank, seen.told = call.state(Speech).sounded, None, False


@rules.on(d.TurnCut)
def _words_cut_the_bot(call: Call, event: d.TurnCut) -> None:
    seen, speech = call.state(Transcripts), call.state(Speech)
    said = speech.transcript
    if said is None or said.event is not call.cause:
        return
    if seen.stale:
        message = "A partial that repeated the last final, with no new sound, cut the reply."
        call.report("stale_partial", 0, message, *seen.stale, event)
    sound, text = said.sound, said.event
    if sound is None or not isinstance(sound.ended, i.SpeechEnded) or event.reason != "barge_in":
        return
    length = sound.length(event.t)
    if text.audio_ms is not None and sound.ended.audio_ms is not None:
        length = (sound.ended.audio_ms - text.audio_ms) * MS  # Without the detector's delay.
    elif sound.follows_untranscribed:
        length = speech.sounded - seen.sounded
    count = len(text.text) * 2 // 3 if is_masked(text.text) else letters(text.text)
    if length > 0 and count > SPARE_LETTERS + LETTERS_A_SECOND * length // (1000 * MS):
        message = f"It was cut by {len(text.text)} characters from {seconds(length)} of sound."
        call.report("too_many_words", event.turn, message, sound.started, text, event)


@rules.on(d.SetAside)
def _nothing_was_transcribed(call: Call, event: d.SetAside) -> None:
    speech = call.state(Speech)
    said = speech.transcript
    if not (said and said.event is call.cause and said.sound) or said.event.text.strip():
        return
    sound = said.sound
    # Logs from before `noise_ms` do not always have the microphone's level.
    has_level = speech.mic_duration and "noise_ms" in call.start.policy
    is_faint = has_level and (speech.loud_until or 0) < sound.started.t
    length = sound.length(event.t)
    if isinstance(sound.ended, i.SpeechEnded) and length in CLEAR_SPEECH and not is_faint:
        call.state(Transcripts).blank = said.event, length


@rules.on(d.Notify)
def _told(call: Call, event: d.Notify) -> None:
    call.state(Transcripts).told |= event.notice != "waiting"


@rules.on_turn(d.StartPlayback)
def _plays_on(call: Call, event: d.StartPlayback, turn: Turn) -> None:
    seen = call.state(Transcripts)
    if seen.blank and event.reason == "resumed" and not seen.told:
        final, length = seen.blank
        message = f"The ASR gave no text for {seconds(length)} of speech, and it just played on."
        call.report("speech_talked_over", turn.id, message, final, event)
    seen.blank = None
