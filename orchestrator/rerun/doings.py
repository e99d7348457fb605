"""Picks out of a log what the caller, the application and the tools did. The rest was the bot."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from orchestrator.ledger.ledger import Ledger
from orchestrator.text.messages import PRESSED, SAY_EXACTLY
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event, Input

SPEECH = (i.SpeechStarted, i.SpeechEnded, i.UserText, i.TurnEstimate, i.MicAudio)
SECRET_KEY = "0"
BREATH_US = 400_000
# With no voice detector, so many loud frames before a transcript count as its speech.
LOUD_FRAMES = 35

_OF_TOOLS = (i.Say, i.Changed, i.KeysWanted, i.HangUp)
_OF_APP = (*_OF_TOOLS, i.Cue, i.Flush, i.Interrupt, i.ActionControl, i.Mute, i.UserControl)
_BEFORE_KEYS = PRESSED.partition("{")[0]


@dataclass
class Deed:
    """An input from outside. A whole utterance that is given as text lasted `until`."""

    event: Input
    until: int
    mic_ms: int = 0
    """How much audio the microphone had sent."""


@dataclass
class ToolRun:
    """`deeds` are what the tool did with its call, each so long after the one before."""

    call: i.ToolCall
    since: int
    deeds: list[tuple[int, Input]] = field(default_factory=list)
    result: i.ToolResult | None = None
    last_wait: int = 0


class Doings:
    """With `as_text`, each turn of the user is one typed utterance, as a realtime model needs."""

    def __init__(self, events: Sequence[Event], ledger: Ledger, *, as_text: bool) -> None:
        self.deeds: list[Deed] = []
        self.tool_runs: list[ToolRun] = []
        self._calls: dict[str, i.ToolCall] = {}
        self._running: dict[str, ToolRun] = {}
        self._keys: list[Deed] = []
        self._loud: deque[Deed] = deque(maxlen=LOUD_FRAMES)
        self._mic_us = 0
        self._keys_are_typed = self._said_goodbye = False
        self._by_level = not any(type(it) is i.SpeechStarted for it in events)
        for event in events:
            if isinstance(event, Input):
                self._input(event)
            elif type(event) is d.RunTool and (call := self._calls.get(event.call)):
                self._running[event.call] = ToolRun(call, event.t)
                self.tool_runs.append(self._running[event.call])
            elif type(event) is d.KeysEntered:
                self._keys_entered(event)
            elif isinstance(event, d.Decision) and event.reason in ("tool_timeout", "withdrawn"):
                self._given_up(event)
            elif type(event) is d.Notify:
                self._said_goodbye = event.notice == "goodbye"
        if as_text:
            self.deeds = [it for it in self.deeds if not is_spoken(it.event)]
            self.deeds += _utterances(ledger)
        self.deeds.sort(key=lambda deed: deed.event.t)

    def _input(self, event: Input) -> None:
        if type(event) is i.MicAudio:
            self._frame(event)
        elif isinstance(event, SPEECH):
            self._speech(event)
        elif type(event) is i.KeyPressed:
            key = event.key or ("#" if event.last else SECRET_KEY)
            self._keys.append(self._add(replace(event, key=key)))
        elif type(event) is i.ToolCall:
            self._calls[event.call] = event
        elif type(event) is i.ToolResult and (run := self._running.pop(event.call, None)):
            run.result, run.last_wait = event, event.t - run.since
        elif type(event) is i.SessionEnded:
            self._add(event)
        elif isinstance(event, _OF_APP) and not self._is_the_bots(event):
            self._applications(event)

    def _add(self, event: Input) -> Deed:
        self.deeds.append(deed := Deed(event, event.t, self._mic_us // 1000))
        return deed

    def _frame(self, frame: i.MicAudio) -> None:
        self._mic_us += frame.bytes * 500_000 // frame.rate
        if frame.loud and self._by_level:
            if self._loud and frame.t - self._loud[-1].until > BREATH_US:
                self._loud.clear()
            self._loud.append(Deed(frame, frame.t, self._mic_us // 1000))

    def _speech(self, event: Input) -> None:
        if type(event) is i.UserText and event.typed and self._keys_are_typed:
            keys = event.text.removeprefix(_BEFORE_KEYS)[:-1]
            if event.text.startswith(_BEFORE_KEYS):  # The log has these keys only here.
                for deed, key in zip(reversed(self._keys), reversed(keys), strict=False):
                    deed.event = replace(deed.event, key=key)
            self._keys_are_typed = False
            return
        self.deeds += self._loud
        self._loud.clear()
        self._add(event)

    def _keys_entered(self, event: d.KeysEntered) -> None:
        self._keys_are_typed = not event.wanted and event.reason not in ("closing", "session_ended")
        for run in self._running.values():
            if event.wanted and run.deeds and type(run.deeds[-1][1]) is i.KeysWanted:
                run.since = event.t

    def _given_up(self, event: d.Decision) -> None:
        """A result may still come, but what happens until then is no longer the tool's doing."""
        for name, run in self._running.items():
            if type(event) is d.ActionChanged or getattr(event, "call", None) == name:
                run.last_wait = event.t - run.since or 1

    def _is_the_bots(self, event: Input) -> bool:
        if isinstance(event, i.Say | i.Cue):
            return bool(event.notice or event.action)
        if type(event) is i.UserControl:
            return event.control in ("report", "withdraw_consent")
        return type(event) is i.HangUp and self._said_goodbye

    def _applications(self, event: Input) -> None:
        goodbye = type(event) is i.Cue and event.text.startswith(SAY_EXACTLY)
        run = next((it for it in reversed(self._running.values()) if not it.last_wait), None)
        if run and (goodbye or isinstance(event, _OF_TOOLS)):
            run.deeds.append((event.t - run.since, event))
            run.since = event.t
        else:
            self._add(event)


def is_spoken(event: Input) -> bool:
    return isinstance(event, SPEECH) and not (type(event) is i.UserText and event.typed)


def _utterances(ledger: Ledger) -> Iterator[Deed]:
    """A provider may stop or answer before it has given any words, so those times count too."""
    asked = {turn.answers: turn.timings.opened for turn in reversed(ledger.turns.values())}
    stopped = ("barge_in", "provider_cut")
    cuts = deque(it.timings.cut or 0 for it in ledger.turns.values() if it.reason in stopped)
    typed = {it.t for it in ledger.marks if type(it) is i.UserText}
    last = 0
    for number, message in ledger.users.messages.items():
        times = ledger.users.turn(number)
        if times.transcribed is None or not message.text.strip():
            continue
        signs = [times.began, times.transcribed, asked.get(number)]
        while cuts and cuts[0] <= times.transcribed:
            signs.append(cut if (cut := cuts.popleft()) > last else None)
        began = max(last, min(at for at in signs if at is not None))
        last = max(began, times.stopped or began)
        if times.transcribed not in typed:
            yield Deed(i.UserText(message.text, end_of_turn=True, typed=True, t=began), last)
