import json
from itertools import product
from pathlib import Path

import pytest

from orchestrator.text.consent import ConsentJudge
from orchestrator.text.language import language_of

judge_consent = ConsentJudge().judge
listed = language_of("en").listed
YES, NO, POLITE = listed("yes") | listed("approvals"), listed("no"), listed("polite")

CASES = {
    "yes": "Yes.|yes please|yeah, go ahead|that's right|That’s right!|sure, book it|ＹＥＳ！|"
    "OK, thanks.|はい|「はい」|ﾊｲ|はい、お願いします|ええ、それでお願いします|はい、大丈夫です。",
    "no": "no|No thanks.|cancel that|please don't|no, don't do it|of course not|いいえ|やめて|"
    "いいえ、結構です|ううん|キャンセルでお願いします",
    "unclear": "|...|yes?|はい？|I guess|uh-huh|うーん|いいです|結構です|大丈夫です|yes...|はい…|"
    "いいです、ありがとう|thanks|please|え|えー|ええと|yeah right|not sure",
    "other": "yes, but four people|はい、いや4人で|yeah no|no, four people|yes if it's free|yes 4|"
    "yes 👎|yesterday|はい、いいえ|はいりません|お願いしません|yes, cancel that|go|¿yes|"
    "はい、でも|そうですか",
}


@pytest.mark.parametrize(
    ("text", "verdict"), [(text, key) for key, texts in CASES.items() for text in texts.split("|")]
)
def test_verdicts(text, verdict):
    assert judge_consent(text) == verdict


