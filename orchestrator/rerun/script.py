"""The recorded caller as a list of moves, each placed by what it waited for.

bot       |-- "Which day?" --|                  |-- "We have nine, two and ..."
caller                          |-"Friday"-|                |-"Nine"-|
                             |<>|          |    |<--------->|
                          from the `end`   |    from the start of `speech`
                                |<-------->| by the `clock`, like all within an utterance
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from orchestrator.rerun.activity import Activity
from orchestrator.rerun.doings import BREATH_US, SPEECH, Deed, is_spoken
from turn_events import inputs as i
from turn_events.base import Event, Input

# Words that begin this close to the end of a reply answer it, however long it is.
EARLY_US = 1_200_000
# Nobody reacts to a reply this quickly: they had only paused.
REACTION_US = 600_000


class Anchor(Struct, frozen=True):
    """A move comes `delay` after the move before, the start of reply number `nth`, or the end."""

    to: Literal["clock", "speech", "end"]
    delay: int
    nth: int = 0
    timeouts: int = 0
    silence: int = 0
    """The caller sat through so many `timeouts`, or for this long if today's bot has fewer."""


class Move(Struct, frozen=True):
    event: Input
    anchor: Anchor
    mic_ms: int
    begins: bool
    """It is not the continuation of some speech."""


def moves_of(deeds: Sequence[Deed], events: Sequence[Event]) -> Iterator[Move]:
    start = events[0]
    assert isinstance(start, i.SessionStarted)
    activity, voice, at = Activity(start), _Voice(), 0
    last = next((it.t for it in events if type(it) is i.Connected), 0)
    for deed in deeds:
        event, first = deed.event, at
        while at < len(events) and _precedes(events[at], event):
            at += 1
        activity.feed(events[first:at])
        begins = not voice.goes_on_with(event)
        by_clock = Anchor("clock", max(0, event.t - last))
        anchor = (begins and _anchor(activity, event.t, last, voice.resumes(event))) or by_clock
        yield Move(event, anchor, deed.mic_ms, begins)
        voice.follow(event)
        activity.note_move()
        last = max(last, deed.until)


def _precedes(event: Event, move: Input) -> bool:
    return event.t < move.t if move.seq < 0 else event.seq < move.seq


def _anchor(bot: Activity, t: int, last: int, resumes_speech: bool) -> Anchor | None:
    starts = bot.speech_starts
    if resumes_speech and starts and t - starts[0] < REACTION_US:
        return None
    ends = bot.is_done or (bot.is_finishing and bot.sound_until - t <= EARLY_US)
    if ends and bot.sound_until > last:
        return Anchor("end", t - bot.sound_until, 0, bot.timeouts, t - last)
    begun = [at for at in starts if at <= t]
    return Anchor("speech", t - begun[-1], len(begun)) if begun else None


class _Voice:
    """Whether the caller is in the middle of saying something."""

    def __init__(self) -> None:
        self._has_detector = self._speaks = self._has_partial = self._spoke_last = False
        self._loud_at = -BREATH_US

    def goes_on_with(self, event: Input) -> bool:
        if type(event) is i.UserText and event.typed:
            return False
        if type(event) is i.SpeechStarted or not isinstance(event, SPEECH):
            return self._speaks
        is_loud = event.t - self._loud_at < BREATH_US * (1 if type(event) is i.MicAudio else 5)
        has_words = isinstance(event, i.UserText | i.MicAudio)
        return self._has_detector or self._has_partial or is_loud or not has_words

    def resumes(self, event: Input) -> bool:
        return self._spoke_last and is_spoken(event)

    def follow(self, event: Input) -> None:
        self._spoke_last = is_spoken(event)
        if type(event) is i.SpeechStarted:
            self._has_detector = self._speaks = True
        elif isinstance(event, i.SpeechEnded | i.Mute):
            self._speaks = False
        elif type(event) is i.MicAudio:
            self._loud_at = event.t
        elif type(event) is i.UserText:
            self._has_partial = not event.final
            self._speaks &= not (event.final and event.end_of_turn)
