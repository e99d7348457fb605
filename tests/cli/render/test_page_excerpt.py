"""A page of some turns holds neither the words nor the sound of the others."""

import asyncio
import json
import re
from base64 import b64decode
from collections import Counter
from itertools import combinations

import pytest

import turn_events as e
from orchestrator import Bot, Session, ToolError, tool
from orchestrator.analysis.summary import summarize
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.simulation import simulate_call
from orchestrator.testing.voice import voice, voices_in
from tests.cli.render.pages import data_of
from tests.cli.timed import audio, match, write_call
from tests.runtime.harness import Llm, Tts

ASKED = {1: "apricot", 2: "blueberry", 3: "cranberry"}
ANSWERED = {1: "antelope", 2: "buffalo", 3: "cheetah"}
SOME_TURNS = [*combinations(ASKED, 1), *combinations(ASKED, 2)]


def only(turns):
    return [part for turn in turns for part in ("--turn", turn)]


def heard(page, channel):
    """How many ms of each voice."""
    parts = re.findall(rf'data-channel="{channel}" data-rate="(\d+)".*?>(.*?)<', page.read_text())
    total = Counter()
    for rate, pcm in parts:
        for mark, ms in voices_in(b64decode(pcm), int(rate)):
            total[mark] += ms
    return total


@tool(read_only=True)
async def look_up(what: str) -> str:
    """Look something up."""
    raise ToolError(f"no {what} today")


@pytest.fixture(scope="module", params=["barging in", "taking turns"])
def conversation(request, tmp_path_factory):
    """The user asks question n in voice 10 + n, and the bot answers in voice n."""
    path = tmp_path_factory.mktemp("excerpt") / "calls.db"
    replies = [f"Reply {n} is about the {word} and goes on." for n, word in ANSWERED.items()]
    llm = Llm(replies[0], [e.ToolCall("c", "look_up", '{"what":"blueberry"}')], *replies[1:])

    async def send(session, mark, ms):
        for _ in range(ms // 20):
            await asyncio.sleep(0.02)
            session.hear(voice(mark, 20, 16_000) if mark else bytes(640), 16_000)

    async def call():
        bot = Bot(llm=llm, tts=Tts(), tools=[look_up])
        async with e.open_log(path, audio=True) as log, Session(bot, log=log) as session:
            for n, word in ASKED.items():
                await send(session, 10 + n, 200)
                session.append(e.SpeechStarted())
                await send(session, 10 + n, 400)
                session.append(e.UserText(f"Tell me, {word}", final=False))
                await send(session, 10 + n, 400)
                session.append(e.SpeechEnded())
                session.append(e.UserText(f"Tell me, {word} please.", end_of_turn=True))
                await send(session, 0, 2000 if request.param == "barging in" else 5000)

    run_virtual(call())
    return path


@pytest.mark.parametrize("turns", SOME_TURNS)
def test_a_page_has_the_question_and_the_reply_of_its_turns_alone(html, conversation, turns):
    whole = heard(html(conversation), "bot")
    for options in ([], ["--whole"]):
        page = html(conversation, *only(turns), *options)
        for words in (ASKED, ANSWERED):
            assert [n for n, word in words.items() if word in page.read_text()] == [*turns]
    assert heard(page, "bot") == {n: whole[n] for n in turns}
    user = heard(page, "user")
    assert sorted(user) == [10 + n for n in turns] and min(user.values()) >= 800
    data = data_of(page)
    assert [text for *_, text in data["speech"]] == [f"Tell me, {ASKED[n]} please." for n in turns]
    assert len(data["faults"]) == (2 in turns)


def test_a_page_from_some_time_on_has_no_words_of_the_turns_before(html, conversation):
    third = data_of(html(conversation))["turns"][2]["start"] // 1000
    text = html(conversation, "--since", third + 500).read_text()
    assert [word for word in (*ASKED.values(), *ANSWERED.values()) if word in text] == [
        "cranberry",
        "cheetah",
    ]


@pytest.mark.parametrize("turns", SOME_TURNS)
def test_turns_that_overlap_are_kept_apart(html, tmp_path, turns):
    """The cues come together, so each turn is open while those before it play."""
    timed = []
    for n in ASKED:
        at = 2700 * (n - 1)
        timed += [(n, e.Cue(ASKED[n])), (at + 300, e.TextChunk(f"The {ANSWERED[n]}.", n))]
        timed += [(*chunk, voice(n, 40)) for chunk in audio(at + 300, 2400, n)]
        timed += [(at + 950, e.TurnComplete(n))]
    page = html(write_call(tmp_path / "c", timed, e.Traits(has_ids=True)), *only(turns))
    for words in (ASKED, ANSWERED):
        assert [n for n, word in words.items() if word in page.read_text()] == [*turns]
    assert heard(page, "bot") == dict.fromkeys(turns, 2400)


def test_the_header_has_the_faults_of_the_chosen_turns(html, tmp_path):
    faults = [(1500, e.Fault("app", "during one")), (3500, e.Fault("app", "during two"))]
    page = html(write_call(tmp_path / "c", match() + faults), "--turn", 2)
    assert [fault["text"] for fault in data_of(page)["faults"]] == ["fault (app): during two"]
    assert "during one" not in page.read_text()


@pytest.mark.parametrize("seed", range(12))
def test_no_words_of_other_turns_get_in_from_a_random_call(html, tmp_path, seed):
    _, call = simulate_call(seed)
    with (tmp_path / "c").open("wb") as file:
        e.export(call, file, raw=True)
    turns = list(summarize(call).turns.values())
    for chosen in filter(None, (turns[0::2], turns[1::2])):
        own = " ".join(f"{it.prompt} {it.text} {it.speech} {it.tools}" for it in chosen)
        page = html(tmp_path / "c", *only(it.id for it in chosen))
        text = json.dumps(data_of(page), ensure_ascii=False)
        said = (words.strip() for it in turns for words in (it.prompt, it.text, *it.chunks))
        assert [it for it in said if len(it) > 7 and it in text and it not in own] == []
