"""Whether the words so far sound finished, however an ASR punctuates them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.text.endings import ODDS, chance_finished, signs

YES_OR_NO = "Would you like a table outside?"
PHONE = "What is your phone number?"
EMAIL = "And your email address?"
ADDRESS = "What is the delivery address?"
OPEN = "Good morning. What brings you in today?"

STYLES = {
    "as written": lambda text: text,
    "a stop on anything": lambda text: text.rstrip(",.?。、？") + ("." if text.isascii() else "。"),
    "no marks or capitals": lambda text: re.sub(r"[,?。、？]|\.(?!\w)", "", text).lower(),
}

UNFINISHED = [
    ("I need a taxi and", ""),
    ("Could you move it to the", ""),
    ("We are flying from", ""),
    ("It was on Monday, um,", ""),
    ("The reason is because", ""),
    ("My surname is", ""),
    ("I'm calling because we'll", ""),
    ("I would like to book", ""),
    ("Can you tell me", ""),
    ("Can you", ""),
    ("Yes, but", YES_OR_NO),
    ("Yes, that", YES_OR_NO),
    ("Okay, so", YES_OR_NO),
    ("Um,", YES_OR_NO),
    ("Let me check.", PHONE),
    ("One moment, please.", PHONE),
    ("Hi,", ""),
    ("Hello, this is Dana Reyes.", ""),
    ("I have a question.", ""),
    ("If the train is late", ""),
    ("five five five", ""),
    ("five five five zero one", ""),
    ("It's 415", PHONE),
    ("415-555", PHONE),
    ("four one five, five five five, twenty", PHONE),
    ("oh seven seven double", PHONE),
    ("4111 1111 1111", "Please read me the card number."),
    ("one two three four", "What is the six-digit code?"),
    ("My account number is 82", ""),
    ("It's Novak, N O V", ""),
    ("K as in kilo", "How do you spell that?"),
    ("dana dot reyes", EMAIL),
    ("dana at example", EMAIL),
    ("My email is dana at example dot", ""),
    ("It's 42", ADDRESS),
    ("42 North", ADDRESS),
    ("42 Maple", ADDRESS),
    ("予約したいんですけど、", ""),
    ("明日の午後に", ""),
    ("えーと", ""),
    ("名前は", ""),
    ("時間がないので", ""),
    ("もしもし", ""),
    ("少々お待ちください", ""),
    ("090の1234", "お電話番号をお願いします。"),
    ("ゼロキューゼロ", "お電話番号をお願いします。"),
    ("東京都港区", "ご住所をお願いします。"),
]

FINISHED = [
    ("Yes.", YES_OR_NO),
    ("Um, yeah.", YES_OR_NO),
    ("Uh-huh.", YES_OR_NO),
    ("No.", YES_OR_NO),
    ("No, thank you.", YES_OR_NO),
    ("Yes, I would.", YES_OR_NO),
    ("I don't think so.", YES_OR_NO),
    ("Is there any parking nearby?", ""),
    ("When does the next bus leave?", ""),
    ("We need a room for three.", ""),
    ("I'll take the blue one.", "Which phone do you want?"),
    ("Tomorrow at 9 am.", "When would you like to come?"),
    ("Four.", "What is the number of guests?"),
    ("Two.", "How many lines are on your phone plan?"),
    ("It was $120.", "How much was the charge on your account?"),
    ("I was born in 1984.", ""),
    ("That's all, thanks.", ""),
    ("415-555-0142.", PHONE),
    ("four one five, five five five, oh one forty two.", PHONE),
    ("one two three four five six.", "What is the six-digit code?"),
    ("94110.", "What's your zip code?"),
    ("It's Novak, N O V A K.", ""),
    ("dana at example dot com.", EMAIL),
    ("It's dana@example.org.", EMAIL),
    ("I don't have one.", EMAIL),
    ("42 Maple Street, Dayton, Ohio 45402.", ADDRESS),
    ("はい。", "ご予約でよろしいですか？"),
    ("二名で予約をお願いします。", ""),
    ("駐車場はありますか？", ""),
    ("山田です。", "お名前は何ですか？"),
    ("090-1234-5678。", "お電話番号をお願いします。"),
]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("turn", "bot_said"), UNFINISHED)
def test_an_unfinished_turn_is_below_even_odds(turn, bot_said, style):
    said = STYLES[style](turn)
    assert chance_finished(said, bot_said) < 0.45, list(signs(said, bot_said))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("turn", "bot_said"), FINISHED)
def test_a_finished_turn_is_above_even_odds(turn, bot_said, style):
    said = STYLES[style](turn)
    assert chance_finished(said, bot_said) > 0.65, list(signs(said, bot_said))


def test_an_open_question_invites_more_sentences():
    said = "My knee has been sore all week."
    assert chance_finished(said, OPEN) <= 0.5 < 0.73 <= chance_finished(said, "Where is the pain?")


def test_a_yes_is_surer_as_an_answer_to_a_yes_or_no_question():
    assert chance_finished("Yeah.", YES_OR_NO) > chance_finished("Yeah.", "Which day suits you?")


@pytest.mark.parametrize("mark", [",", "...", "…", " -"])
def test_a_comma_or_ellipsis_outweighs_a_whole_sentence(mark):
    assert chance_finished(f"We need a room for three{mark}") < 0.25


@pytest.mark.parametrize(
    "turn", ["Ich komme morgen in Berlin an", "quiero una mesa para dos", "我想订一张桌子", "да"]
)
def test_another_language_is_judged_by_its_marks_alone(turn):
    chances = [chance_finished(turn + mark) for mark in (",", "", ".", "?")]
    assert chances == sorted(set(chances))
    assert chances[1] == 0.5


_PIECES = [word for turn, _ in UNFINISHED + FINISHED for word in turn.split()] + list(".,?'²٣")
_TEXT = st.text() | st.lists(st.sampled_from(_PIECES), max_size=6).map(" ".join)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(_TEXT, _TEXT | st.sampled_from([PHONE, EMAIL, ADDRESS, "ご住所は？"]))
def test_any_text_gets_a_probability_that_other_evidence_can_move(turn, bot_said):
    assert set(signs(turn, bot_said)) <= set(ODDS)
    assert 0 < chance_finished(turn, bot_said) < 1
