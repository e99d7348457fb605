import pytest

from orchestrator.text.echo import DETECTOR_LAG_MS, Playing
from orchestrator.text.language import BUILT_IN, language_of
from orchestrator.text.verdicts import Context, Listener
from turn_events import UserText

LISTENER = Listener()
SAID = "Your order won't arrive on Tuesday, I know now. ご注文は火曜日に届きます。"


def judged(text, final=True, listener=LISTENER, **context):
    listener.judge(said := UserText(text, final), Context(**context))
    return said


def judge(text, final=True, **context):
    return judged(text, final, **context).verdict


def playing(marked, silent_ms=0):
    """`|` marks where the bot was when a voice detector reported the speech."""
    return Playing(*marked.split("|"), silent_ms, DETECTOR_LAG_MS)


@pytest.mark.parametrize("final", [True, False])
@pytest.mark.parametrize(
    ("verdict", "text"),
    [
        (verdict, text)
        for verdict, texts in {
            "empty": "| |...|。|♪|[BLANK_AUDIO]|(cough) [noise]|（咳）|<unk>|*sighs*",
            "backchannel": "なるほど|うんうん|はい、はい|へえー|へぇ〜|ﾅﾙﾎﾄﾞ|ハイ。|えーっと"
            "|あ、そうですか|そう です ね|はーい|uh-huh|Mm-hmm.|yeah, okay|Yeahhh!|ＯＫ|Oh, I see"
            "|ハイ。|うーん|(laughs) right|Mmmm|Right?|okay?",
            "words": "違う|いいえ|ううん|ウウン|うぅん|はい、いや4人で|はい、いいえ|え？|いや"
            "|ほー、ううん|そうじゃない|no|wait|stop|yes, but|huh?|hmm?|uh-uh|Mm-mm|ohm|4|(4)"
            "|はい？|待って|yesterday|not right",
        }.items()
        for text in texts.split("|")
    ],
)
def test_verdicts(verdict, text, final):
    assert judge(text, final=final) == verdict


@pytest.mark.parametrize("code", BUILT_IN)
def test_every_listed_phrase_is_a_backchannel(code):
    listener, phrases = LISTENER.in_language(code), language_of(code).backchannels
    assert {judge(phrase, listener=listener) for phrase in phrases} == {"backchannel"}


@pytest.mark.parametrize("text", ["なる", "はい、なるほ", "oka", "yeah I", "got"])
def test_the_start_of_a_backchannel_is_one_only_while_it_can_grow(text):
    assert (judge(text, final=False), judge(text, final=True)) == ("backchannel", "words")


def test_the_list_can_be_replaced():
    listener = Listener({"D'accord", "嗯"})
    verdicts = [judge(text, listener=listener) for text in ("d’accord", "嗯嗯", "yeah")]
    assert verdicts == ["backchannel", "backchannel", "words"]


@pytest.mark.parametrize(
    ("before", "text", "as_partial", "as_final"),
    [
        ("order", "your order wont", "echo", "echo"),
        (" on", "ARRIVE, on tuesday!", "echo", "echo"),
        ("曜", "火曜日に届き", "echo", "echo"),
        ("sday", "Tuesday", "echo", "words"),
        ("曜", "火曜日", "echo", "words"),
        (" on", "arrive on Tue", "echo", "words"),
        ("now.", "no", "words", "words"),
        ("order", "our order won't", "echo", "echo"),
        ("order", "your daughter won't arrive on Tuesday", "echo", "echo"),
        ("order", "your order is late", "words", "words"),
        ("order", "your order won't arrive on 3", "words", "words"),
        (" on", "arrive on Tuesday? No, Monday", "words", "words"),
        (" now", "your order wont", "words", "words"),
        ("order", "I know now", "words", "words"),
    ],
)
def test_case_20_the_words_being_played_are_echo(before, text, as_partial, as_final):
    at = playing(SAID.replace(before, f"|{before}", 1))
    assert (judge(text, False, playing=at), judge(text, playing=at)) == (as_partial, as_final)


@pytest.mark.parametrize(
    ("at", "verdict"),
    [
        (playing("By car or on t|he big bus? Both are quick."), "echo"),
        (playing("By car or on the big b|us?"), "words"),
        (playing("By car or on the big bus?|", silent_ms=100), "words"),
    ],
)
def test_a_choice_in_the_bots_words_is_told_from_echo_by_when_it_began(at, verdict):
    assert judge("On the big bus.", playing=at) == verdict


@pytest.mark.parametrize(
    ("at", "text", "verdict"),
    [
        (playing("Shall I put you thro|ugh?"), "Yes.", "answer"),
        (playing("Shall I put you through? It m|ay take a minute or two."), "Yeah", "answer"),
        (playing("Shall I put you through?|", silent_ms=9000), "OK", "answer"),
        (playing("おつなぎしましょ|うか。"), "はい", "answer"),
        (
            playing("Shall| I put you through to the surgery on the first floor?"),
            "OK",
            "backchannel",
        ),
        (playing("Why? Because the surgery is on the f|irst floor."), "OK", "backchannel"),
        (playing("Any pain|, or dizziness, or trouble breathing?"), "Yes.", "answer"),
        (playing("Any pain|, or dizziness, or trouble breathing?"), "Yeah.", "backchannel"),
        (playing("Say yes if you want a call.| Otherwise stay on the line."), "OK", "answer"),
        (playing("明日でよろしいですね。担|当は田中です。"), "はい", "answer"),
        (playing("I will put you through, OK? It| may take a minute."), "OK", "backchannel"),
        (playing("Any pain|, or dizziness, or trouble breathing?"), "Yes.", "answer"),
        (playing("Any pain|, or dizziness, or trouble breathing?"), "Yeah.", "backchannel"),
        (playing("Say yes if you want a call.| Otherwise stay on the line."), "OK", "answer"),
        (playing("明日でよろしいですね。担|当は田中です。"), "はい", "answer"),
        (playing("I will put you thro|ugh."), "OK", "backchannel"),
    ],
)
def test_short_words_at_the_end_of_a_question_answer_it(at, text, verdict):
    assert judge(text, playing=at) == verdict


@pytest.mark.parametrize(
    ("text", "sound_ms", "verdict"),
    [
        ("Thank you for watching!", 120, "too_many_words"),
        ("ご視聴ありがとうございました", 300, "too_many_words"),
        ("Thank you for watching!", 700, "words"),
        ("Stop.", 80, "words"),
    ],
)
def test_words_must_fit_in_their_sound(text, sound_ms, verdict):
    assert judge(text, sound_ms=sound_ms) == verdict


@pytest.mark.parametrize(
    ("text", "anew"),
    [("send the", True), ("Don't charge my card, send", False), ("do not charge my cart", False)],
)
def test_later_text_that_lacks_a_partials_words_begins_anew(text, anew):
    assert judged(text, earlier_partial="Do not charge my card").anew == anew


@pytest.mark.parametrize(
    ("text", "previous", "final", "verdict"),
    [
        ("book a table", "Book a table. [noise]", True, "repeat"),
        ("４人です", "4人です。", True, "repeat"),
        ("book a table", "Book a table.", False, "repeat"),
        ("book a cable", "Book a table.", False, "repeat"),
        ("book a table for two", "Book a table.", False, "words"),
        ("book a table now", "Book a table.", True, "words"),
        ("1.5", "15", True, "words"),
        ("ビール", "ビル", True, "words"),
    ],
)
def test_repeats(text, previous, final, verdict):
    assert judge(text, final=final, previous=previous) == verdict
