"""The event list. An event is described from its fields, so a new type needs nothing here."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from orchestrator.analysis.browse.selection import RUN_TEXT_CHARS, Run, Step, turn_of
from orchestrator.cli.output import printable
from orchestrator.cli.render.screen import Screen, Style, clock, counted
from orchestrator.ledger.tool_outcomes import is_tool_failure
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Unknown, type_name

if TYPE_CHECKING:
    from orchestrator.analysis.browse.listing import Entry

VALUE_CHARS = RUN_TEXT_CHARS
FAILED_OUTCOMES = ("silent", "timed_out", "failed")

_STYLES: dict[type[Event], Style] = {
    **dict.fromkeys((i.Cue, i.Say, i.UserText, i.Flush, i.Interrupt, i.HangUp), "cyan"),
    **dict.fromkeys((i.Changed, i.KeyPressed, i.KeysWanted, i.AppEvent), "cyan"),
    **dict.fromkeys((i.Fault, i.Disconnected, i.RequestFailed, d.Notify, Unknown), "red"),
    **dict.fromkeys((d.TurnCut, d.DropAudio, d.Ignore, d.SetAside, i.Stall, i.OwnVoice), "yellow"),
    **dict.fromkeys((d.TurnOpened, d.TurnEnded, i.TurnComplete), "bold"),
}
_SETTINGS = ("format", "session", "started_at", "policy", "traits", "instructions", "tools")


def describe(event: Event, *, with_turn: bool = True, whole: bool = False) -> str:
    """Any event on one printable line, without its `seq` and time. `whole` shortens nothing."""
    if type(event) is Unknown:
        return printable(f"unknown event {event.name}: {_clip(event.json, whole)}")
    fields: dict[str, Any] = msgspec.to_builtins(event)
    words = [fields.pop("type")]
    for name in ("seq", "t") if with_turn else ("seq", "t", "turn"):
        fields.pop(name, None)
    if isinstance(event, d.Decision):
        fields.pop("cause", None)
        words.append(f"({fields.pop('reason')})")
    elif type(event) is i.SessionStarted and not whole:
        fields = {name: value for name, value in fields.items() if name not in _SETTINGS}
    elif type(event) is i.Changed and event.tools is not None and not whole:
        fields["tools"] = [tool.name for tool in event.tools]
    fields |= fields.pop("rules", {})
    for name, value in fields.items():
        if name == "text":
            words.append(_quoted(value, whole))
        else:
            words.append(name if value is True else f"{name}={_value(value, whole)}")
    return printable(" ".join(words))


def style_of(event: Event) -> Style:
    ended_badly = type(event) is d.TurnEnded and event.outcome in FAILED_OUTCOMES
    return "red" if ended_badly or is_tool_failure(event) else _STYLES.get(type(event), "")


def describe_run(run: Run, sample_rate: int) -> tuple[str, Style]:
    fate = style_of(run.first.decisions[0]) if run.first.decisions else ""
    return f"{_summary(run, sample_rate)}, to {clock(run.last.input.t)}", fate or "dim"


def describe_entry(entry: "Entry", sample_rate: int, whole: bool = False) -> tuple[str, Style]:
    """An entry on one printable line."""
    if entry.run and entry.run.steps > 1:
        text, style = describe_run(entry.run, sample_rate)
        return printable(text), style
    events = entry.run.first.events if entry.run else [entry.event]
    text = " → ".join(describe(event, with_turn=False, whole=whole) for event in events)
    return text, style_of(events[-1]) or ("dim" if entry.run else "")


def _summary(run: Run, sample_rate: int) -> str:
    event = run.first.input
    if isinstance(event, i.Timer | i.Played):
        checks = counted(max(run.checks, run.steps - run.checks), "playback check")
        if run.played_bytes is None:
            return checks
        return f"{checks}, {round(run.played_bytes * 500 / sample_rate)} ms played"
    words = [f"{run.steps}× {type_name(event)}"]
    if run.audio_ms:
        words.append(f"{round(run.audio_ms)} ms")
    if run.loud:
        words.append(f"({run.loud} loud)")
    if run.text:
        words.append(_quoted(run.text, whole=False))
    for fate in run.first.decisions:
        guess = ", a guess" if getattr(fate, "guess", False) else ""
        words.append(f"→ {type_name(fate)} ({getattr(fate, 'reason', '')}{guess})")
    return " ".join(words)


def _value(value: object, whole: bool) -> str:
    if isinstance(value, str):
        bare = value.isidentifier() or value.startswith(("{", "[", '"'))  # A name, or JSON.
        return _clip(value, whole) if bare else _quoted(value, whole)
    return _clip(msgspec.json.encode(value).decode(), whole)


def _quoted(text: str, whole: bool) -> str:
    return f'"{_clip(text, whole)}"'


def _clip(text: str, whole: bool) -> str:
    return text if whole or len(text) <= VALUE_CHARS else text[:VALUE_CHARS] + "…"


class EventRows:
    """Rows of seq, time, turn and event, in columns that fit the call's `last_seq` and `last_t`."""

    def __init__(self, start: i.SessionStarted, last_seq: int, last_t: int, whole: bool) -> None:
        self.screen = Screen()
        self._sample_rate = start.sample_rate
        self._seq_room = max(4, len(str(last_seq)))
        self._time_room = len(clock(last_t))
        self._whole = whole

    def print_heading(self, title: str) -> None:
        self.screen.heading(title)
        self.screen.write("event", "dim", margin=self._margin("seq", "time", "turn"))

    def print_all(self, items: Iterable[Step | Run]) -> int:
        """Returns how many there were."""
        printed = 0
        for item in items:
            printed += 1
            if isinstance(item, Run):
                first = item.first
                margin = self._margin(first.input.seq, clock(first.input.t), first.turn or "")
                self.screen.write(*describe_run(item, self._sample_rate), margin=margin)
                continue
            self.print_event(item.input, item.turn)
            for decision in item.decisions:
                self.print_event(decision, beneath=True)
        return printed

    def print_event(self, event: Event, turn: int = 0, *, beneath: bool = False) -> None:
        """A decision `beneath` its input has the same time, which is left out."""
        time = "" if beneath else clock(event.t)
        margin = self._margin(event.seq, time, turn_of(event) or turn or "")
        self.screen.write(
            describe(event, with_turn=False, whole=self._whole),
            style_of(event),
            margin=margin + "→ " if beneath else margin,
        )

    def print_remark(self, text: str) -> None:
        self.screen.write(text, "dim", margin=self._margin("", "", "") + "  ")

    def _margin(self, seq: int | str, time: str, turn: int | str) -> str:
        return f"{seq:>{self._seq_room}} {time:>{self._time_room}} {turn:>4} "
