"""One call as the harness sees it: the user's end, the speaker, and what reached them when."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from bench.harness.workload import (
    MIC_FRAME,
    MIC_FRAME_S,
    PARTIAL,
    VOICE_RATE,
    Workload,
    question,
)

SPEAKER_BUFFER_S = 0.04
UNDERRUN_S = 0.005


class Peer(Protocol):
    """One call on a framework. All but `hear` are what its speech recognizer emits."""

    async def hear(self, pcm: bytes) -> None: ...

    async def speech_started(self) -> None: ...

    async def partial(self, text: str) -> None: ...

    async def final(self, text: str) -> None:
        """The transcript, and then the end of speech."""


Answer = Callable[["Call"], Awaitable[Peer]]
"""Sets a framework up for a call, and returns once it is ready."""


class Reply:
    """What became of one question."""

    __slots__ = ("asked_at", "audible_at", "barged_at", "bytes", "cleared_at")

    def __init__(self) -> None:
        self.asked_at = 0.0
        self.audible_at: float | None = None
        self.barged_at: float | None = None
        self.cleared_at: float | None = None
        self.bytes = 0


class Call:
    """A framework calls `transcribe`, `play` and `clear`, and the services of `workload`."""

    def __init__(self, workload: Workload, number: int) -> None:
        self.workload = workload
        self.now = asyncio.get_running_loop().time
        self.replies: dict[int, Reply] = {}
        self.mic_frames = self.stale = self.stale_after_clear = self.underruns = 0
        self._number = number
        self._dry_at = 0.0
        self._playing: Reply | None = None
        self._uncleared: list[Reply] = []

    def transcribe(self, pcm: object) -> None:
        self.mic_frames += 1

    async def play(self, pcm: bytes | memoryview) -> None:
        """Take a frame, and block while more than 40 ms is unplayed."""
        now = self.now()
        if turn := int.from_bytes(pcm[:2], "little"):
            self._account(self.replies[turn], len(pcm), now)
        self._dry_at = max(self._dry_at, now) + len(pcm) / (2 * VOICE_RATE)
        await asyncio.sleep(max(0, self._dry_at - now - SPEAKER_BUFFER_S))

    def clear(self) -> None:
        self._dry_at = self.now()
        while self._uncleared:
            self._uncleared.pop().cleared_at = self._dry_at

    @property
    def unplayed_s(self) -> float:
        return max(0, self._dry_at - self.now())

    async def talk(self, peer: Peer, began: float) -> None:
        for act in self.workload.scripts[self._number]:
            await asyncio.sleep(max(0, began + act.at - self.now()))
            if act.kind == "final":
                reply = self.replies[act.turn] = Reply()
                reply.asked_at = self.now()
                await peer.final(question(act.turn))
                continue
            if act.kind == "barge":
                self._uncleared.append(self.replies[act.turn - 1])
                self._uncleared[-1].barged_at = self.now()
            if act.kind != "partial":
                await peer.speech_started()
            await peer.partial(PARTIAL)

    async def run_microphone(self, peer: Peer, began: float) -> None:
        due = began + MIC_FRAME_S * self._number / len(self.workload.scripts)
        while True:
            await asyncio.sleep(max(0, due - self.now()))
            await peer.hear(MIC_FRAME)
            due += MIC_FRAME_S

    def _account(self, reply: Reply, size: int, now: float) -> None:
        if reply.audible_at is None:
            reply.audible_at = now
        reply.bytes += size
        self.stale += reply.barged_at is not None
        self.stale_after_clear += reply.cleared_at is not None
        self.underruns += reply is self._playing and now > self._dry_at + UNDERRUN_S
        self._playing = reply
