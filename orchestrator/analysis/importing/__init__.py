"""Turns another client's recorded traffic into a log, through the same codec and core."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.analysis.importing.client import Happening, RecordedClient
from orchestrator.analysis.importing.frame_logs import Connection, Frame, read_connections
from orchestrator.analysis.offline import OfflineCall
from orchestrator.errors import ConfigError, ServiceError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord
from orchestrator.providers import gemini
from orchestrator.providers.network.secrets import scrubber
from orchestrator.providers.openai import realtime as openai_realtime
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.ports import KeepHeard, Samples, Setup
from orchestrator.text.verdicts import Context
from turn_events import inputs as i
from turn_events.base import Input
from turn_events.decisions import Decision
from turn_events.log.store import Log, LogError

# For recordings without times: a model takes a while to answer, and then streams.
ANSWER_GAP_US = 400_000
FRAME_GAP_US = 10_000
FRAMES_PER_SYNC = 500
OPENING_FRAMES = 10


_TwoWayCodec = gemini.GeminiCodec | openai_realtime.OpenAIRealtimeCodec


class _Dialect(NamedTuple):
    codec: Callable[[], _TwoWayCodec]
    traits: i.Traits
    explain_close: Callable[[int, str], ServiceError]


_DIALECTS: dict[str, _Dialect] = {
    "gemini": _Dialect(gemini.GeminiCodec, gemini.TRAITS, gemini.explain_close),
    "openai": _Dialect(
        openai_realtime.OpenAIRealtimeCodec, openai_realtime.TRAITS, openai_realtime.explain_close
    ),
}


class _Close(Struct):
    code: int = 1006
    reason: str = ""


class Traffic(Struct):
    """One connection. `happenings` decodes it anew each time."""

    start: i.SessionStarted
    happenings: Callable[[], Iterator[Happening]]


def read_traffic(path: Path, source: str) -> list[Traffic]:
    """Every connection to `source` in a file. Nothing is stored, so a bad file leaves no trace."""
    if source not in _DIALECTS:
        raise ConfigError(f"--from must be one of {', '.join(_DIALECTS)}, not {source}")
    found = [_traffic(frames, source) for frames in read_connections(path)]
    calls = [traffic for traffic in found if traffic is not None]
    if not calls:
        raise ConfigError(f"{path}: holds no WebSocket frames of a {source} call; check --from")
    return calls


async def store_traffic(traffic: Traffic, log: Log) -> Ledger:
    """Playback was not recorded, so it is that of an ideal speaker, up to any truncate."""
    failures: list[str] = []
    # With ids, a turn settles as soon as it is complete, so its rounds are not needed.
    ledger = Ledger(traffic.start, measure=not traffic.start.traits.has_ids)
    recording = log.record(traffic.start.session, failures.append)
    client = RecordedClient(traffic.happenings() if traffic.start.traits.can_truncate else ())

    def observe(event: Input, decisions: list[Decision], samples: bytes) -> None:
        recording.append(event, decisions, samples)
        ledger.feed((event, *decisions))
        client.observe(event, decisions)

    call = OfflineCall(traffic.start, observe, client.reports)
    call.append(traffic.start)
    for count, (t, happened, samples) in enumerate(traffic.happenings(), 1):
        call.run_until(t)
        for event in client.inputs(t, happened):
            call.append(event, samples)
        if count % FRAMES_PER_SYNC == 0 and not await recording.sync():
            break
    # If time went on, a provider whose next frame was simply not recorded would seem to stall.
    if not any(map(_awaits_provider, ledger.turns.values())):
        call.run_out()
    call.append(i.SessionEnded("closed"))
    await recording.close()
    if failures:
        raise LogError(failures[0])
    return ledger


def _awaits_provider(turn: TurnRecord) -> bool:
    """Otherwise a turn that has not settled is only waiting out its last audio."""
    complete = turn.rounds and turn.rounds[-1].completes and all(it.answer for it in turn.tools)
    return turn.timings.settled is None and not complete


def _traffic(frames: Connection, source: str) -> Traffic | None:
    dialect = _DIALECTS[source]
    codec = dialect.codec()
    opening = islice(frames(), OPENING_FRAMES)
    found = [it for frame in opening if (it := codec.read_setup(frame.data))]
    model, setup = found[-1] if found else ("", Setup())
    traits = replace(dialect.traits, speaks=codec.recorded_audio)
    bot = Bot(traits=traits, instructions=setup.instructions)
    origin = next((frame.at for frame in frames() if frame.at is not None), None)
    happenings = partial(_happenings, frames, origin, dialect, bot)
    says_nothing = i.Fault | i.Disconnected | i.AppEvent
    if not found and all(isinstance(it, says_nothing) for _, it, _ in happenings()):
        return None
    start = replace(
        bot.first_event(),
        provider=source,
        model=model,
        tools=tuple(setup.tools),
        imported=True,
        estimated_times=origin is None,
    )
    return Traffic(start, happenings)


def _happenings(
    frames: Connection, origin: float | None, dialect: _Dialect, bot: Bot
) -> Iterator[Happening]:
    codec = dialect.codec()
    t = gap = 0
    for frame in frames():
        if frame.at is None or origin is None:
            t += gap
        else:
            t = max(t, round((frame.at - origin) * 1_000_000))
        gap = FRAME_GAP_US
        for event, samples in _meaning(frame, codec, dialect, bot):
            yield t, event, samples
            gap = max(gap, _gap_after(event))
    yield t, i.AppEvent(i.END_OF_RECORDING), b""


def _meaning(
    frame: Frame, codec: _TwoWayCodec, dialect: _Dialect, bot: Bot
) -> Iterator[tuple[Input | KeepHeard, bytes]]:
    if frame.direction == "close":
        yield from _closing(frame, dialect)
        return
    sent = frame.direction == "sent"
    for item in codec.read_sent(frame.data) if sent else codec.decode(frame.data):
        if isinstance(item, Samples) and sent:
            yield i.MicAudio(len(item.pcm), item.rate, is_loud(item.pcm)), item.pcm
        elif isinstance(item, Samples):
            yield i.AudioChunk(len(item.pcm), item.rate, item.request), item.pcm
        elif isinstance(item, i.UserText):
            bot.listener.judge(item, Context())
            yield item, b""
        elif isinstance(item, Input | KeepHeard):
            yield item, b""


def _closing(frame: Frame, dialect: _Dialect) -> Iterator[tuple[Input, bytes]]:
    try:
        close = msgspec.json.decode(frame.data, type=_Close)
    except msgspec.DecodeError:
        close = _Close()
    if close.code != 1000:
        error = dialect.explain_close(close.code, close.reason)
        yield i.Disconnected(error.failure, scrubber(None, "")(str(error))), b""


def _gap_after(event: Input | KeepHeard) -> int:
    if isinstance(event, i.MicAudio):
        return event.bytes * 500_000 // event.rate
    return ANSWER_GAP_US if isinstance(event, i.Cue | i.ToolResult | i.TurnComplete) else 0
