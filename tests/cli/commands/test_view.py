from contextlib import asynccontextmanager

import pytest

import turn_events as e
from orchestrator.analysis.browse.listing import Listing
from orchestrator.analysis.browse.why import explain
from orchestrator.cli.view import app as viewer
from tests.cli.timed import HOSTILE, flat, hostile_call, match, run_command, write_call


@pytest.fixture
def log(tmp_path):
    return write_call(tmp_path / "calls.jsonl", match())


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.pilot.pause(1)

    async def find(self, text):
        await self.press("slash", *text, "enter", "escape")

    def pane(self, name):
        """Its text as it is drawn."""
        widget = self.app.query_one(f"#{name}")
        return "\n".join(line.text for line in widget.render_lines(widget.outer_size.region))

    @property
    def details(self):
        return flat(self.pane("details"))

    @property
    def event(self):
        return self.app.listing.entries[self.app.query_one("#events").cursor].event


@asynccontextmanager
async def viewing(path, size=(130, 40), **options):
    async with viewer.Viewer(path, e.open_session(path), **options).run_test(size=size) as pilot:
        await pilot.pause(1)
        yield Screen(pilot)


async def test_stepping_either_way_shows_the_state_at_that_point(log):
    async with viewing(log) as screen:
        assert "2 turns, 0 pending, ended" in screen.pane("header")
        await screen.press("down", "down")
        assert screen.event.text == "first"
        assert "pending turns 1 turn 1 waiting for output" in screen.details
        await screen.press("up")
        assert "pending turns 0" in screen.details
        await screen.press("end")
        assert "session_ended" in screen.pane("events")
        assert "session_started" not in screen.pane("events")
        await screen.press("home", "]", "]")
        assert (type(screen.event), screen.event.turn) == (e.TurnOpened, 2)


async def test_causes_lead_from_dropped_audio_to_the_flush_and_back(log):
    async with viewing(log) as screen:
        await screen.find("DROP_audio")
        dropped = screen.event
        assert "A scene flush discarded the turn." in screen.details
        await screen.press("c")
        assert type(screen.event) is e.TurnCut
        await screen.press("c")
        assert screen.event.label == "half time"
        await screen.press("c", "b", "b")
        assert screen.event is dropped


async def test_search_finds_a_reply_that_came_in_pieces(log):
    async with viewing(log) as screen:
        await screen.find("absent")
        assert screen.event.seq == 0
        await screen.find("long pass")
        assert (type(screen.event), screen.event.turn) == (e.TurnOpened, 2)


async def test_the_next_finding_is_explained(log):
    async with viewing(log) as screen:
        await screen.press("n")
        assert screen.event.t == 100_000
        assert "early_turn_complete" in screen.details
        assert "never stop reading at turnComplete" in screen.details


async def test_the_timeline_zooms_round_the_cursor(log):
    async with viewing(log) as screen:
        assert "1 Kick off now." in screen.pane("timeline")
        await screen.find("half time")
        await screen.press("+", "+", "+", "+")
        timeline = screen.pane("timeline")
        assert "Kick" not in timeline
        deliver, play = timeline.splitlines()[5:7]
        assert deliver.index("░") == play.index("X") == pytest.approx(70, abs=2)


async def test_unfolding_keeps_the_place(log):
    async with viewing(log) as screen:
        await screen.find("drop_audio")
        seq = screen.event.seq
        await screen.press("a")
        assert screen.event.seq == seq
        await screen.press("down")
        assert (screen.event.seq, type(screen.event)) == (seq + 1, e.DropAudio)


async def test_another_call_can_be_opened(log):
    write_call(log, [(0, e.Cue("from the later call"))], session="later")
    async with viewing(log, size=(100, 24)) as screen:
        assert "from the later call" in screen.pane("events")
        await screen.press("s")
        await screen.app.workers.wait_for_complete()
        await screen.press("up", "enter")
        assert 'cue "first"' in screen.pane("events")


