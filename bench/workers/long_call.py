"""Hours of one call on the virtual clock: what it holds in memory, and what each turn costs."""

import asyncio
import gc
import sqlite3
import sys
import time
from collections.abc import AsyncIterator, Sequence
from logging import Logger
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from bench.workers.record import CALLS_AT_ONCE, REPLY, SCENE_S
from orchestrator import Bot, Request, Session, open_log, tool
from orchestrator.runtime.ports import LlmOutput
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.voice import voice
from turn_events import Log, SpeechEnded, SpeechStarted, ToolCall, UserText

KINDS = ("gemini", "openai", "cascade")
TURNS_PER_SCENE = 4
FRAME_MS = 250
CHUNK_MS = 300
SCORE = "Give the score"
EARLY = "Finish early"

_SERVERS = ("orchestrator.testing.gemini", "orchestrator.testing.openai")


class Stretch(NamedTuple):
    """The CPU time includes the simulated provider's. The rest is as the stretch ends."""

    turn_ms: float
    held_bytes: int
    held_references: int
    history_bytes: int


def stretches(kind: str, db: str, minutes: str, count: str, audio: str = "") -> list[Stretch]:
    """One call of `count` stretches, each `minutes` long."""

    async def call() -> list[Stretch]:
        async with open_log(db, audio=bool(audio)) as log, Session(_bot(kind), log=log) as session:
            return [await _stretch(session, int(minutes)) for _ in range(int(count))]

    return run_virtual(call())


def faulty_call(db: str, minutes: str) -> None:
    """Its last turn alone has a turnComplete ahead of its audio."""

    async def call() -> None:
        async with open_log(db) as log, Session(_bot("gemini"), log=log) as session:
            await _stretch(session, int(minutes))
            await session.cue(EARLY).finished()

    run_virtual(call())


def short_calls(db: str, calls: str) -> None:
    """Each has one turn, with a tool."""

    async def call(log: Log) -> None:
        async with Session(_bot("gemini"), log=log) as session:
            await session.cue(SCORE).finished()

    async def write() -> None:
        async with open_log(db) as log:
            for _ in range(int(calls) // CALLS_AT_ONCE):
                await asyncio.gather(*(call(log) for _ in range(CALLS_AT_ONCE)))

    run_virtual(write())


async def _stretch(session: Session, minutes: int) -> Stretch:
    call, scenes = session._entered, minutes * 60 // SCENE_S
    began, turns = time.process_time(), 0
    for _ in range(scenes):
        turns += await _scene(session)
        # The virtual clock would outrun the disk.
        if call.recording is None or not await call.recording.sync():
            raise RuntimeError("the recording stopped")
    if turns != scenes * TURNS_PER_SCENE:
        raise RuntimeError(f"{scenes} scenes had {turns} turns")
    turn_ms = (time.process_time() - began) * 1000 / turns
    seen: set[int] = set()
    history = _reachable(
        seen, call.ledger.history, call.ledger.users.messages, call.ledger.transcript
    )
    held = _reachable(seen, session, asyncio.get_running_loop())
    references = sum(len(_referents(it)) for it in held)  # A table's bytes grow only in steps.
    held_bytes, history_bytes = (sum(map(sys.getsizeof, it)) for it in (held, history))
    return Stretch(turn_ms, held_bytes, references, history_bytes)


async def _scene(session: Session) -> int:
    """A turn with a tool, a flushed one, the cue after it, and a question. Counts the turns."""
    first = session.cue(SCORE)
    await _hear(session, 8)
    session.cue("Describe the corner")
    await _hear(session, 2)
    session.flush_scene("replay")
    session.cue("Describe the replay")
    await _hear(session, 9)
    await _ask(session)
    await _hear(session, 9)
    return session._entered.state.playback.last_spoken - (await first.finished()).id + 1


async def _ask(session: Session) -> None:
    if session.bot.realtime:
        await _hear(session, 2, mark=1)
        return
    session.append(SpeechStarted())
    await _hear(session, 2, mark=1)
    session.append(SpeechEnded())
    session.append(UserText("Who scored?", end_of_turn=True))


async def _hear(session: Session, seconds: int, mark: int = 0) -> None:
    rate = session.bot.input_rate
    frame = voice(mark, FRAME_MS, rate) if mark else bytes(rate * FRAME_MS // 500)
    for _ in range(seconds * 1000 // FRAME_MS):
        session.hear(frame)
        await asyncio.sleep(FRAME_MS / 1000)


@tool(read_only=True)
async def score() -> str:
    """The score so far."""
    return "2-1"


def _bot(kind: str) -> Bot:
    if kind == "cascade":
        return Bot(llm=_answer, tts=_speak, tools=[score])
    server = (
        gemini.SimulatedGemini(_gemini_reply)
        if kind == "gemini"
        else openai_realtime.SimulatedRealtime(_openai_reply)
    )
    return Bot(realtime=server.provider(), tools=[score])


def _gemini_reply(cue: str) -> gemini.Reply:
    if cue == EARLY:
        return gemini.Reply(REPLY.text, REPLY.audio_ms, complete="early")
    use = ("score", dict[str, object]()) if cue == SCORE else None
    return gemini.Reply(REPLY.text, REPLY.audio_ms, chunk_ms=CHUNK_MS, tool=use, mark=1)


def _openai_reply(cue: str) -> openai_realtime.Reply:
    spoken = openai_realtime.Reply(REPLY.text, REPLY.audio_ms, chunk_ms=CHUNK_MS, mark=1)
    if cue == SCORE:
        return openai_realtime.Reply("", tools=[("score", {})], then=lambda _: spoken)
    return spoken


async def _answer(request: Request) -> AsyncIterator[LlmOutput]:
    if request.messages[-1].text == SCORE:
        yield ToolCall(request.id, "score", "{}")
        return
    for word in REPLY.text.split():
        await asyncio.sleep(0.025)
        yield f"{word} "


async def _speak(text: str) -> AsyncIterator[bytes]:
    for _ in text.split():
        await asyncio.sleep(0.05)
        yield voice(1, CHUNK_MS)


async def _acknowledge(request: Request) -> AsyncIterator[str]:
    yield "Right."


PROMPT_BOT = Bot(llm=_acknowledge)
"""It has no voice and no waits, so a run in real time takes only its CPU time."""


async def _know_everything(request: Request) -> AsyncIterator[str]:
    for piece in ("Four, at five, in Lisbon. ", "How many? ", "京都、横浜、5時、何名ですか。"):
        yield piece


PASSING_BOT = Bot(llm=_know_everything)
"""It answers at once, with the words that every starter scenario of the gate asks for."""


def _reachable(seen: set[int], *roots: object) -> list[object]:
    """Each object that can be reached, and is not yet `seen`."""
    objects, unvisited = [], list(roots)
    while unvisited:
        found = unvisited.pop()
        if id(found) not in seen and not _is_foreign(found):
            seen.add(id(found))
            objects.append(found)
            unvisited += _referents(found)
    return objects


def _referents(found: object) -> Sequence[object]:
    """The garbage collector does not look into the structs that hold a call's state."""
    return astuple(found) if isinstance(found, Struct) else gc.get_referents(found)


def _is_foreign(found: object) -> bool:
    """What calls share, such as code and a module's globals, or what a simulated server keeps."""
    if isinstance(found, type | ModuleType | FunctionType | CodeType | Logger | Bot):
        return True
    if isinstance(found, int | sqlite3.Connection):
        return True  # Integers are shared only while small, and SQLite prunes its cursors in steps.
    if isinstance(found, dict):
        return "__spec__" in found
    return type(found).__module__.startswith(_SERVERS)
