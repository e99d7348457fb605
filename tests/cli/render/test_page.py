import re
import stat
from base64 import b64decode

import pytest

from orchestrator.testing.voice import voices_in
from tests.cli.render.pages import chosen, data_of, search, shown_range
from tests.cli.timed import HOSTILE, flat, hostile_call, run_command, write_call
from tests.transports.talk.browser import PHONE

SCRIPT = "</script><script>window.ran=1</script><img src=x onerror=window.ran=1><!--$script"


def sounds_of(page):
    parts = re.findall(r'data-at="(\d+)" data-count="\d+">(.*?)<', page.read_text())
    return [(int(at) / 24, *voices_in(b64decode(pcm))) for at, pcm in parts]


def test_the_page_is_private_and_holds_only_the_audio_that_was_heard(html, log):
    page = html(log)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert sounds_of(page) == [(1100, (1, 1200)), (3400, (2, 605))]
    assert not re.search(r"https?:|\bsrc=|\bhref=|unsafe-", page.read_text())


def test_filters_narrow_the_events_the_findings_and_the_audio(html, log):
    assert [it["kind"] for it in data_of(html(log))["findings"]] == ["early_turn_complete"]
    page = html(log, "--turn", 2, "--since", 3500)
    data = data_of(page)
    assert ([turn["id"] for turn in data["turns"]], data["findings"]) == ([2], [])
    assert min(entry[1] for entry in data["entries"]) == data["start"] == 3_500_000
    assert sounds_of(page) == [(3500, (2, 505))]


def test_audio_past_the_limit_is_left_out_with_a_warning(html, log, monkeypatch):
    monkeypatch.setattr("orchestrator.cli.render.page.MAX_AUDIO_BYTES", 48 * 1210)
    page = html(log)
    assert sounds_of(page) == [(1100, (1, 1200))]
    assert "audio stops near 0:03.400" in data_of(page)["warning"]


def test_words_cannot_leave_their_element(html, tmp_path):
    page = html(hostile_call(tmp_path / "c", SCRIPT + HOSTILE))
    assert not re.search("<img|<script>|<!--|\x1b|\u202e", page.read_text())
    assert SCRIPT in data_of(page)["title"]


def test_bad_uses_are_refused(capsys, log, tmp_path):
    for options, said in [
        ([log], "would overwrite"),
        ([tmp_path / "x.html", "--json"], "--html takes no"),
        ([tmp_path / "x.html", "--turn", 9], "there is no turn 9"),
    ]:
        assert said in run_command(capsys, "show", log, "--html", *options, code=2)
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.full
def test_search_causes_and_findings_move_one_cursor(visit, log):
    page = visit(log)
    search(page, "DROP_audio")
    assert page.inner_text("#now") == "0:04.010"
    page.click("#cause")
    assert "turn_cut (flush)" in chosen(page)
    page.click("#details .link")
    assert "half time" in chosen(page)
    page.keyboard.press("n")
    assert "never stop reading at turnComplete" in page.inner_text("#details")
    page.keyboard.press("ArrowUp")
    assert chosen(page).endswith("0:00.100 1 turn_complete")
    page.click(".row:has-text('connected')")
    assert "pending turns 0" in flat(page.inner_text("#details"))
    search(page, "absent")
    assert page.inner_text("#found") == "No match"


@pytest.mark.full
def test_the_timeline_zooms_moves_and_seeks(visit, log):
    page = visit(log)
    assert shown_range(page) == (0, 5.98)
    whole = page.locator("#timeline").screenshot()
    page.click("#in")
    assert shown_range(page) == (0, 2.99)
    assert page.locator("#timeline").screenshot() != whole
    page.hover("#timeline")
    page.mouse.down()
    page.mouse.move(0, 200, steps=3)
    page.mouse.up()
    start, end = shown_range(page)
    assert (start, end - start) == (pytest.approx(1.65, abs=0.1), pytest.approx(2.99, abs=0.002))
    page.click("#timeline")
    assert start < float(page.inner_text("#now")[2:]) < end
    page.mouse.wheel(0, -400)
    page.wait_for_selector(f"#timeline:not([aria-label*='{start:06.3f}'])")
    assert start < shown_range(page)[0] < shown_range(page)[1] < end
    page.click("#fit")
    assert shown_range(page) == (0, 5.98)


@pytest.mark.full
def test_playback_starts_at_the_cursor_and_carries_it_along(visit, log):
    page = visit(log)
    search(page, "play_audio")
    assert page.inner_text("#now") == "0:01.110"
    page.click("#play")
    page.wait_for_selector("#details:has-text('flushed')")
    first, second = page.evaluate("sounds")
    assert (first["mark"], first["offset"], first["seconds"]) == pytest.approx((1, 0.01, 1.2))
    assert (second["mark"], second["offset"], second["seconds"]) == pytest.approx((2, 0, 0.605))
    assert second["when"] - first["when"] == pytest.approx(3.4 - 1.11)
    page.wait_for_selector("#play:has-text('Play')")
    assert page.inner_text("#now") == "0:05.980"


@pytest.mark.full
def test_hostile_words_show_as_text(visit, tmp_path):
    page = visit(hostile_call(tmp_path / "c", SCRIPT + HOSTILE))
    search(page, "user_text")
    for place in ("#title", "#facts", "#alerts", "#details", "#events .chosen"):
        assert SCRIPT + r"\x1b[2J[bold]x[/bold]\u202e" in page.text_content(place)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


@pytest.mark.full
def test_a_page_with_nothing_to_show_fits_a_phone(visit, tmp_path):
    path = write_call(tmp_path / "c", [])
    for options in ([], ["--type", "cue"], ["--since", "9s"]):
        page = visit(path, *options, viewport=PHONE)
        page.click("#timeline")
        page.keyboard.type(" cn+sf[]b")
        page.keyboard.press("End")
        assert page.is_disabled("#play")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
