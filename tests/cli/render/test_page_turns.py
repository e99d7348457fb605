"""Finding a turn on a call's page, in Chromium: by list, by click, by key and by search."""

import pytest

import turn_events as e
from tests.cli.long_call import FAILED_TOOL, SLOW, record_long_call
from tests.cli.render.pages import chosen, chosen_turn, data_of, point, press, search, shown_range
from tests.cli.timed import flat, match, spoken, write_call
from tests.transports.talk.browser import PHONE

pytestmark = pytest.mark.full

RED = "rgb(209, 47, 59)"


@pytest.fixture(scope="module")
def long_call(tmp_path_factory):
    return record_long_call(tmp_path_factory.mktemp("long") / "calls.db", 200)


def details(page):
    return flat(page.inner_text("#details"))


def colour(page, selector):
    return page.locator(selector).first.evaluate("it => getComputedStyle(it).color")


def test_the_header_leads_to_the_slow_turn_the_failed_tool_and_the_fault(visit, long_call):
    page = visit(long_call)
    page.click(f"#alerts button:has-text('Slowest: turn {SLOW}, 2.80 s')")
    assert chosen_turn(page) == SLOW
    assert "2800 ms from the user's last sound: LLM 2500 ms, voice detector 200" in details(page)
    start, end = shown_range(page)
    assert end - start < 20
    page.click(f"#alerts button:has-text('turn {FAILED_TOOL}: tool find_order failed')")
    assert chosen_turn(page) == FAILED_TOOL
    assert "the order service is down" in details(page) and "tool_result" in chosen(page)
    for place in ("#alerts .red", "#turns .chosen .red", "#events .chosen .red", "#details .red"):
        assert colour(page, place) == RED
    page.click("#alerts button:has-text('fault (asr): the recognizer lost its connection')")
    assert "fault part=asr" in chosen(page)


def test_the_turns_sort_by_latency_and_step_by_key(visit, long_call):
    page = visit(long_call)
    press(page, "]", "]", "]", "[")
    assert chosen_turn(page) == 2
    page.click("#byLatency")
    rows = [row.split() for row in page.locator("#turns .row").all_inner_texts()]
    waits = [float(row[1]) for row in rows]
    assert waits == sorted(waits, reverse=True) and waits[0] == 2.8
    assert chosen_turn(page) == SLOW
    press(page, "ArrowDown", "]")
    assert chosen_turn(page) == int(rows[2][0])
    press(page, "s", "End")
    assert chosen_turn(page) == 200
    press(page, "PageUp")
    assert 170 < chosen_turn(page) < 195
    press(page, "Home")
    page.click("#turns .row:has-text('Order 5 has')")
    assert chosen_turn(page) == 5


def test_a_key_steps_through_the_failures_and_goes_on_from_there(visit, long_call):
    page = visit(long_call)
    press(page, "f")
    assert "fault" in chosen(page)
    press(page, "]")
    assert chosen_turn(page) == 41
    press(page, "f")
    assert chosen_turn(page) == FAILED_TOOL
    press(page, "f")
    assert "fault" in chosen(page)


def test_a_turn_that_fails_with_no_fault_is_a_failure_too(visit, tmp_path):
    page = visit(write_call(tmp_path / "c", [*match(), (7000, e.Cue("unanswered"))]))
    page.click("#failure")
    assert chosen_turn(page) == 3
    assert "with nothing to play" in details(page)
    assert colour(page, "#turns .chosen .red") == RED


def test_the_failed_tool_is_red_on_the_timeline_of_the_whole_call(visit, long_call, tmp_path):
    page = visit(long_call)
    read = "(it, at) => [...it.getContext('2d').getImageData(at.x, at.y, 1, 1).data.slice(0, 3)]"
    red = []
    for turn in data_of(tmp_path / "call.html")["turns"]:
        for tool in turn["tools"]:
            at = point(page, "tools", (tool["start"] + tool["end"]) / 2)
            if f"rgb{tuple(page.locator('#timeline').evaluate(read, at))}" == RED:
                red.append(turn["id"])
            page.click("#timeline", position=at)
            assert chosen_turn(page) == turn["id"]
    assert red == [FAILED_TOOL]


