"""Whether the words so far sound finished, however an ASR punctuates them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import ConfigError, Listener
from orchestrator.text.endings import ODDS, chance_finished, signs

YES_OR_NO = "Would you like a table outside?"
PHONE = "What is your phone number?"
EMAIL = "And your email address?"
ADDRESS = "What is the delivery address?"
BORN = "And your date of birth?"
A_OR_B = "Which plan, A or B?"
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
    ("Hang on, let me ask my wife.", "How many people?"),
    ("Let me just grab my calendar.", YES_OR_NO),
    ("One second, I'm looking for my card.", PHONE),
    ("Hold on, I need to find it.", PHONE),
    ("March third.", BORN),
    ("The twenty first of May.", BORN),
    ("June 4th, nineteen", BORN),
    ("My date of birth is 12 October", ""),
    ("I want to plan a", ""),
    ("Can I ask a", A_OR_B),
    ("Put it on", ""),
    ("Check my balance in", ""),
    ("Take the next turn on", ""),
    ("B for Bravo", "How do you spell that?"),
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
    ("Yes, I'd like that.", YES_OR_NO),
    ("I like it.", YES_OR_NO),
    ("It's for me.", "Who is the booking for?"),
    ("Sure, why not.", YES_OR_NO),
    ("I'd rather not.", YES_OR_NO),
    ("Plan A.", A_OR_B),
    ("A.", A_OR_B),
    ("We are at terminal A.", ""),
    ("Turn it on.", ""),
    ("I switched the router back on.", ""),
    ("I have plugged it in.", ""),
    ("Let me check, it's Monday.", "Which day?"),
    ("Let me check in.", ""),
    ("Let me speak to a person.", ""),
    ("March third.", "Which day would you like?"),
    ("March third, 1985.", BORN),
    ("The twenty first of May, nineteen ninety two.", BORN),
    ("3/4/85.", BORN),
    ("I'm fifty.", "What is your age or date of birth?"),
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


# The bot's request for a phone number, and that number's groups in words and in figures.
NUMBERS = {
    "es": (
        "¿Cuál es su número de teléfono?",
        "seis uno dos|treinta y cuatro|cinco seis|siete ocho",
        "612|345|678",
    ),
    "fr": (
        "Quel est votre numéro de téléphone ?",
        "zéro six|quatre-vingt-dix-sept|soixante et onze|dix huit|trente-deux",
        "06|97|71|18|32",
    ),
    "de": (
        "Wie ist Ihre Telefonnummer?",
        "null eins sieben eins|zwo drei vier|sechsundfünfzig sieben acht",
        "0171|234|5678",
    ),
    "pt": ("Qual é o seu telefone?", "nove meia um|dois três quatro|cinco meia um", "961|234|561"),
    "zh": ("您的手机号是多少？", "幺三八|零零一三|八零零零", "138|0013|8000"),
    "ko": ("전화번호가 어떻게 되세요?", "공일공|일이삼사|오육칠팔", "010|1234|5678"),
}


@pytest.mark.parametrize("mark", ["", "."])
@pytest.mark.parametrize("language", NUMBERS)
def test_a_phone_number_is_waited_for_until_it_is_whole(language, mark):
    asked, *forms = NUMBERS[language]
    for groups in (form.split("|") for form in forms):
        *begun, whole = (
            chance_finished(" ".join(groups[: n + 1]) + mark, asked, language)
            for n in range(len(groups))
        )
        assert max(begun) < 0.2 and whole >= 0.8, (begun, whole)


@pytest.mark.parametrize(
    ("language", "asked", "turn", "sign"),
    [
        ("es", "", "seis uno dos", "dictating"),
        ("es", "¿Su número de tarjeta?", "4111 1111 1111", "dictating"),
        ("de", "Ihre Kundennummer?", "acht zwei", "dictating"),
        ("es", "¿Número de personas?", "dos", "phrase"),
        ("es", "", "quiero cambiar mi teléfono por uno", "phrase"),
        ("fr", "Combien ?", "quatre-vingt-dix", "phrase"),
        ("ko", "", "삼월 오일", "phrase"),
    ],
)
def test_other_numbers_are_told_from_counts(language, asked, turn, sign):
    assert list(signs(turn, asked, language)) == [sign]


@pytest.mark.parametrize(
    ("language", "asked", "begun", "rest"),
    [
        ("en", PHONE, "415 555 014", "2"),
        ("en", PHONE, "1 415 555 014", "2"),
        ("en", PHONE, "one, four one five, triple five, oh one four", " two"),
        ("en", PHONE, "+33 6 39 98 12 3", "4"),
        ("en", PHONE, "+44 7700 900 12", "3"),
        ("en", PHONE, "plus forty four 7700 900 12", "3"),
        ("en", PHONE, "double oh four four 7700 900 12", "3"),
        ("en", "Your card number?", "4111 1111 1111 111", "1"),
        ("en", "Your card number?", "3782 822463 1000", "5"),
        ("ja", "お電話番号は？", "03-1234-567", "8"),
        ("ja", "お電話番号は？", "090-1234-567", "8"),
        ("ja", "お電話番号は？", "ぜろきゅうぜろの1234の567", "8"),
        ("de", NUMBERS["de"][0], "0176 1234 567", "8"),
        ("es", NUMBERS["es"][0], "+34 612 345 67", "8"),
        ("fr", NUMBERS["fr"][0], "Plus le même, 06 39 98 12 3", "4"),
        ("fr", NUMBERS["fr"][0], "plus 33 6 39 98 12 3", "4"),
        ("ko", NUMBERS["ko"][0], "010 1234 567", "8"),
        ("zh", NUMBERS["zh"][0], "幺三八零零一三八零零", "零"),
    ],
)
def test_the_start_of_a_number_tells_its_length(language, asked, begun, rest):
    assert "dictating" in signs(begun, asked, language)
    assert "dictated" in signs(begun + rest, asked, language)


def test_endings_is_true_or_false():
    with pytest.raises(ConfigError, match="endings must be True or False, not 'no'"):
        Listener(endings="no")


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
@given(_TEXT, _TEXT | st.sampled_from([PHONE, EMAIL, ADDRESS, BORN, "ご住所は？"]))
def test_any_text_gets_a_probability_that_other_evidence_can_move(turn, bot_said):
    assert set(signs(turn, bot_said)) <= set(ODDS)
    for language in ("en", "fr", "ko"):
        assert 0 < chance_finished(turn, bot_said, language) < 1