async def test_a_live_log_is_followed_until_the_user_moves(log):
    lines = log.read_bytes().splitlines(keepends=True)
    cue = next(n for n, line in enumerate(lines) if b'"second"' in line)
    flush = next(n for n, line in enumerate(lines) if b'"half time"' in line)
    log.write_bytes(b"".join(lines[:cue]))
    async with viewing(log, follow=True) as screen:
        assert "following" in screen.pane("header")
        log.write_bytes(b"".join(lines[:flush]))
        await screen.press()
        assert 'cue "second"' in screen.pane("events")
        await screen.press("up")
        held = screen.event
        log.write_bytes(b"".join(lines))
        await screen.press()
        assert screen.event is held
        await screen.press("f")
        assert type(screen.event) is e.SessionEnded
        assert "pending turns 0" in screen.details


async def test_the_first_screen_comes_before_the_call_is_read(log, monkeypatch):
    monkeypatch.setattr(viewer, "FIRST_SLICE", 20)
    monkeypatch.setattr(viewer, "REST_S", 1000)
    async with viewing(log) as screen:
        assert "reading…" in screen.pane("header")
        assert 'cue "first"' in screen.pane("events")
        assert screen.app.listing.entries[-1].event.t < 1_000_000


async def test_a_damaged_log_is_shown_as_far_as_it_goes(log):
    log.write_bytes(log.read_bytes().replace(b'"session_ended"', b"[/oops]"))
    async with viewing(log) as screen:
        assert "read only in part" in screen.pane("header")
        assert 'cue "first"' in screen.pane("events")


@pytest.mark.parametrize("size", [(200, 50), (20, 6)])
async def test_escape_codes_and_markup_are_text(tmp_path, size):
    text = f"[/]<script>{HOSTILE}[@click=app.quit]日本語"
    async with viewing(hostile_call(tmp_path / "c", text), size) as screen:
        await screen.app.workers.wait_for_complete()
        await screen.press("slash", *"[/]")
        drawn = ""
        for _ in range(8):
            await screen.press("enter")
            drawn += "".join(map(screen.pane, ("header", "timeline", "calls", "events", "details")))
        assert drawn.replace("\n", "").isprintable()
        if size[0] > 100:
            assert r"[/]<script>\x1b[2J[bold]x[/bold]\u202e\r\nend.[@click=app.quit]" in drawn


def test_each_entry_has_the_state_and_causes_that_why_gives(log):
    call = e.open_session(log)
    listing = Listing(call)
    while listing.read(7):
        pass
    assert 20 < len(listing.entries) < listing.ledger.events / 5
    for entry in listing.entries:
        assert entry.state == explain(call, entry.event.seq).state
        for (_, cause), place in zip(entry.causes, listing.causes_of(entry), strict=True):
            held = listing.entries[place]
            assert held.event == cause or (held.run and held.event.seq <= cause.seq)


def test_there_is_no_state_after_the_core_diverges(log):
    log.write_text(log.read_text().replace('"outcome":"flushed"', '"outcome":"completed"'))
    listing = Listing(e.open_session(log))
    listing.read()
    assert listing.entries[0].state
    assert listing.entries[-1].state is None
    assert "diverges from the log at event" in listing.core.problem


def test_it_needs_a_terminal_and_its_extra(log, capsys, monkeypatch):
    assert "needs a terminal" in run_command(capsys, "view", log, code=2)
    monkeypatch.setattr("orchestrator.runtime.extras.find_spec", lambda name: None)
    assert 'pip install ".[view]"' in run_command(capsys, "view", log, code=2)


def test_a_recorders_log_is_not_said_to_diverge_from_the_core(tmp_path):
    listing = Listing(e.open_session(write_call(tmp_path / "c.jsonl", match(), host="pipecat")))
    listing.read()
    assert "what pipecat decided" in listing.core.problem
    assert {entry.state is None for entry in listing.entries} == {True}
