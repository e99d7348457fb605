"""The viewer. It reads a call in slices between key presses, so it is usable at once."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Footer, Input, Static

from orchestrator.analysis.browse.listing import Listing
from orchestrator.analysis.check import Finding
from orchestrator.cli.output import printable
from orchestrator.cli.render.details import searched_words
from orchestrator.cli.render.events import describe_entry
from orchestrator.cli.render.screen import counted
from orchestrator.cli.render.waterfall import Axis
from orchestrator.cli.view import panes
from orchestrator.cli.view.lines import Lines
from orchestrator.text.script import fold
from turn_events.log.address import Address
from turn_events.log.reader import list_sessions, open_session
from turn_events.log.store import LogError, SessionInfo, StoredSession

FIRST_SLICE = 500
SLICE = 4000
REST_S = 0.005
POLL_S = 0.2
WIDE = 140
WINDOWS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 120, 300, 900, 3600)
MAX_JUMPS = 1000


class Viewer(App[None]):
    CSS_PATH = "viewer.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#events"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "Quit"),
        Binding("c", "cause", "Cause"),
        Binding("b,backspace", "jump_back", "Back"),
        Binding("n", "finding(1)", "Finding"),
        Binding("N", "finding(-1)", show=False),
        Binding("slash", "search", "Find"),
        Binding("escape", "leave_search", show=False),
        Binding("right_square_bracket", "turn(1)", "Turn", key_display="[ ]"),
        Binding("left_square_bracket", "turn(-1)", show=False),
        Binding("plus,equals_sign", "zoom(-1)", "Zoom", key_display="+-"),
        Binding("minus", "zoom(1)", show=False),
        Binding("a", "unfold", "All"),
        Binding("f", "follow", "Follow"),
        Binding("s", "sessions", "Calls"),
    ]

    def __init__(self, source: Address, session: StoredSession, follow: bool = False) -> None:
        super().__init__()
        self.ansi_theme_dark = panes.PALETTE
        self.listing = Listing(session)
        self.following = follow
        self.caught_up = False
        self._source = source
        self._infos: list[SessionInfo] = []
        self._findings: dict[int, list[Finding]] = {}
        self._jumps: list[int] = []
        self._window = WINDOWS_S.index(20)
        self._problem = ""
        self._events = Lines(self._event_line, "Events")
        self._sessions = Lines(self._session_line, "Calls")
        self._header, self._details = Static(id="header"), Static(id="details")
        self._timeline, self._search = Static(id="timeline"), Input(id="search")

    def compose(self) -> ComposeResult:
        self._timeline.border_title = "Timeline"
        self._timeline.border_subtitle = panes.legend()
        self._search.placeholder = "Enter finds the next match, Esc leaves"
        yield self._header
        yield self._timeline
        yield Horizontal(self._sessions, self._events, VerticalScroll(self._details, id="side"))
        yield self._search
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._read()
        if self.size.width >= WIDE:
            self._sessions.display = True
            self.call_after_refresh(self._list_sessions)

    def on_resize(self, _: events.Resize) -> None:
        self.call_after_refresh(self._show)

    # Reading

    @work(exclusive=True, group="call")
    async def _read(self, seq: int | None = None) -> None:
        """Read the listing, and move to `seq` once it is there. A live call is polled."""
        listing, size = self.listing, FIRST_SLICE
        while True:
            known = listing.ledger.events
            more = self._read_slice(size)
            if seq is not None and (not more or listing.at_seq(seq) < self._events.count - 1):
                self._events.move(listing.at_seq(seq))
                seq = None
            if more or not self.caught_up or listing.ledger.events > known:
                self.caught_up = self.caught_up or not more
                self._took_in()
            if not more and (listing.ledger.ended or self._problem or not self.following):
                return
            size = SLICE
            await asyncio.sleep(REST_S if more else POLL_S)

    def _read_slice(self, size: int) -> bool:
        try:
            more = self.listing.read(size)
        except LogError as error:
            self._problem, more = printable(str(error)), False
            self.notify(self._problem, severity="error", markup=False, timeout=30)
            self._show()
        self._events.resize(len(self.listing.entries))
        return more

    def _took_in(self) -> None:
        self._findings = {}
        for index, finding in self.listing.findings():
            self._findings.setdefault(index, []).append(finding)
        if self.following:
            self._events.move(self._events.count - 1)
        self._show()

    def _open(self, listing: Listing, seq: int | None = None) -> None:
        self.listing, self.caught_up, self.following, self._problem = listing, False, False, ""
        self._findings, self._jumps = {}, []
        self._events.resize(0)
        self._events.move(0)
        self._read(seq)

    @work(exclusive=True, group="sessions")
    async def _list_sessions(self) -> None:
        try:
            self._infos = await asyncio.to_thread(list_sessions, self._source)
        except LogError as error:
            self._say(str(error))
        self._sessions.resize(len(self._infos))
        ids, shown = [info.id for info in self._infos], self.listing.ledger.start.session
        self._sessions.move(ids.index(shown) if shown in ids else 0)

    # Showing

    def _event_line(self, index: int) -> Text:
        entry = self.listing.entries[index]
        return panes.event_line(self.listing, entry, self._findings.get(index, []))

    def _session_line(self, index: int) -> Text:
        info = self._infos[index]
        return panes.session_line(info, info.id == self.listing.ledger.start.session)

    def _show(self) -> None:
        listing, index = self.listing, self._events.cursor
        self._header.update(panes.header(listing, self._status()))
        if index >= len(listing.entries):
            return
        entry = listing.entries[index]
        self._details.update(Group(*panes.details(listing, entry, self._findings.get(index, []))))
        length = min(round(WINDOWS_S[self._window] * 1e6), listing.ledger.duration)
        start = max(0, min(entry.event.t - length // 2, listing.ledger.duration - length))
        axis = Axis(start, start + length, max(10, self.size.width - panes.LABEL_CELLS - 4))
        self._timeline.update(panes.timeline(listing, axis, entry.event.t))

    def _status(self) -> str:
        if self._problem:
            return "read only in part"
        if not self.caught_up:
            return "reading…"
        found = counted(sum(map(len, self._findings.values())), "finding")
        return f"following, {found}" if self.following and not self.listing.ledger.ended else found

    def _say(self, text: str) -> None:
        self.notify(printable(text), markup=False, timeout=3)

    # Moving

    def on_lines_moved(self, message: Lines.Moved) -> None:
        if message.lines is self._events:
            self.following = False
            self._show()
        elif message.chose and self._infos:
            try:
                chosen = open_session(self._source, self._infos[self._sessions.cursor].id)
                self._open(Listing(chosen))
            except LogError as error:
                self._say(str(error))
            self._sessions.display = self.size.width >= WIDE
            self._sessions.refresh()
            self._events.focus()

    def _go(self, index: int) -> None:
        self.following = False
        self._events.move(index)
        self._show()

    def _jump(self, index: int | None, otherwise: str) -> None:
        if index is None:
            self._say(otherwise if self.caught_up else f"{otherwise} so far")
            return
        self._jumps = [*self._jumps[-MAX_JUMPS:], self._events.cursor]
        self._go(index)

    def _next(self, direction: int, wanted: Callable[[int], bool]) -> int | None:
        """The nearest such entry, going round at the end."""
        here, count = self._events.cursor, self._events.count
        others = ((here + direction * step) % count for step in range(1, count + 1))
        return next(filter(wanted, others), None)

    def action_cause(self) -> None:
        entries = self.listing.entries
        places = self.listing.causes_of(entries[self._events.cursor]) if entries else []
        self._jump(next((it for it in places if it is not None), None), "The log has no cause")

    def action_jump_back(self) -> None:
        if self._jumps:
            self._go(self._jumps.pop())

    def action_finding(self, direction: int) -> None:
        self._jump(self._next(direction, self._findings.__contains__), "No findings")

    def action_turn(self, direction: int) -> None:
        entries = self.listing.entries
        self._jump(self._next(direction, lambda index: entries[index].opens_turn), "No turns")

    def action_zoom(self, steps: int) -> None:
        self._window = max(0, min(len(WINDOWS_S) - 1, self._window + steps))
        self._show()

    def action_unfold(self) -> None:
        if entries := self.listing.entries:
            unfolded = Listing(self.listing.session, whole=not self.listing.whole)
            self._open(unfolded, entries[self._events.cursor].event.seq)

    def action_follow(self) -> None:
        self.following, self._problem = not self.following, ""
        self._took_in()
        self._read()

    def action_sessions(self) -> None:
        if self._sessions.has_focus:
            self._sessions.display = False
            self._events.focus()
        else:
            self._sessions.display = True
            self._sessions.focus()
            self._list_sessions()

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    def action_leave_search(self) -> None:
        self._search.display = False
        self._events.focus()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        listing, wanted = self.listing, fold(message.value)

        def matches(index: int) -> bool:
            entry = listing.entries[index]
            text = describe_entry(entry, listing.ledger.start.sample_rate, whole=True)[0]
            return wanted in fold(f"{text}\n{searched_words(listing.ledger.turns, entry)}")

        self._jump(self._next(1, matches), "No match")
