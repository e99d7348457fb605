"""A turn detector's estimate moves the wait, and nothing that it does can hold up a turn."""

import asyncio
import threading

import pytest

from orchestrator import Bot, ConfigError
from orchestrator.testing import voice
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.pytest_helper import virtual
from orchestrator.testing.voice import voices_in
from tests.runtime.harness import Llm, calling, cascade
from turn_events import Fault, SpeechEnded, SpeechStarted, TurnEstimate, UserCommitted, UserText

RATE = 16_000
EVEN = "quiero una mesa"


def detecting(detector):
    return cascade(Llm("Reply 1 is short."), turn_detector=detector)


async def sound(call, start_ms, end_ms, mark=0):
    for ms in range(start_ms + 20, end_ms + 1, 20):
        await call.at(ms)
        call.hear(voice(mark, 20, RATE) if mark else bytes(RATE // 25))


async def say(call, start_ms, end_ms, text=EVEN, mark=7):
    """As a voice detector reports it, 100 ms after the last sound."""
    await call.at(start_ms)
    call.append(SpeechStarted())
    await sound(call, start_ms, end_ms, mark)
    await sound(call, end_ms, end_ms + 100)
    call.append(SpeechEnded(ago_ms=100))
    call.append(UserText(text))


def commits(call):
    return [round(event.t / 1000) for event in call.all(UserCommitted)]


@pytest.mark.parametrize(("finished", "wait_ms"), [(0.9, 400), (0.5, 1200), (0.1, 2240)])
@pytest.mark.parametrize("kind", ["plain", "async", "returns an awaitable"])
@virtual
async def test_the_estimate_sets_the_wait(finished, wait_ms, kind):
    async def detect(_):
        return finished

    kinds = {"plain": lambda _: finished, "async": detect}
    async with calling(detecting(kinds.get(kind, lambda it: detect(it)))) as call:
        await say(call, 0, 1000)
        await call.at(6000)
    assert commits(call) == [1000 + wait_ms]


@virtual
async def test_it_gets_only_this_turn_off_the_loop_and_not_for_short_pauses():
    asked = []

    def detect(pause):
        asked.append((pause, threading.current_thread()))
        return 0.5

    async with calling(detecting(detect)) as call:
        await say(call, 0, 600, "antes", mark=5)
        await say(call, 5000, 5600, "quiero")
        await say(call, 5800, 6400, "una mesa", mark=8)
        await sound(call, 6500, 7000)
    pause, thread = asked[-1]
    assert (len(asked), pause.words, pause.rate) == (2, "quiero una mesa", RATE)
    assert [mark for mark, _ in voices_in(pause.audio) if mark] == [7, 8]
    assert len(pause.audio) * 500 // RATE == 600 + 100 + 600 + 240
    assert thread is not threading.current_thread()


@virtual
async def test_a_long_turn_is_cut_to_its_last_seconds():
    asked = []
    async with calling(detecting(lambda pause: asked.append(pause) or 0.5)) as call:
        await say(call, 0, 20_000)
        await call.at(21_000)
    assert 7.7 < len(asked[0].audio) / 2 / RATE < 8.3


@pytest.mark.parametrize("stubborn", [False, True])
@virtual
async def test_an_answer_about_an_earlier_pause_is_dropped(stubborn):
    answers = [0.5, 0.99]

    async def detect(_):
        answer = answers.pop()
        try:
            await asyncio.sleep(0.5)
        except asyncio.CancelledError:
            if not stubborn:
                raise
            await asyncio.sleep(0.5)
        return answer

    async with calling(detecting(detect)) as call:
        await say(call, 0, 1000)
        await say(call, 1400, 1600)
        await call.at(6000)
    assert [it.finished for it in call.all(TurnEstimate)] == [0.5]
    assert commits(call) == [2800]


@pytest.mark.parametrize(
    ("final_at", "reads_words", "asked_about", "commit_at"),
    [
        (1200, True, [EVEN], 1400),
        (1300, True, ["", EVEN], 1430),  # While it is being asked.
        (1600, True, ["", EVEN], 1690),
        (1600, False, [""], 2200),
    ],
)
@virtual
async def test_it_is_asked_again_about_late_words(final_at, reads_words, asked_about, commit_at):
    asked = []

    async def detect(pause):
        asked.append(pause)
        await asyncio.sleep(0.09)
        return 0.9 if pause.words else 0.5

    if not reads_words:
        detect.reads_words = False
    async with calling(detecting(detect)) as call:
        call.append(SpeechStarted())
        await sound(call, 0, 1000, 7)
        call.append(SpeechEnded())
        await sound(call, 1000, final_at)
        call.append(UserText(EVEN))
        await call.at(6000)
    assert ([it.words for it in asked], commits(call)) == (asked_about, [commit_at])
    assert asked[0].audio == asked[-1].audio


async def _hangs(_):
    await asyncio.Future()


@pytest.mark.parametrize(
    ("detector", "detail"),
    [
        (lambda _: 1 / 0, "raised ZeroDivisionError"),
        (lambda _: None, "raised TypeError"),
        (lambda _: 80, "gave 80.0, not 0 to 1"),
        (lambda _: float("nan"), "gave nan"),
        (_hangs, "no answer in 1 s"),
    ],
)
@virtual
async def test_a_failure_is_logged_once_and_the_words_decide(detector, detail):
    async with calling(detecting(detector)) as call:
        await say(call, 0, 1000, "Are you open tomorrow?")
        await say(call, 5000, 6000, "Is there parking?")
        await call.at(9000)
    (fault,) = call.all(Fault)
    assert (fault.part, fault.failure) == ("turn_detector", None) and detail in fault.detail
    assert commits(call) == [1360, 6360]


@virtual
async def test_a_hung_thread_is_given_no_more_work_by_any_call():
    asked, release = [], threading.Event()

    def detect(pause):
        asked.append(pause)
        release.wait()
        return 0.9

    bot = detecting(detect)
    try:
        for _ in range(2):
            async with calling(bot) as call:
                await say(call, 0, 1000)
                await call.at(6000)
            assert (len(call.all(Fault)), commits(call)) == (1, [2200])
    finally:
        release.set()
    assert len(asked) == 1


def test_a_detector_that_could_not_be_used_is_refused():
    with pytest.raises(ConfigError, match="turn_detector"):
        detecting("smart_turn")
    with pytest.raises(ConfigError, match=r"is a class: give ScriptedLlm\(\)"):
        detecting(Llm)
    with pytest.raises(ConfigError, match="realtime"):
        Bot(realtime=SimulatedGemini().provider(), turn_detector=lambda _: 0.5)
