import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.providers.a2a.text import NewText


def status(text):
    return "status", None, text


def closing(text):
    return "closing", None, text


def put(text, name="a"):
    return "artifact", name, text


def more(text, name="a"):
    return "artifact", name, text, True


def spoken(*updates):
    text = NewText()
    return "".join(text.add(*update) for update in updates) + text.finish()


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ([put("No. "), more("No. "), more("No.")], "No. No. No."),
        ([status("ha"), status("ha"), status("!")], "haha!"),
        ([status("ha"), status("ha"), put("haha")], "haha"),
        ([status("Yes"), status("Yes"), put("Yes")], "Yes"),
        ([status("Yes"), status("Yes")], "Yes"),
        ([*map(status, ["Dial ", "9", "1", "1"])], "Dial 911"),
        ([*map(status, ["Dial ", "9", "1", "1"]), closing("Bye.")], "Dial 911 Bye."),
        ([*map(status, ["Dial ", "9", "1", "1"]), put("Dial 911")], "Dial 911"),
        ([*map(status, ["No. ", "No. ", "Stop."]), put("No. No. Stop.")], "No. Stop."),
        ([*map(status, ["No. ", "No. ", "Stop.", "No. No. Stop."])], "No. Stop."),
        ([put("It is five.", "a"), put("It is five.", "b")], "It is five."),
        ([put("It is "), more("five.\n"), closing("It is five.")], "It is five.\n"),
        ([status("It"), status("It is"), status("It is five.")], "It is five."),
        ([status("It is "), put("It is five.")], "It is five."),
        ([status("Checking"), put("It is five.")], "Checking It is five."),
        ([status("Checking."), status("Found it.")], "Checking. Found it."),
        ([status("調べます。"), put("五時です。")], "調べます。五時です。"),
        ([status("The clock is slow."), put("The"), more(" time")], "The clock is slow. The time"),
        ([status("Yes or no, then."), put("Yes")], "Yes or no, then. Yes"),
        ([status("It is five."), status("Done."), put("It is five.")], "It is five. Done."),
        ([status("It is "), put("It is "), status("five."), more("five.")], "It is five."),
        ([put("It is "), status("It is "), more("five."), status("five.")], "It is five."),
        ([status("It is five."), put("It "), more("is "), more("five.")], "It is five."),
        ([put("Searching"), put("It is five.")], "Searching It is five."),
        ([put("Well. It is four."), put("Well. It is five.")], "Well. It is four. It is five."),
        ([put("One. "), put("Two. ", "b"), put("One. "), put("Two. ", "b")], "One. Two. "),
        ([("status", "m", "It is "), ("status", "m", "five."), put("It is five.")], "It is five."),
        (
            [
                *map(status, ["Let me ", "look.", "Let me look.", "It is ", "five."]),
                status("It is five."),
                put("It is five."),
            ],
            "Let me look. It is five.",
        ),
    ],
)
def test_each_piece_is_said_once(updates, expected):
    assert spoken(*updates) == expected


def test_a_rewrite_is_flagged():
    text = NewText()
    text.add(*put("It is four."))
    text.add(*put("It is four. Go."))
    assert not text.rewrote
    text.add(*put("It is five. Go."))
    assert text.rewrote


@st.composite
def split_answers(draw):
    words = draw(st.lists(st.integers(100, 999), min_size=1, max_size=12, unique=True))
    joint = draw(st.sampled_from([" ", ". ", "。", "\n"]))
    return [f"w{word}{joint}" for word in words]


STYLES = {
    "append": lambda pieces: [put(pieces[0]), *map(more, pieces[1:])],
    "replace": lambda pieces: [put("".join(pieces[: n + 1])) for n in range(len(pieces))],
    "fresh": lambda pieces: [put(piece, str(n)) for n, piece in enumerate(pieces)],
    "status": lambda pieces: [*map(status, pieces)],
    "growing": lambda pieces: [status("".join(pieces[: n + 1])) for n in range(len(pieces))],
}
REPEATS = [status, put, closing, lambda text: put(text.strip(), "last")]


@given(
    split_answers(),
    st.sampled_from(list(STYLES)),
    st.lists(st.sampled_from(REPEATS), max_size=3, unique=True),
)
def test_any_way_of_streaming_and_repeating_gives_the_answer(pieces, style, repeats):
    whole = "".join(pieces)
    assert spoken(*STYLES[style](pieces), *(repeat(whole) for repeat in repeats)) == whole
