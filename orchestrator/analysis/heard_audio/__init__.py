"""A call's stored audio, placed in time as it was heard."""

from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct, field

from orchestrator.analysis.heard_audio.clip import Channel, Clip, sample_at
from orchestrator.analysis.heard_audio.microphone import Microphone
from orchestrator.analysis.summary import events_of
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event
from turn_events.log.store import LogError, StoredSession

__all__ = ["Channel", "Clip", "clips"]


def clips(session: StoredSession) -> Iterator[Clip]:
    """Each channel's clips in order. A call without stored audio has none."""
    pieces = session.samples()
    piece = next(pieces, None)
    microphone, speaker = Microphone(), _Speaker(session.start.sample_rate)
    samples = b""
    for event in events_of(session) if piece else ():
        if isinstance(event, i.MicAudio | i.AudioChunk):
            while piece and piece[0] < event.seq:
                piece = next(pieces, None)
            samples = piece[1] if piece and piece[0] == event.seq else b""
            if samples and len(samples) != event.bytes:
                raise LogError(f"event {event.seq}: its stored audio is not {event.bytes} bytes")
        if type(event) is i.MicAudio:
            yield from microphone.hear(event, samples)
        else:
            yield from speaker.follow(event, samples)
    yield from microphone.finish()


class _Unheard(Struct):
    """A turn's unheard audio, and for each chunk its end in the turn and when it came."""

    pcm: bytearray = bytearray()
    played: int = 0
    arrivals: deque[tuple[int, int]] = field(default_factory=deque)


class _Speaker:
    """The speaker's reports say what was heard. It plays each sample as soon as it can."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._unheard = defaultdict[int, _Unheard](_Unheard)
        self._free_at = 0

    def follow(self, event: Event, samples: bytes) -> Iterator[Clip]:
        if type(event) is d.PlayAudio or type(event) is d.QueueAudio:
            audio = self._unheard[event.turn]
            audio.pcm += samples or bytes(event.bytes)
            audio.arrivals.append(((audio.played + len(audio.pcm)) & ~1, event.t))
        elif type(event) is d.StartPlayback:
            self._free_at = max(self._free_at, sample_at(event.t, self._rate))
        elif type(event) is i.Played and event.turn in self._unheard:
            yield from self._play(event.turn, event.bytes)
        elif type(event) is d.TurnEnded and event.turn in self._unheard:
            yield from self._play(event.turn, event.played_bytes)
            del self._unheard[event.turn]

    def _play(self, turn: int, until: int) -> Iterator[Clip]:
        audio = self._unheard[turn]
        until &= ~1
        while audio.arrivals and audio.played < until:
            end, came = audio.arrivals[0]
            if end <= until:
                audio.arrivals.popleft()
            size = min(end, until) - audio.played
            at = max(self._free_at, sample_at(came, self._rate))
            clip = Clip("bot", self._rate, at, bytes(audio.pcm[:size]), turn)
            del audio.pcm[:size]
            audio.played += size
            self._free_at = clip.end
            if clip.pcm:
                yield clip
