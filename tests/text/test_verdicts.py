import pytest

from orchestrator.text.verdicts import BACKCHANNELS, Listener

judge = Listener().judge
SAID = "Your order won't arrive on Tuesday, I know now. ご注文は火曜日に届きます。"


@pytest.mark.parametrize("final", [True, False])
@pytest.mark.parametrize(
    ("verdict", "text"),
    [
        (verdict, text)
        for verdict, texts in {
            "empty": "| |...|。|♪|[BLANK_AUDIO]|(cough) [noise]|（咳）|<unk>|*sighs*",
            "backchannel": "なるほど|うんうん|はい、はい|へえー|へぇ〜|ﾅﾙﾎﾄﾞ|ハイ。|えーっと"
            "|あ、そうですか|そう です ね|はーい|uh-huh|Mm-hmm.|yeah, okay|Yeahhh!|ＯＫ|Oh, I see"
            "|ハイ。|うーん|(laughs) right|Mmmm",
            "words": "違う|いいえ|ううん|ウウン|うぅん|はい、いや4人で|はい、いいえ|え？|いや"
            "|ほー、ううん|そうじゃない|no|wait|stop|yes, but|huh?|okay?|uh-uh|Mm-mm|ohm|4|(4)"
            "|待って|yesterday|not right",
        }.items()
        for text in texts.split("|")
    ],
)
def test_verdicts(verdict, text, final):
    assert judge(text, final=final) == verdict


def test_every_listed_phrase_is_a_backchannel():
    assert {judge(phrase, final=True) for phrase in BACKCHANNELS} == {"backchannel"}


@pytest.mark.parametrize("text", ["なる", "はい、なるほ", "oka", "yeah I", "got"])
def test_the_start_of_a_backchannel_is_one_only_while_it_can_grow(text):
    assert (judge(text, final=False), judge(text, final=True)) == ("backchannel", "words")


def test_the_list_can_be_replaced():
    listener = Listener({"D'accord", "嗯"})
    verdicts = [listener.judge(text, final=True) for text in ("d’accord", "嗯嗯", "yeah")]
    assert verdicts == ["backchannel", "backchannel", "words"]


@pytest.mark.parametrize(
    ("text", "as_partial", "as_final"),
    [
        ("your order wont", "echo", "echo"),
        ("ARRIVE, on tuesday!", "echo", "echo"),
        ("火曜日に届き", "echo", "echo"),
        ("Tuesday", "echo", "words"),
        ("火曜日", "echo", "words"),
        ("arrive on Tue", "echo", "words"),
        ("no", "words", "words"),
        ("our order won't", "words", "words"),
        ("your order on Tuesday", "words", "words"),
        ("arrive on Tuesday? No, Monday", "words", "words"),
    ],
)
def test_case_20_the_bots_own_words_are_echo(text, as_partial, as_final):
    assert judge(text, final=False, recently_said=SAID) == as_partial
    assert judge(text, final=True, recently_said=SAID) == as_final


@pytest.mark.parametrize(
    ("text", "previous", "final", "verdict"),
    [
        ("book a table", "Book a table. [noise]", True, "repeat"),
        ("４人です", "4人です。", True, "repeat"),
        ("book a table", "Book a table.", False, "words"),
        ("book a table now", "Book a table.", True, "words"),
        ("1.5", "15", True, "words"),
        ("ビール", "ビル", True, "words"),
    ],
)
def test_repeats(text, previous, final, verdict):
    assert judge(text, final=final, previous=previous) == verdict
