import asyncio
import json

import pytest

from orchestrator import Bot, Session, open_log
from orchestrator.gates.regression import read_scenarios
from orchestrator.gates.regression.running import Suite
from orchestrator.testing.clock import run_virtual
from orchestrator.text.redaction import Redactor
from tests.runtime.harness import Llm, cascade


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Mail a.b+c@mail.example.com.", "Mail [email]."),
        ("宛先はｔａｒｏ＠ｅｘａｍｐｌｅ．ｊｐです？", "宛先は[email]です？"),
        ("Call +1 (555) 010-0199, or 555.0100.", "Call [phone], or [phone]."),
        ("番号は０９０ー１２３４ー５６７８です", "番号は[phone]です"),
        ("03の1234の5678と〇九〇一二三四五六七八", "[phone]と[phone]"),
        ("It is five five five, oh one nine nine.", "It is [phone]."),
        ("4111 1111 1111 1111 or 378282246310005", "[card] or [card]"),
        ("It's oh seven double four, um, triple two nine.", "It's [phone]."),
        ("five five five... uh, er, zero one, and then nine nine", "[phone]"),
        ("Forty-one eleven, eleven eleven, twenty twenty, nineteen sixty-two", "[card]"),
        ("plus four four, seven seven double o, nine hundred, one two three", "[phone]"),
        ("five five five. Um, let me see, it's one two three four", "[phone]"),
        ("five five five dash one thousand", "[phone]"),
        ("ゼロキューゼロ、えーと、いちにーさんよんの5678です", "[phone]です"),
        (
            "A double room for two, um, at seven thirty",
            "A double room for two, um, at seven thirty",
        ),
        ("two thousand five hundred and forty yen", "two thousand five hundred and forty yen"),
        ("ご予約は二名さんに、ごごに", "ご予約は二名さんに、ごごに"),
        ("555,010,0199", "[phone]"),
        ("ANN LEE, Ann's annual Leeds trip", "[name], [name]'s annual Leeds trip"),
        ("山田太郎です。ﾔﾏﾀﾞ、やまだ、太郎さん", "[name]です。[name]、[name]、[name]さん"),
        ("4 people, 2026-03-14 19:30, 1,200,000円", "4 people, 2026-03-14 19:30, 1,200,000円"),
    ],
)
def test_private_words_are_replaced_and_the_rest_is_untouched(text, kept):
    assert Redactor(["Ann Lee", "山田　太郎", "ヤマダ", " "])(text) == kept


def book(city: str):
    """Book a trip."""


@pytest.fixture
def db(tmp_path):
    async def record():
        bot = cascade(Llm("Hello Ann. This is never heard.", "Noted.", "Bye."), tools=[book])
        async with open_log(tmp_path / "calls.db") as log, Session(bot, log=log) as session:
            session.user_said("I am Ann, ann@example.com.")
            await asyncio.sleep(0.801)
            session.user_said("Ring 090-1234-5678 about Kyoto.")
            await session.idle()
            await session.cue("Say goodbye.").finished()

    run_virtual(record())
    return tmp_path / "calls.db"


def test_a_turn_becomes_a_scenario_that_runs_with_its_heard_history(cli, db):
    options = "--scenario", "--turn", 2, "--name", "ann", "-o", "s.json"
    code, _, err = cli("export", db, *options)
    heard = [
        ("user", "I am [name], [email]."),
        ("assistant", "Hello [name]."),
        ("user", "Ring [phone] about Kyoto."),
    ]
    assert code == 0
    assert "2 [name], 1 [email], 1 [phone]" in err
    assert all(f"{role}: {text}" in err for role, text in heard)
    llm = Llm("Noted.")
    run_virtual(Suite(read_scenarios("s.json"), {"a": Bot(llm=llm)}).run())
    assert llm.asked == [heard]
    assert llm.requests[0].messages[1].cut
    assert [it.name for it in llm.requests[0].tools] == ["book"]
    assert cli("export", db, *options)[0] == 2


def test_the_last_turn_is_the_default_and_may_be_a_cue(cli, db):
    (scenario,) = json.loads(cli("export", db, "--scenario")[1])
    assert (scenario["userText"], scenario["heardHistory"][-1]["text"]) == (
        "Say goodbye.",
        "Noted.",
    )


def test_a_turn_without_words_is_refused(cli, db):
    assert "this call has: 1, 2, 3" in cli("export", db, "--scenario", "--turn", 9)[2]
    cli("export", db, "-o", "masked.jsonl")
    code, _, err = cli("export", "masked.jsonl", "--scenario")
    assert (code, "are masked" in err) == (2, True)