TABLE = "Book a table for 3 people on Tuesday at 7:30 pm?"
CANCELLATION = "Shall I cancel your booking on Tuesday?"
ANSWERS = {
    TABLE: {
        "yes": "Um, yes|That's fine|No problem|Yes, Tuesday|yes three people|Yes, at 7:30 p.m.|"
        "that would be uh perfect for us|Yes, it is.|Yes, that's okay|mm-hm, yes|Reserve it",
        "yes_and_question": "Yes. What's their address?|sure how long will it take|"
        "Great, and can you tell me if they have parking? Thanks.",
        "no": "Cancel it|That's not right|No, that doesn't work for me|don't book it|um, no",
        "unclear": "|mm-hm|uh-huh|uh-uh|Yes?|yes, um|I think so|Yes, maybe|I'm good|That's okay|"
        "It's all right, thanks|"
        "Tuesday|yes I would like to|No, that's fine|I want to confirm|you sure",
        "other": "Yes, Wednesday|Yes, next Tuesday|yes 7 people|Yes, three|Yes, at 7|Yes, at 3|"
        "Yes, 7:30 am|Yes, not Tuesday|No, Tuesday|No, problem|Yes, but|Yes, if it's quiet|"
        "is that right|would that work|Yes, cancel it|Yes, outside|Yes, send it to me|"
        "What's the address?|Yes. What about Friday?|yes can you make it four|Okay, what?|"
        "Yes. Is there anything earlier?|Yes. Where is it? My son is coming too.|"
        "yes what's the address and put it under Smith|Yes, is that Boston?|Yes. No.|"
        "Okay, how many people?|okay what time was it",
    },
    CANCELLATION: {
        "yes": "Cancel it|Yes, cancel|Please cancel my booking|Yes, Tuesday|Go ahead",
        "no": "Don't cancel it|No",
        "unclear": "Cancel|No, cancel it",
        "other": "Book it|Yes, make the reservation|Yes, cancel both|Keep it|Yes, change it",
    },
    "Book the room, with free cancellation?": {"yes": "Book it", "no": "Cancel it"},
    "A room for two. You can cancel until noon. OK?": {"unclear": "Cancel it"},
    "Cancel Monday and book Friday?": {"unclear": "Cancel it|Book it", "yes": "Yes"},
    "Book it? You can change it later.": {"other": "Yes, change it"},
    "Shall I sell 10 shares?": {"yes": "Sell them|Yes, ten", "other": "Yes, buy them"},
    "A premium economy seat from Oslo to Rome, without a meal?": {
        "yes": "Yes, premium economy seat|Yes, from Oslo to Rome|Yes, without a meal",
        "other": "Yes, economy|Yes, from Rome to Oslo|Yes, to Oslo|Yes, a meal|Yes, with a meal",
    },
    "Pizza for Ann and salad for Bob?": {"other": "Yes, pizza, Bob|Yes, pizza for Bob"},
    "Shall I refill lisinopril, prescription 123456?": {
        "yes": "Yes, refill it|Refill it, please|yes please refill|Yes, order it",
        "no": "Don't refill it|No, do not refill",
        "unclear": "Refill it?|No, refill it|Maybe refill it",
        "other": "Yes, cancel it|Yes, renew it|Yes, refill metformin|Refill it later|"
        "Yes, refill me|Yes, don't refill it|Should I refill it",
    },
    "Refill lisinopril?": {"yes": "Yes, refill it"},
    "Shall I go ahead with refill: drug is lisinopril?": {"yes": "Yes, refill it"},
    "I'll renew your permit. Shall I go ahead?": {"yes": "Yes, renew it"},
    "Would you like me to text you the link?": {"yes": "Yes, text it|Yes, text me"},
    "Shall I send the form?": {
        "yes": "Yes, send it|I'd like to send it",
        "unclear": "I'll send it|Okay, we will send it",
    },
    "Shall I transfer you to a pharmacist?": {"yes": "Yes, please transfer me"},
    "Shall I transfer 50 dollars to Bob?": {"other": "Yes, transfer me|Yes, pay me"},
    "Shall I put you through?": {"yes": "Yes, put me through"},
    "Shall I turn off the lights on the porch?": {
        "yes": "Yes, turn them off",
        "other": "Yes, turn them on",
    },
    "Shall I call the visit off?": {"yes": "Yes, call it off", "other": "Yes, call them"},
    "Shall I hold the table?": {"yes": "Yes, hold it", "unclear": "Hold it!"},
    "Shall I stop the delivery?": {"yes": "Yes, stop it", "unclear": "Stop it", "no": "No, stop"},
    "Shall I refill one and cancel the other?": {"unclear": "Yes, refill it"},
    "Shall I refill one and renew the other?": {"unclear": "Refill it"},
    "Shall I refill one but renew the other?": {"unclear": "Refill it"},
    "Shall I repeat your last order?": {"other": "Repeat that, please|Okay, repeat that"},
    "Shall I leave a message?": {"other": "Okay, leave it"},
    "Shall I wait for the driver?": {"other": "Okay, wait"},
    "Shall I pass your details to sales?": {"other": "Pass|I'll pass"},
    "Shall I check you in for flight 12?": {"other": "Check that"},
    "Shall I close your account?": {"yes": "Close it|Yes, close", "unclear": "That's close"},
    "Shall I call the pharmacy?": {
        "yes": "Call them|Yes I do, call them",
        "other": "I'll call them|Okay, I will just call them|We'll call them",
    },
    "Shall I pay Bob, or would you like me to explain it?": {"other": "Explain|Yes, explain it"},
    "Shall I go ahead, or shall I explain it?": {"other": "Explain"},
    "Refill lisinopril? Say no if you want to switch.": {"other": "Switch it"},
    "Shall I go ahead with close ticket: note is they want to reopen it?": {
        "yes": "Yes, close it",
        "unclear": "Reopen it",
    },
    "Send this to Bob: Hello. Can we postpone?": {"other": "Postpone it"},
    "Shall I not refill it?": {"other": "Yes, refill it"},
    "Shall I book it? You can refill it later.": {"other": "Yes, refill it"},
    "Table for two?": {"unclear": "Yes, table it"},
    "Economy plus seat?": {"other": "Yes, economy|economy that would be fine"},
    "Drops for the left eye?": {"other": "Yes, right", "yes": "Yes"},
    "東京都の店で、チーズはなしでよろしいですか？": {"other": "はい、京都で|はい、チーズで"},
}