def test_a_click_on_a_bar_or_a_cut_selects_that_turn_in_a_long_call(visit, long_call, tmp_path):
    page = visit(long_call)
    turns = data_of(tmp_path / "call.html")["turns"]
    for turn in turns[3::16]:
        page.click("#timeline", position=point(page, "turns", (turn["start"] + turn["end"]) / 2))
        assert chosen_turn(page) == turn["id"]
    for turn in turns[6::14]:
        page.click("#timeline", position=point(page, "play", turn["lanes"]["play"][-1][1]))
        assert chosen_turn(page) == turn["id"]
        assert "turn_cut (barge_in)" in chosen(page)


def test_a_click_selects_its_own_turn_where_turns_overlap(visit, tmp_path):
    """The next turn opens at the moment of the cut, and the microphone is logged all the while."""
    timed = [*match(), (4005, e.Cue("third")), *spoken(5400, 400, 3), (5600, e.TurnComplete())]
    page = visit(write_call(tmp_path / "c", timed))
    for turn in data_of(tmp_path / "call.html")["turns"]:
        label = f"{turn['id']} {turn['outcome']} · {turn['label']}"
        for share in (0.02, 0.5, 0.98):
            at = point(page, label, turn["start"] + share * (turn["end"] - turn["start"]))
            page.click("#timeline", position=at)
            assert chosen_turn(page) == turn["id"]
    cut = point(page, "play", 4_005_000)
    for off in (-2, 0, 2):
        page.click("#timeline", position=cut | {"x": cut["x"] + off})
        assert (chosen_turn(page), page.inner_text("#now")) == (2, "0:04.005")
        assert "turn_cut (flush)" in chosen(page)


def test_search_folds_width_and_case_and_counts(visit, tmp_path):
    said = ["ＯＲＤＥＲ １２", "order 12", "ｶﾞｲﾄﾞ", "Straße", "x" * 300 + " needle"]
    page = visit(write_call(tmp_path / "c", [(n, e.Cue(text)) for n, text in enumerate(said)]))
    page.fill("#search", "Order 12")
    assert page.inner_text("#found") == "2 matches"
    counts = []
    for key in ("Enter", "Enter", "Enter", "Shift+Enter"):
        press(page, key)
        counts.append(page.inner_text("#found"))
    assert counts == ["1 of 2", "2 of 2", "1 of 2", "2 of 2"]
    for typed, found in [("ガイド", said[2]), ("STRASSE", said[3]), ("needle", "xxx")]:
        search(page, typed)
        assert page.inner_text("#found") == "1 of 1" and found in chosen(page)


def test_escape_leaves_the_search_and_end_goes_to_the_last_event(visit, log):
    page = visit(log)
    press(page, "/")
    page.keyboard.type("half time")
    press(page, "Enter", "Escape")
    assert "half time" in chosen(page)
    assert (page.input_value("#search"), page.inner_text("#found")) == ("", "")
    press(page, "End")
    assert "session_ended" in chosen(page)
    press(page, "Home")
    assert "session_started" in chosen(page)
    press(page, "?")
    assert page.is_visible("#keys")
    press(page, "Escape")
    assert page.is_hidden("#keys")


def test_space_plays_whatever_was_clicked_last(visit, tmp_path):
    page = visit(write_call(tmp_path / "c", [*match(), (600_000, e.Flush())]))
    for place in ("#in", "#play", "#byLatency", "#timeline", "#finding", "#events", "#details"):
        page.click(place)
        before = page.inner_text("#play")
        press(page, "Space")
        assert {before, page.inner_text("#play")} == {"Play", "Pause"}
        if page.inner_text("#play") == "Pause":
            press(page, "Space")


def test_causes_are_followed_by_keyboard(visit, log):
    page = visit(log)
    search(page, "drop_audio")
    press(page, "Escape", "Tab", "Tab", "Enter")
    assert "turn_cut (flush)" in chosen(page)
    press(page, "Space")
    assert "half time" in chosen(page)
    press(page, "b", "b")
    assert "drop_audio" in chosen(page)


@pytest.mark.parametrize("screen", [PHONE, {"width": 844, "height": 390}])
def test_on_a_phone_the_details_are_in_view_of_what_is_tapped(visit, long_call, screen):
    page = visit(long_call, viewport=screen, has_touch=True, is_mobile=True)
    for place, heading in [
        ("#alerts button:has-text('find_order')", f"Turn {FAILED_TOOL}"),
        ("#turns .row:has-text('Order 89')", "Turn 89"),
        ("#events .row:has-text('send_request') >> nth=-1", "Event "),
    ]:
        page.tap(place)
        assert page.text_content("#details h2").startswith(heading)
        box = page.locator("#details h2").first.bounding_box()
        assert 0 < box["y"] < screen["height"] - 100
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
