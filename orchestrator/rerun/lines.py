"""How the caller's speech reaches the bot: as the recorded transcripts, or as the stored audio."""

from collections.abc import Sequence
from typing import Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from orchestrator.errors import ConfigError
from orchestrator.rerun.doings import is_spoken
from orchestrator.rerun.script import Move
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from turn_events import inputs as i
from turn_events.base import Event
from turn_events.log.store import StoredSession

# A voice detector or an ASR reports speech up to this long after its first sound.
LEAD_MS = 400
TRANSCRIPT_LEAD_MS = 1500
FRAME_MS = 20
# A microphone that sends nothing for long during speech counts as stalled.
TICK_S = 0.5
_TICK_RATE = 1000


class Line(Protocol):
    def open(self, session: Session, group: TaskGroup) -> None: ...

    def lead(self, move: int) -> int:
        """How many microseconds before its time a move must `begin`."""

    async def begin(self, move: int) -> None:
        """Return at the move's time."""

    def say(self, move: Move) -> None: ...


class Transcripts:
    """Says what the ASR reported. The microphone only counts time, which its reports refer to."""

    def __init__(self, has_microphone: bool) -> None:
        self._has_microphone = has_microphone
        self._sent_ms = 0
        self._places: dict[int, int] = {}
        self._speaks = anyio.CancelScope()

    def open(self, session: Session, group: TaskGroup) -> None:
        self._session, self._group, self._began = session, group, anyio.current_time()

    def lead(self, move: int) -> int:
        return 0

    async def begin(self, move: int) -> None:
        """There is nothing to lead up to it."""

    def say(self, move: Move) -> None:
        event = move.event
        if type(event) is i.MicAudio:
            length_ms = event.bytes * 500 // event.rate
            self._catch_up(length_ms)
            self._send(length_ms, loud=True)
            return
        self._catch_up()
        if isinstance(event, i.UserText | i.SpeechEnded) and event.audio_ms is not None:
            place = max(0, self._sent_ms - move.mic_ms + event.audio_ms)
            event = replace(event, audio_ms=self._places.setdefault(event.audio_ms, place))
        if isinstance(event, i.SpeechStarted | i.SpeechEnded):
            self._speaks.cancel()
        if type(event) is i.SpeechStarted and self._has_microphone:
            self._speaks = anyio.CancelScope()
            self._group.start_soon(self._keep_running, self._speaks)
        self._session.append(event)

    async def _keep_running(self, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                await anyio.sleep(TICK_S)
                self._catch_up()

    def _catch_up(self, but_ms: int = 0) -> None:
        behind_ms = round((anyio.current_time() - self._began) * 1000) - self._sent_ms - but_ms
        if self._has_microphone and behind_ms > 0:
            self._send(behind_ms, loud=False)

    def _send(self, ms: int, *, loud: bool) -> None:
        self._sent_ms += ms
        self._session.append(i.MicAudio(ms * _TICK_RATE // 500, _TICK_RATE, loud))


class StoredAudio:
    """Plays the microphone like a tape, which stops before each utterance until that is due."""

    def __init__(self, call: StoredSession, events: Sequence[Event], moves: Sequence[Move]) -> None:
        frames = {it.seq: it for it in events if type(it) is i.MicAudio}
        stored = [(frames[seq], pcm) for seq, pcm in call.samples() if seq in frames]
        if not stored:
            raise ConfigError(
                "the call has no stored audio of the caller; record it with `open_log(audio=True)` "
                "or `--audio`"
            )
        if len(stored) < len(frames) or len({frame.rate for frame in frames.values()}) > 1:
            raise ConfigError("the caller's audio is incomplete, or changes its sample rate")
        self.rate = stored[0][0].rate
        self._pcm = b"".join(pcm for _, pcm in stored)
        self._leads = {
            number: TRANSCRIPT_LEAD_MS if type(move.event) is i.UserText else LEAD_MS
            for number, move in enumerate(moves)
            if is_spoken(move.event) and move.anchor.to != "clock"
        }
        self._starts = {n: self._size(moves[n].mic_ms - ms) for n, ms in self._leads.items()}
        self._at = 0

    def open(self, session: Session, group: TaskGroup) -> None:
        group.start_soon(self._run, session)

    def lead(self, move: int) -> int:
        return self._leads.get(move, 0) * 1000

    async def begin(self, move: int) -> None:
        if move in self._starts:
            self._at = max(self._at, self._starts.pop(move))
            await anyio.sleep(self._leads[move] / 1000)

    def say(self, move: Move) -> None:
        """Today's ASR finds the words for itself."""

    async def _run(self, session: Session) -> None:
        size, due = self._size(FRAME_MS), anyio.current_time()
        resample = resampler(self.rate, session.bot.input_rate)
        while True:
            stop = next(iter(self._starts.values()), len(self._pcm))
            frame = self._pcm[self._at : min(self._at + size, stop)]
            self._at += len(frame)
            await anyio.sleep_until(due := due + FRAME_MS / 1000)
            session.hear(resample(frame.ljust(size, b"\0")))

    def _size(self, ms: int) -> int:
        return max(0, ms) * self.rate // 1000 * 2