@pytest.mark.parametrize(
    ("read_back", "text", "expected"),
    [
        (read_back, text, expected)
        for read_back, answers in ANSWERS.items()
        for expected, texts in answers.items()
        for text in texts.split("|")
    ],
)
def test_an_answer_is_assessed_with_the_read_back_in_view(read_back, text, expected):
    assert judge_consent(text, read_back) == expected


@pytest.mark.parametrize("punctuation", ["", "、。？…"])
def test_model_labelled_japanese_answers(punctuation):
    lines = Path(__file__).with_name("read_backs_ja.jsonl").read_text("utf-8").splitlines()
    dropped = str.maketrans("", "", punctuation)
    found = [
        (row["label"], judge_consent(row["answer"].translate(dropped), row["read_back"]))
        for row in map(json.loads, lines)
    ]
    yeses = [got == "yes" for label, got in found if label == "yes"]
    assert sum(yeses) >= 0.93 * len(yeses)
    refusals = {got for label, got in found if label in ("correction", "no")}
    assert refusals.isdisjoint({"yes", "yes_and_question"})


def test_every_listed_phrase_means_what_its_list_says():
    for phrases, verdict in ((YES, "yes"), (NO, "no"), (POLITE, "unclear")):
        assert {phrase for phrase in phrases if judge_consent(phrase) != verdict} == set()


def test_a_refusal_beside_an_agreement_is_never_a_yes():
    # Every phrase of each list, beside a tenth of the other's.
    both = [*product(YES, sorted(NO)[::10]), *product(sorted(YES)[::10], NO)]
    pairs = [text for yes, no in both for text in (f"{yes}, {no}", f"{no}, {yes}")]
    assert [text for text in pairs if judge_consent(text) == "yes"] == []


def test_a_long_turn_is_read_to_its_end():
    assert judge_consent("yes " * 20_000) == "yes"
    assert judge_consent("yes " * 20_000 + "but") == "other"


def test_the_lists_can_be_replaced():
    judge = ConsentJudge(yes=["oui"], no=["non"], polite=["merci"]).judge
    verdicts = [judge(text) for text in ("Oui, merci", "NON merci", "merci", "yes")]
    assert verdicts == ["yes", "no", "unclear", "other"]


def test_replaced_lists_decide_over_the_built_in_words():
    judge = ConsentJudge(yes=["i confirm", "uh-huh"]).judge
    texts = ("Um, I confirm", "Uh-huh", "That's fine", "Book it")
    assert [judge(text, TABLE) for text in texts] == ["yes", "yes", "other", "other"]


@pytest.mark.parametrize("part", ["yes", "no", "polite"])
def test_one_string_is_not_taken_for_a_list_of_letters(part):
    with pytest.raises(TypeError, match=r"such as \['ja'\]"):
        ConsentJudge(**{part: "ja"})


@pytest.mark.parametrize(
    ("read_back", "text", "agrees"),
    [
        *((TABLE, it, False) for it in ("I work on Tuesday", "Okay, so, Tuesday", "Oh, right.")),
        *(
            (TABLE, it, True)
            for it in ("That will work", "Yes, ma'am, I'll take it", "Tuesday is fine")
        ),
        *(
            (CANCELLATION, it, False)
            for it in ("Tuesday is fine", "I do want it", "Yes, Tuesday works")
        ),
        *((CANCELLATION, it, True) for it in ("Yes, great", "That's fine", "Yes, Tuesday")),
        ("火曜日の予約をキャンセルしてよろしいですか？", "火曜日でお願いします。", False),
    ],
)
def test_words_that_agree_in_one_place_may_refuse_in_another(read_back, text, agrees):
    assert (judge_consent(text, read_back) == "yes") == agrees
