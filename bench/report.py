"""Folds rounds and trials into medians with their spread, and writes them as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from msgspec import Struct

from bench.processes import PACKAGES
from bench.trial import Row

NAMES = {
    "ours": "Ours",
    "ours_iterating": "Ours, `async for`",
    "null": "No framework",
    "pipecat": "Pipecat",
    "livekit": "LiveKit Agents",
}


class Spread(Struct, frozen=True):
    median: float
    low: float
    high: float


class Figure(Struct, frozen=True):
    """A row over all trials. `ratio` is how many times better we are than the better peer."""

    title: str
    values: dict[str, Spread | None]
    key: str
    ratio: Spread | None


class Report(Struct, frozen=True):
    ratios: dict[str, float]
    spread: dict[str, tuple[float, float]]
    failures: list[str]
    conditions: str
    sections: dict[str, list[Figure]]


def summarize(
    trials: Sequence[dict[str, list[Row]]], failures: list[str], conditions: str
) -> Report:
    sections = {
        name: _fold_by_title(row for trial in trials for row in trial[name]) for name in trials[0]
    }
    ratios = {f.key: f.ratio for figures in sections.values() for f in figures if f.ratio}
    return Report(
        {key: round(ratio.median, 2) for key, ratio in ratios.items()},
        {key: (round(ratio.low, 2), round(ratio.high, 2)) for key, ratio in ratios.items()},
        failures,
        conditions,
        sections,
    )


def markdown(report: Report) -> str:
    parts = [report.conditions]
    for name, figures in report.sections.items():
        if figures:
            parts += f"### {name}", _table(figures)
    return "\n\n".join([*parts, *(f"FAILED: {failure}" for failure in report.failures)])


def _fold_by_title(rows: Iterable[Row]) -> list[Figure]:
    """A section with several rounds gives each row once a round."""
    alike: dict[str, list[Row]] = {}
    for row in rows:
        alike.setdefault(row.title, []).append(row)
    return [_fold(rounds) for rounds in alike.values()]


def _fold(rows: Sequence[Row]) -> Figure:
    first = rows[0]
    contenders = dict.fromkeys(who for row in rows for who in row.values)
    values = {who: _spread(row.values.get(who) for row in rows) for who in contenders}
    return Figure(first.title, values, first.key, _spread(map(_ratio, rows)) if first.key else None)


def _ratio(row: Row) -> float | None:
    """None where a figure is absent, or noise has taken a difference to zero or below."""
    ours = row.values["ours"]
    peers = [value for who, value in row.values.items() if who in PACKAGES and value is not None]
    if ours is None or not peers or min(ours, *peers) <= 0:
        return None
    return min(peers) / ours if row.better == "lower" else ours / max(peers)


def _spread(samples: Iterable[float | None]) -> Spread | None:
    taken = [sample for sample in samples if sample is not None]
    return Spread(median(taken), min(taken), max(taken)) if taken else None


def _table(figures: list[Figure]) -> str:
    columns = list(dict.fromkeys(who for figure in figures for who in figure.values))
    lines = [["", *(NAMES.get(who, who) for who in columns), "Times better"]]
    for figure in figures:
        ratio = f"**{_cell(figure.ratio)}** `{figure.key}`" if figure.ratio else ""
        lines.append([figure.title, *(_cell(figure.values.get(who)) for who in columns), ratio])
    if not any(figure.ratio for figure in figures):
        lines = [line[:-1] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(spread: Spread | None) -> str:
    if spread is None:
        return ""
    middle, low, high = map(_number, (spread.median, spread.low, spread.high))
    return middle if low == high else f"{middle} ({low} to {high})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
