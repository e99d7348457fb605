import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.text.heard import ends_mid_sentence, heard_prefix


@pytest.mark.parametrize(
    ("marked", "exact", "estimate"),
    [
        (" Hello wor¦ld", "Hello wor", "Hello"),
        ("Hello¦ world", "Hello", "Hello"),
        ("Hello ¦world", "Hello", "Hello"),
        ("Hello¦, world", "Hello", "Hello"),
        ("Hel¦lo", "Hel", ""),
        ("I can¦'t go", "I can", "I"),
        ("It is 3.¦14", "It is 3.", "It is"),
        ("ご注文¦は明日", "ご注文", "ご注文"),
        ("新しいiPh¦oneです", "新しいiPh", "新しい"),
        ("料金は1,0¦00円", "料金は1,0", "料金は"),
        ("あか¦\u3099き", "あ", "あ"),
        ("a cafe¦\u0301", "a caf", "a"),
        ("Hi 👩\u200d¦💻", "Hi", "Hi"),
        ("All of it.¦", "All of it.", "All of it."),
    ],
)
def test_heard_prefix(marked, exact, estimate):
    text, chars = marked.replace("¦", ""), marked.index("¦")
    assert (heard_prefix(text, chars, False), heard_prefix(text, chars, True)) == (exact, estimate)


@given(st.text("ab "), st.integers(-5, 40))
def test_an_estimate_is_whole_words_that_were_played(text, chars):
    heard = heard_prefix(text, chars, True)
    assert text[: max(chars, 0)].strip().startswith(heard)
    assert heard.split() == text.split()[: len(heard.split())]


@pytest.mark.parametrize(
    "text", ["Your order will", "Done. And then the", "Well,", "ご注文の商品は明日", "はい、"]
)
def test_case_23_a_reply_cut_off_is_flagged(text):
    assert ends_mid_sentence(text)


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "**** ** ****", "＊＊＊＊＊＊＊＊", "4", "1,000,000", "Tuesday", "はい"),
        *('He said "go home." ', "That is all! 😀", "「明日届く。」", "明日の朝に届きます"),
        *("FIRST RESPONSE COMPLETE", "Sure. Your table is booked", "What is it for", "Yes it is"),
        *("Su mesa está reservada", "您的订单明天送到", "じゃあ、また明日ね", "お待ちしております"),
    ],
)
def test_a_finished_reply_is_not(text):
    assert not ends_mid_sentence(text)
