"""Carries out the core's decisions about audio, on a speaker."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import TypeVarTuple

from msgspec import Struct, field

from orchestrator.runtime.loggable import diagnose
from orchestrator.runtime.ports import Speaker
from turn_events import decisions as d
from turn_events.base import Input
from turn_events.inputs import Fault, Played

Args = TypeVarTuple("Args")


class _Buffer(Struct):
    """One turn's audio that has not been heard yet, in whole samples."""

    frames: deque[bytes] = field(default_factory=deque)
    offset: int = 0
    spare: bytes = b""

    def add(self, pcm: bytes) -> bytes:
        if self.spare or len(pcm) & 1:
            pcm = self.spare + pcm
            whole = len(pcm) & ~1
            pcm, self.spare = pcm[:whole], pcm[whole:]
        if pcm:
            self.frames.append(pcm)
        return pcm

    def discard_before(self, offset: int) -> None:
        while self.frames and self.offset < offset:
            frame = self.frames.popleft()
            gone = min(len(frame), offset - self.offset)
            self.offset += gone
            if gone < len(frame):
                self.frames.appendleft(frame[gone:])


class Player:
    """A pause is a clear: the unheard rest is kept here, and played again to resume."""

    def __init__(self, speaker: Speaker, append: Callable[[Input], None]) -> None:
        self._speaker = speaker
        self._append = append
        self._buffers: defaultdict[int, _Buffer] = defaultdict(_Buffer)
        self._turn = 0
        self._origin = 0

    def carry_out(self, decisions: list[d.Decision], samples: bytes) -> None:
        """`samples` are those of the input that the decisions are about."""
        for decision in decisions:
            if type(decision) is d.PlayAudio:
                if pcm := self._buffers[decision.turn].add(samples):
                    self._attempt(self._speaker.play, pcm)
            elif type(decision) is d.QueueAudio:
                self._buffers[decision.turn].add(samples)
            elif type(decision) is d.StartPlayback:
                self._turn = decision.turn
                self._attempt(self._start, self._buffers[decision.turn])
            elif type(decision) is d.CheckPlayback:
                self.report()
            elif type(decision) is d.ClearSpeaker:
                self.silence()
                self.report(cleared=True)
            elif type(decision) is d.TurnEnded:
                self._buffers.pop(decision.turn, None)

    def silence(self) -> None:
        self._attempt(self._speaker.clear)

    def position(self) -> int:
        """How many bytes of the audible turn have been played by now."""
        return self._speaker.position() - self._origin

    def report(self, *, cleared: bool = False) -> None:
        """Append how much of the audible turn has been played."""
        if (buffer := self._buffers.get(self._turn)) is not None:
            self._attempt(self._discard_heard, buffer)
            self._append(Played(self._turn, buffer.offset, cleared))

    def _start(self, buffer: _Buffer) -> None:
        self._origin = self._speaker.position() - buffer.offset
        for frame in buffer.frames:
            self._speaker.play(frame)

    def _discard_heard(self, buffer: _Buffer) -> None:
        buffer.discard_before(self.position() & ~1)

    def _attempt(self, use_speaker: Callable[[*Args], None], *args: *Args) -> None:
        """The speaker is the user's code, so its error is an input and not the call's end."""
        try:
            use_speaker(*args)
        except Exception as error:
            self._append(Fault("speaker", diagnose(error, "speaker")[1]))
