import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.text.read_back import was_read_back

SAME = {
    "4": ["four", "四", "４"],
    "24": ["twenty-four", "twenty four", "二十四"],
    "105": ["one hundred and five", "one hundred five", "百五", "one oh five"],
    "15,300": ["15300", "fifteen thousand three hundred", "一万五千三百", "1万5300"],
    "four": ["4"],
    "1万500": ["10500", "一万五百"],
    "100-4": ["one hundred, four"],
    "19:30": [
        "nineteen thirty",
        "7:30 p.m.",
        "seven thirty PM",
        "19時30分",
        "十九時半",
        "午後7時半",
    ],
    "19:00": ["7 pm", "19時", "nineteen o'clock"],
    "20:05": ["twenty oh five", "8:05 pm", "20時5分"],
    "2026-03-04": ["March 4th, 2026", "March fourth, twenty twenty-six", "2026年3月4日"],
    "4.25": ["four point two five", "四点二五"],
    "-4": ["minus four", "マイナス4"],
    "$40": ["forty dollars"],
    "090-1234": ["zero nine zero, one two three four", "090 1234"],
    "ann@example.com": ["Ann at example dot com"],
    "Mc Donald's": ["MCDONALDS"],
    "ラーメン": ["ﾗｰﾒﾝ", "らーめん"],
}
DIFFERENT = {
    "4": ["14", "40", "fourteen", "forty", "十四", "四十", "-4", "4.5", ".4", "", "4 4", "$4"],
    "14": ["4", "1, 4", "1.4", "forty"],
    "20, 4": ["24", "twenty-four", "204"],
    "19:30": ["19:13", "7:30", "7:30 am", "nineteen", "1930", "午前7時半"],
    "2026-03-04": ["April 3rd, 2026"],
    "4.05": ["4.5", "405", "4 05"],
    "-4": ["4"],
    "007": ["7"],
    "$40": ["€40", "40"],
    "1,000": ["1.000", "100", "ten thousand"],
    "Ann": ["Anna", "not Ann"],
}


def pairs(table):
    return [(written, said) for written, forms in table.items() for said in forms]


@pytest.mark.parametrize(("written", "said"), pairs(SAME))
def test_a_value_may_be_said_in_other_ways(written, said):
    assert was_read_back(f"Book {written}, then?", f"Sure. book {said} then")
    assert was_read_back(
        f"内容は{written}でよろしいですか？", f"はい。内容は {said} でよろしいですか"
    )


@pytest.mark.parametrize(("written", "said"), pairs(DIFFERENT))
def test_another_value_is_not_the_read_back(written, said):
    assert not was_read_back(f"Book {written} then?", f"Book {said} then?")
    assert not was_read_back(f"内容は{written}ですか？", f"内容は{said}ですか？")


@pytest.mark.parametrize(
    ("read_back", "transcript"),
    [
        ("Book for 4?", "Book for 4? Or shall I cancel?"),
        ("Book for 4?", "Book for"),
        ("Book for 4?", "for 4?"),
        ("Book for 4?", "Book for four hundred?"),
        ("4 people?", "14 people?"),
        ("4 people?", "twenty-four people?"),
        ("4 people?", "2.4 people?"),
        ("4人ですか", "十四人ですか"),
        ("Lock the door?", "Unlock the door?"),
        ("Book?", ""),
        ("?", "anything"),
        ("", ""),
    ],
)
def test_it_must_be_whole_and_last(read_back, transcript):
    assert not was_read_back(read_back, transcript)


def test_long_texts_and_numbers():
    text = "room 101 at 19:30, " * 500 + "9" * 5000
    assert was_read_back(text, f"well, {text}.")
    assert not was_read_back(text, text + "9")


PIECES = ["4", "0", "100", "19:30", "2026-03-04", "万", "四", "one ", "hundred ", *"-.,: $a点"]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_the_very_words_are_always_the_read_back(value):
    assert was_read_back(f"Book {value} then?", f"Right. Book {value} then?")
