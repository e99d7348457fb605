"""The wait that ends the user's turn follows their words, by default."""

import pytest

from orchestrator import Listener
from orchestrator.botfile import load_bot
from orchestrator.testing.pytest_helper import virtual
from orchestrator.text.verdicts import Context
from tests.runtime.harness import Llm, calling, cascade
from turn_events import UserCommitted, UserText

REPLY = "Reply 1 is short."


async def say(call, text, start_ms, end_ms):
    await call.speak("", start_ms, end_ms)
    await call.at(end_ms + 100)
    call.append(UserText(text))


def commits(call):
    return [round(event.t / 1000) for event in call.all(UserCommitted)]


@pytest.mark.parametrize(
    ("text", "least_ms", "most_ms"),
    [
        ("Are you open tomorrow?", 200, 500),
        ("We need a room for three.", 600, 750),
        ("quiero una mesa", 1200, 1200),
        ("We need a room for.", 1900, 2500),
    ],
)
@virtual
async def test_the_wait_follows_the_words(text, least_ms, most_ms):
    async with calling(cascade(Llm(REPLY))) as call:
        await say(call, text, 0, 1000)
        await call.at(6000)
    assert least_ms <= commits(call)[0] - 1000 <= most_ms


@virtual
async def test_a_number_is_counted_across_finals_and_against_the_bots_question():
    async with calling(cascade(Llm("What is your phone number?", REPLY))) as call:
        call.cue("Ask")
        for at, group in ((3000, "415."), (5500, "555."), (8000, "0142.")):
            await say(call, group, at, at + 1000)
        await call.at(12_000)
    assert call.said[-2] == ("user", "415. 555. 0142.")
    assert len(commits(call)) == 1 and commits(call)[0] < 9000 + 800


@virtual
async def test_a_new_turn_is_not_read_as_more_of_the_one_before():
    async with calling(cascade(Llm("Shall I book it?", REPLY))) as call:
        await say(call, "We need a room for three.", 0, 1000)
        await say(call, "No.", 5000, 5300)
        await call.at(9000)
    judged = UserText("No.")
    Listener().judge(judged, Context(bot_said="Shall I book it?"))
    assert call.all(UserText)[-1].finished == judged.finished


@virtual
async def test_without_endings_the_wait_is_a_flat_timer():
    bot = cascade(Llm(REPLY), policy={"endpoint_ms": 500}, listener=Listener(endings=False))
    async with calling(bot) as call:
        await say(call, "We need a room for", 0, 1000)
        await say(call, "Are you open tomorrow?", 5000, 6000)
        await call.at(9000)
    assert commits(call) == [1500, 6500]


def test_a_bot_file_can_turn_endings_off(tmp_path):
    file = tmp_path / "bot.toml"
    file.write_text(
        'endings = false\n[llm]\nprovider = "openai"\nmodel = "m"\nurl = "http://127.0.0.1/v1"'
    )
    load_bot(str(file)).listener.judge(said := UserText("We need a room for"), Context())
    assert said.finished is None
