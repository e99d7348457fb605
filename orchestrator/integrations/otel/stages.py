"""Each turn as stages in time, with the measures that `stats` gives. Times are microseconds."""

from collections.abc import Iterator

from msgspec import Struct

from orchestrator.analysis.stats_turns import TurnMeasures, measure, moments
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.records import TurnRecord

STALE_WAIT = 30_000_000
"""How long a cut turn is kept after its end, since its last stale output is one of its measures."""

Attributes = dict[str, str | int | float | bool]


class Stage(Struct):
    name: str
    start: int
    end: int
    attributes: Attributes = {}
    moments: dict[str, int] = {}
    failed: bool = False


def over(ledger: Ledger) -> list[TurnRecord]:
    """The turns of a ledger that forgets to which nothing more is likely to happen."""
    turns = (ledger.turns[number] for number in sorted(ledger.finished))
    return [turn for turn in turns if _is_over(turn, ledger.duration)]


def _is_over(turn: TurnRecord, now: int) -> bool:
    waited = turn.timings.cut is None or now >= (turn.timings.ended or 0) + STALE_WAIT
    return waited and all(tool.answer for tool in turn.tools)


class TurnTrace:
    """One turn of a ledger that measures: the `whole` of it, its `stages` and its `measures`."""

    def __init__(self, ledger: Ledger, turn: TurnRecord, words: bool) -> None:
        self._turn, self._words = turn, words
        self._speaks, self._now = ledger.start.traits.speaks, ledger.duration
        self._end = self._now if turn.timings.ended is None else turn.timings.ended
        at = moments(turn, ledger.start.traits)
        self.measures = measure(turn, at)
        asked_at = at.get("request", at.get("first_event"))
        self.stages = [*self._asr(), *self._llm(asked_at), *self._voice(), *self._tools()]
        times = [turn.timings.opened, self._end, *at.values()]
        times += (t for stage in self.stages for t in (stage.start, stage.end))
        attributes = _summary(turn, self.measures) | self._said(detail=turn.detail)
        failed = turn.outcome in ("failed", "timed_out")
        self.whole = Stage("turn", min(times), max(times), attributes, at, failed)

    def _asr(self) -> Iterator[Stage]:
        user = self._turn.user
        if user and user.began is not None and user.transcribed is not None:
            transcript = self._said(transcript=self._turn.prompt)
            yield Stage("asr", user.began, user.transcribed, transcript)

    def _llm(self, start: int | None) -> Iterator[Stage]:
        if start is None:
            return
        turn, times = self._turn, self._turn.timings
        outputs = (
            times.generation_complete or times.turn_complete,
            times.last_audio if self._speaks else None,
        )
        done = max(filter(None, outputs), default=times.cut or self._end)
        counts: Attributes = {
            "gen_ai.usage.input_tokens": turn.input_tokens,
            "gen_ai.usage.output_tokens": turn.output_tokens,
            "voice.retries": turn.retries,
        }
        attributes = {key: count for key, count in counts.items() if count}
        attributes["gen_ai.operation.name"] = "generate_content" if self._speaks else "chat"
        attributes |= self._said(prompt=turn.prompt, text=turn.text)
        yield Stage("llm", start, max(start, done), attributes)

    def _voice(self) -> Iterator[Stage]:
        turn, times = self._turn, self._turn.timings
        by_tts = turn.chunks or (turn.received_bytes and not self._speaks)
        if by_tts and turn.voiced:
            start = times.first_chunk or times.first_text or times.opened
            received: Attributes = {"voice.audio.received_ms": turn.audio_received_ms}
            yield Stage("tts", start, max(start, times.last_audio or self._end), received)
        if times.first_played is not None:
            played: Attributes = {"voice.audio.played_ms": turn.audio_played_ms}
            played |= self._said(heard_text=turn.heard_text)
            yield Stage("playback", times.first_played, max(times.first_played, self._end), played)

    def _tools(self) -> Iterator[Stage]:
        for tool in self._turn.tools:
            end = self._now if tool.answered_at is None else tool.answered_at
            attributes: Attributes = {"gen_ai.tool.name": tool.call.name}
            attributes["gen_ai.operation.name"] = "execute_tool"
            attributes |= self._said(arguments=tool.call.arguments, result=tool.result)
            yield Stage("tool", tool.call.t, end, attributes, failed=tool.failed)

    def _said(self, **texts: str) -> Attributes:
        """The one way by which words reach a span."""
        return {f"voice.{name}": text for name, text in texts.items() if text and self._words}


def _summary(turn: TurnRecord, measures: TurnMeasures) -> Attributes:
    attributes: Attributes = {
        "voice.turn.origin": turn.origin,
        "voice.turn.outcome": turn.outcome or "open",
        "voice.audio.dropped_ms": turn.audio_dropped_ms,
    }
    if turn.reason:
        attributes["voice.turn.reason"] = turn.reason
    latencies = measures.latencies.items()
    return attributes | {f"voice.latency.{name}_ms": value / 1000 for name, value in latencies}
