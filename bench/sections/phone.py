"""What a caller hears of each bot, and what the call costs it. Everything is on real sockets.

- The wait ends at the first audio of a reply to the whole turn. A reply to part of it does not
  count, unless it missed only a last word such as "yeah". No reply within 8 s counts as 8 s.
- A barge-in runs from the caller's first sound to `clear`, or counts as 8 s if none comes.
- A pause is talked over if the bot began to speak in it, or over the words that followed it.
- The timer that talks over as many is read off straight lines through the three timers' figures.
- CPU is of all the bot's threads while every call is up, after one call to warm it.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median, quantiles

import msgspec

from bench.phone.callers import Caller, Kind, fluent_callers, interpolate, pausing_callers
from bench.phone.outcome import PATIENCE_MS, Heard, Outcome
from bench.processes import (
    PACKAGES,
    ROOT,
    execute,
    note_version,
    progress,
    result,
    run_worker,
    venv_python,
)
from bench.trial import FRAMEWORKS, Row, Trial, across

DIALOGUE = Path(os.environ.get("BENCH_DIALOGUE", ROOT.parent / "shared" / "dialogue"))
CALLS = 4
TIMERS = {f"Timer, {ms} ms": ms for ms in (800, 1400, 2000)}
PAUSING: tuple[Kind, ...] = ("pausing", "dictating", "pausing", "noisy")
AT_ONCE = {"pipecat": 4, "livekit": 6}
"""So that each has half of a core to spare. Ours takes all of its calls at once."""
MAX_LAG_MS = 10
"""On a busier machine Pipecat falls behind its audio, and its figures are not its own."""

_EXTRAS = "deepgram,cartesia,openai,silero"
_SERVER = ("fastapi", "uvicorn", "websockets")


def replies(trial: Trial) -> Iterator[Row]:
    """Each bot has the machine to itself."""
    if not _has_dialogue():
        return
    callers = fluent_callers(DIALOGUE, CALLS, rounds=1 if trial.quick else 2)
    file = _voiced(trial, callers)
    outcomes = {bot: _ring(trial, file, len(callers), bot) for bot in FRAMEWORKS}
    yield from reply_rows(outcomes)
    yield from _checks(trial, outcomes)
    if missed := _missed(outcomes["ours"]):
        trial.failures.append(f"ours: {missed} barge-ins on the phone got no clear")


def pauses(trial: Trial) -> Iterator[Row]:
    """Pipecat has the machine to itself, and the others run two at a time."""
    if not _has_dialogue():
        return
    callers = pausing_callers(DIALOGUE, *((PAUSING, 2) if trial.quick else (PAUSING * 3, 6)))
    ring = partial(_ring, trial, _voiced(trial, callers), len(callers))
    outcomes = {"pipecat": ring("pipecat")}
    others = ("livekit", "ours", *TIMERS)
    with ThreadPoolExecutor(2) as pool:
        outcomes |= zip(others, pool.map(ring, others), strict=True)
    outcomes = {bot: outcomes[bot] for bot in (*FRAMEWORKS, *TIMERS)}
    yield from pause_rows(outcomes)
    yield from _checks(trial, outcomes)


def reply_rows(outcomes: dict[str, Outcome]) -> Iterator[Row]:
    row = partial(across, outcomes)
    yield row("Wait p50, ms", lambda it: median(_waits(it.turns)), "phone_wait")
    yield row("Wait mean, ms", lambda it: fmean(_waits(it.turns)))
    yield row("Wait p90, ms", lambda it: _p90(_waits(it.turns)))
    yield row("Barge-in p50, ms", partial(_barge_in, "barge_in"), "phone_barge_in")
    yield row("Barge-in with slow partials p50, ms", partial(_barge_in, "slow_barge_in"))
    yield row("Barge-ins", lambda it: len(_barges(it)))
    yield row("Barge-ins with no clear", _missed)
    yield row(f"CPU at {CALLS} calls, ms per call-second", lambda it: it.cpu, "phone_cpu")


def pause_rows(outcomes: dict[str, Outcome]) -> Iterator[Row]:
    row = partial(across, outcomes)
    timers = [outcomes[bot].turns for bot in TIMERS]
    curve = sorted((_talked_over(turns), fmean(_waits(turns))) for turns in timers)
    yield row("Pauses talked over, %", lambda it: _talked_over(it.turns))
    yield row("Wait p50, ms", lambda it: median(_waits(it.turns)))
    yield row("Wait mean, ms", lambda it: fmean(_waits(it.turns)))
    yield row("Wait p90, ms", lambda it: _p90(_waits(it.turns)))
    yield row(
        "Mean wait of a timer that talks over as many, ms",
        lambda it: interpolate(curve, _talked_over(it.turns)),
    )
    for kind in dict.fromkeys(PAUSING):
        name = f"{kind.capitalize()} callers"
        yield row(f"{name}: talked over, %", partial(_of_kind, kind, _talked_over))
        yield row(f"{name}: wait mean, ms", partial(_of_kind, kind, lambda it: fmean(_waits(it))))
    yield row("Pauses", lambda it: sum(len(turn.talked_over) for turn in it.turns))


def _checks(trial: Trial, outcomes: dict[str, Outcome]) -> Iterator[Row]:
    row = partial(across, outcomes)
    yield row("Turns", lambda it: len(it.turns))
    yield row("Turns unanswered", _unanswered)
    yield row("LLM requests per turn", lambda it: it.requests / len(it.turns))
    yield row("Words that did not reach the ASR", lambda it: it.words_lost)
    yield row("Harness lag p99, ms", lambda it: it.lag_p99)
    if late := [bot for bot, outcome in outcomes.items() if outcome.lag_p99 > MAX_LAG_MS]:
        trial.failures.append(f"the machine was too busy to time the calls of {', '.join(late)}")
    if unanswered := _unanswered(outcomes["ours"]):
        trial.failures.append(f"ours: {unanswered} turns on the phone got no answer")


def _waits(turns: Sequence[Heard]) -> list[float]:
    """A turn with no answer counts too, or ignoring a hard one would improve the figure."""
    return [PATIENCE_MS if turn.wait is None else turn.wait for turn in turns]


def _p90(values: list[float]) -> float:
    return quantiles(values, n=10, method="inclusive")[-1]


def _talked_over(turns: Sequence[Heard]) -> float:
    return 100 * fmean(pause for turn in turns for pause in turn.talked_over)


def _of_kind(kind: Kind, figure: Callable[[list[Heard]], float], outcome: Outcome) -> float:
    return figure([turn for turn in outcome.turns if turn.kind == kind])


def _barges(outcome: Outcome) -> list[Heard]:
    return [turn for turn in outcome.turns if turn.kind.endswith("barge_in") and turn.cut_in]


def _barge_in(kind: Kind, outcome: Outcome) -> float | None:
    clears = [turn.clear for turn in _barges(outcome) if turn.kind == kind]
    return median(PATIENCE_MS if ms is None else ms for ms in clears) if clears else None


def _missed(outcome: Outcome) -> int:
    return sum(turn.clear is None for turn in _barges(outcome))


def _unanswered(outcome: Outcome) -> int:
    return sum(turn.wait is None for turn in outcome.turns)


def _has_dialogue() -> bool:
    if not (found := DIALOGUE.is_dir()):
        progress(
            f"phone is skipped: {DIALOGUE} is absent. See BENCH_DIALOGUE in docs/internals/speed.md"
        )
    return found


def _voiced(trial: Trial, callers: list[Caller]) -> Path:
    (file := trial.new_file(".json")).write_bytes(msgspec.json.encode(callers))
    local = ("--editable", f"{ROOT}[local]")
    python = sys.executable if find_spec("piper") else venv_python("voices", *local)
    progress("  synthesising the callers")
    execute(python, "-m", "bench.phone.voices", file)
    return file


def _ring(trial: Trial, callers: Path, calls: int, bot: str) -> Outcome:
    if bot in PACKAGES:
        python = venv_python(f"{bot}-phone", *_SERVER, f"{PACKAGES[bot]}[{_EXTRAS}]")
        note_version(python, PACKAGES[bot])
        command = [str(python), "-m", "bench.phone.bots", bot]
    else:
        timer = [str(TIMERS[bot])] if bot in TIMERS else []
        command = [sys.executable, "-m", "bench.phone.bots", "ours", *timer]
    progress(f"  {bot}: {calls} calls")
    at_once = AT_ONCE.get(bot, calls)
    (folder := trial.new_file("")).mkdir()
    harness = execute(sys.executable, "-m", "bench.phone.run", callers, at_once, folder, *command)
    if bot not in PACKAGES:
        recorded = calls + 1  # One call warmed it up.
        run_worker("ours", "log", "replay_rate", folder / "calls.db", recorded)
    return result(Outcome, harness)
