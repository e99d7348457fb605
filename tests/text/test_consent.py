import pytest

from orchestrator.text.consent import NO, POLITE, YES, ConsentJudge

judge_consent = ConsentJudge().judge

CASES = {
    "yes": "Yes.|yes please|yeah, go ahead|that's right|That’s right!|sure, book it|ＹＥＳ！|"
    "OK, thanks.|はい|「はい」|ﾊｲ|はい、お願いします|ええ、それでお願いします|はい、大丈夫です。",
    "no": "no|No thanks.|cancel that|please don't|no, don't do it|of course not|いいえ|やめて|"
    "いいえ、結構です|ううん|キャンセルでお願いします",
    "other": "|...|yes, but four people|はい、いや4人で|yes?|はい？|yeah no|I guess|uh-huh|うーん|"
    "いいです|結構です|大丈夫です|いいです、ありがとう|no, four people|yes if it's free|yes 4|"
    "yes...|はい…|yes 👎|thanks|please|え|えー|ええと|yeah right|no problem|not sure|yesterday|"
    "はい、いいえ|はいりません|お願いしません|yes, cancel that|go|¿yes|はい、でも|そうですか",
}


@pytest.mark.parametrize(
    ("text", "verdict"), [(text, key) for key, texts in CASES.items() for text in texts.split("|")]
)
def test_verdicts(text, verdict):
    assert judge_consent(text) == verdict


def test_every_listed_phrase_means_what_its_list_says():
    for phrases, verdict in ((YES, "yes"), (NO, "no"), (POLITE, "other")):
        assert {phrase for phrase in phrases if judge_consent(phrase) != verdict} == set()


def test_a_refusal_beside_an_agreement_is_never_a_yes():
    pairs = [text for yes in YES for no in NO for text in (f"{yes}, {no}", f"{no}, {yes}")]
    assert [text for text in pairs if judge_consent(text) == "yes"] == []


def test_a_long_turn_is_read_to_its_end():
    assert judge_consent("yes " * 20_000) == "yes"
    assert judge_consent("yes " * 20_000 + "but") == "other"


def test_the_lists_can_be_replaced():
    judge = ConsentJudge(yes=["oui"], no=["non"], polite=["merci"]).judge
    verdicts = [judge(text) for text in ("Oui, merci", "NON merci", "merci", "yes")]
    assert verdicts == ["yes", "no", "other", "other"]


@pytest.mark.parametrize("part", ["yes", "no", "polite"])
def test_one_string_is_not_taken_for_a_list_of_letters(part):
    with pytest.raises(TypeError, match=r"such as \['ja'\]"):
        ConsentJudge(**{part: "ja"})
