"""The audio that has had no transcript yet, for whichever ASR comes next."""

from collections import deque
from collections.abc import Iterator

from orchestrator.runtime.microphone import is_loud

# More than a long sentence and the time that a batch ASR may take over it.
LONGEST_MS = 40_000
# Of audio with no sound in it, this much is kept: speech begins faintly.
QUIET_MS = 1000
# An ASR places the end of speech before the last of its sound.
TAIL_MS = 200
# A final that comes this soon after it was asked for covers only what came before.
ANSWER_MS = 1000


class Backlog:
    """Places are in bytes from the call's first frame, unless they are named `_ms`."""

    def __init__(self, rate: int) -> None:
        self.start = self.end = 0
        self.held = False
        """It may hold speech."""
        self._per_ms = rate / 500
        self._frames: deque[bytes] = deque()
        self._loud_until = self._asked_at = 0
        self._speech_ends: deque[int] = deque(maxlen=64)

    def ms(self, place: int) -> int:
        return int(place / self._per_ms)

    @property
    def has_stopped(self) -> bool:
        """A final was asked for, and no audio has come since."""
        return self._asked_at == self.end

    def add(self, pcm: bytes, loud: bool) -> None:
        if not pcm:
            self._asked_at = self.end
            if self._frames and not self._frames[-1]:
                return
        self._frames.append(pcm)
        self.end += len(pcm)
        if loud:
            self.held, self._loud_until = True, self.end
        self._drop(self.end - (LONGEST_MS if self.held else QUIET_MS) * self._per_ms)

    def since(self, place: int) -> Iterator[bytes]:
        at = self.start
        for frame in list(self._frames):
            if at >= place:
                yield frame
            at += len(frame)

    def first_sound_ms(self) -> int | None:
        at = self.start
        for frame in self._frames:
            if is_loud(frame):
                return self.ms(at)
            at += len(frame)
        return None

    def note_speech_end(self, audio_ms: int) -> None:
        self._speech_ends.append(audio_ms)

    def note_final(self, began_ms: int | None) -> None:
        """A final says only where it began, and the user may have gone on since it ended."""
        ends = (ms for ms in self._speech_ends if began_ms is not None and ms > began_ms)
        if (ended_ms := next(ends, None)) is not None:
            self.release(ended_ms * self._per_ms)
        elif self.end - ANSWER_MS * self._per_ms < self._asked_at > self.start:
            self.release(self._asked_at)
        else:
            self.clear()

    def clear(self) -> None:
        self.release(self.end)

    def release(self, place: float) -> None:
        self._drop(place)
        self.held = self._loud_until > place + TAIL_MS * self._per_ms

    def _drop(self, place: float) -> None:
        frames = self._frames
        while frames and self.start + len(frames[0]) <= place:
            self.start += len(frames.popleft())
