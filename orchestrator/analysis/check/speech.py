"""When the user spoke, and where the bot was in its words at the time. It judges nothing."""

import re
from bisect import bisect_right

from msgspec import Struct

from orchestrator.analysis.check.call import MS, Call, Rules, Turn
from orchestrator.analysis.check.facts import SPEECH_ENDS, ends_speech
from orchestrator.text.script import fold, units
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event

# A transcript that comes later than this after a sound is not taken to be of that sound.
TRANSCRIBED_WITHIN = 2000 * MS
BREATH = 400 * MS
KEPT_CHARS = 2000

_LETTER = re.compile(r"[^\W_]")
_MASKED = re.compile("[*·＊\U0001f7b6]+")

facts = Rules()


class Place(Struct):
    """A time in a turn's audio. It runs on past the end, once the audio has."""

    turn: Turn
    at: int


class Sound(Struct, eq=False):
    """One stretch of sound, as a voice detector reported it."""

    started: i.SpeechStarted
    place: Place | None
    follows_untranscribed: bool
    """A final that comes now could be that of the sound before."""
    ended: Event | None = None
    has_final: bool = False
    is_done: bool = False
    """It has ended, and has had a final since."""

    def length(self, now: int) -> int:
        return (self.ended.t if self.ended else now) - self.started.t


class Transcript(Struct):
    """What the ASR reported, with the sound that it is of and the latest that it can have begun."""

    event: i.UserText
    sound: Sound | None
    began: int | None
    place: Place | None


class Speech(Struct):
    sound: Sound | None = None
    transcript: Transcript | None = None
    sounded: int = 0
    """The length of all the sounds that have ended."""
    mic_duration: int = 0
    loud_from: int = 0
    loud_until: int | None = None
    speaker: Turn | None = None
    """The turn that was heard last."""

    def sound_until(self, now: int) -> int:
        """The last moment at which the detector or the microphone's level showed sound."""
        ended = 0 if self.sound is None else self.sound.ended.t if self.sound.ended else now
        return max(ended, self.loud_until or 0)


class Passage(Struct):
    """Words of the bot, and the stretch of its audio that holds them."""

    text: str
    start: int
    end: int


def words_of(text: str) -> list[str]:
    return units(fold(text))


def letters(text: str) -> int:
    return len(_LETTER.findall(text))


def is_masked(text: str) -> bool:
    return _MASKED.fullmatch(text) is not None


def passages(call: Call, place: Place) -> list[Passage]:
    """The speech chunk at a place and the one before it, as far as their audio is whole.

    A model's own speech is one passage, which is whole once the model calls it complete.
    """
    turn, starts = place.turn, place.turn.chunk_starts
    whole = turn.settled is not None or (turn.complete is not None and not starts)
    total = call.duration(turn.accepted)
    if not starts:
        start = total - total * len(turn.text) // max(1, turn.text_chars)
        return [Passage(turn.text, start, total)] if whole and turn.text else []
    now = bisect_right(range(len(starts)), place.at, key=lambda n: call.duration(starts.get(n, 0)))
    return [
        Passage(turn.chunks[n], *map(call.duration, (starts[n], starts.get(n + 1, turn.accepted))))
        for n in (now - 2, now - 1)
        if n in starts and n < len(turn.chunks) and (whole or n + 1 in starts)
    ]


def _place(call: Call, t: int) -> Place | None:
    turn = call.state(Speech).speaker
    if turn is None or turn.cut:
        return None
    if turn.flowing or turn.ended:
        return Place(turn, call.duration(turn.accepted) + t - turn.plays_until)
    return Place(turn, call.duration(turn.reported or 0) + min(0, t - turn.plays_until))


@facts.on(i.SpeechStarted)
def _started(call: Call, event: i.SpeechStarted) -> None:
    speech = call.state(Speech)
    last = speech.sound
    if last is None or last.ended:
        recent = event.t - speech.sound_until(event.t) < TRANSCRIBED_WITHIN
        owed = last is not None and recent and not last.has_final
        speech.sound = Sound(event, _place(call, event.t), owed)


@facts.on(i.UserText)
def _transcribed(call: Call, event: i.UserText) -> None:
    speech = call.state(Speech)
    sound, began, place = speech.sound, None, None
    stale = sound and sound.ended and event.t - sound.ended.t > TRANSCRIBED_WITHIN
    if sound is None or sound.is_done or stale or event.typed:
        sound = None
    else:
        began, place = sound.started.t, sound.place
        sound.has_final |= event.final
        sound.is_done = event.final and (sound.ended is not None or event.end_of_turn)
    if event.typed:
        began = event.t
    elif event.audio_ms is not None and speech.mic_duration and not call.start.traits.hears:
        by_asr = min(event.t, event.t - speech.mic_duration + event.audio_ms * MS)
        if began is None or by_asr > began + BREATH:
            began, place = by_asr, _place(call, by_asr)
    if began is None:
        place = _place(call, event.t)
    speech.transcript = Transcript(event, sound, began, place)


@facts.on(*SPEECH_ENDS)
def _ended(call: Call, event: Event) -> None:
    speech = call.state(Speech)
    if speech.sound and not speech.sound.ended and ends_speech(call, event):
        speech.sound.ended = event
        speech.sounded += speech.sound.length(event.t)


@facts.on(i.MicAudio)
def _microphone(call: Call, event: i.MicAudio) -> None:
    speech = call.state(Speech)
    speech.mic_duration += event.bytes * 500_000 // event.rate
    if event.loud:
        if speech.loud_until is None or event.t - speech.loud_until > BREATH:
            speech.loud_from = event.t
        speech.loud_until = event.t


@facts.on_turn(d.QueueSpeech, d.PassText)
def _bot_words(call: Call, event: d.Decision, turn: Turn) -> None:
    cause = call.cause
    if isinstance(cause, i.SpeechChunk):
        turn.chunks.append(cause.text)
    elif isinstance(cause, i.TextChunk):
        turn.text = (turn.text + cause.text)[-KEPT_CHARS:]


@facts.on_turn(d.StartPlayback, d.PlayAudio)
def _bot_speaks(call: Call, event: d.Decision, turn: Turn) -> None:
    speech = call.state(Speech)
    last, speech.speaker = speech.speaker, turn
    if last is not turn and last is not None and last.ended:
        last.chunks, last.text = [], ""


@facts.on_turn(d.TurnEnded)
def _words_are_let_go(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    if call.state(Speech).speaker is not turn:
        turn.chunks, turn.text = [], ""
