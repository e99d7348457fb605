"""All calls of a bot remember a sick LLM or TTS, and none takes a sound one for sick."""

import asyncio

import pytest

from orchestrator import ServiceError
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.voice import voice
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import Admitted, RequestFailed, SendRequest

MAIN, SPARE = "Main 1.", "Spare 2."
HANG = [10**8]
DOWN = [ServiceError("connection", "refused")]
BAD_REQUEST = [ServiceError("service", "HTTP 400")]


class Main:
    """Answers as `now` says, and keeps the times of probes apart from those of users' requests."""

    def __init__(self, now, acts_alone=False):
        self.now, self.acts_alone = now, acts_alone
        self.probes, self.asked = [], []

    def __call__(self, request):
        times = self.probes if request.session == "probe" else self.asked
        times.append(round(asyncio.get_running_loop().time(), 1))
        return Llm(self.now(request) if callable(self.now) else self.now)(request)


def bot_of(main, spare=SPARE, **fields):
    return cascade(main, fallback_llm=Llm(spare), **fields)


async def answer(call, cue="go"):
    """What was heard, and how many whole seconds it took to begin."""
    turn = await call.cue(cue).finished()
    began = turn.timings.first_played
    return turn.heard_text, began and (began - turn.timings.opened) // 10**6


async def test_a_hang_in_one_call_spares_the_next_and_its_log_says_why():
    main = Main(HANG)
    bot = bot_of(main)
    for waited in (8, 0):
        async with calling(bot) as call:
            assert await answer(call) == (SPARE, waited)
    (skipped,) = call.all(RequestFailed)
    assert skipped.final and "nothing to say by its deadline" in skipped.detail
    assert len(main.asked) == 1


async def test_probes_back_off_and_then_bring_it_back():
    main = Main(DOWN)
    async with calling(bot_of(main)) as call:
        await answer(call)
        await call.at(200_000)
        gaps = [round(b - a) for a, b in zip(main.probes, main.probes[1:], strict=False)]
        assert gaps == [4, 8, 16, 32, 60, 60]
        main.now = MAIN
        assert await answer(call) == (SPARE, 0)
        await call.at(260_000)
        assert await answer(call) == (MAIN, 0)
        await call.at(900_000)
    assert len(main.probes) == 8


async def test_a_later_call_takes_over_the_probing():
    main = Main(DOWN)
    bot = bot_of(main)
    async with calling(bot) as call:
        await answer(call)
    main.now = MAIN
    await asyncio.sleep(3600)
    async with calling(bot) as call:
        await call.at(500)
        assert await answer(call) == (MAIN, 0)


@pytest.mark.parametrize("acts_alone", [True, None])
async def test_an_llm_that_may_act_is_never_probed_but_gets_a_rare_turn(acts_alone):
    main = Main(HANG, acts_alone)
    async with calling(bot_of(main)) as call:
        heard = []
        for at_s in (0, 30, 70, 100, 190, 210, 220):
            await call.at(at_s * 1000)
            main.now = MAIN if at_s > 100 else HANG
            heard.append(await answer(call))
    slow, quick = (SPARE, 8), (SPARE, 0)
    assert heard == [slow, quick, slow, quick, quick, (MAIN, 0), (MAIN, 0)]
    assert main.probes == []


@pytest.mark.parametrize("acts_alone", [False, True])
async def test_one_bad_request_is_no_sickness(acts_alone):
    main = Main(lambda it: BAD_REQUEST if it.messages[-1].text == "bad" else MAIN, acts_alone)
    async with calling(bot_of(main)) as call:
        heard = [(await answer(call, cue))[0] for cue in ("bad", "good", "bad", "good")]
    assert heard == [SPARE, MAIN, SPARE, MAIN]


async def test_a_probe_tells_an_outage_from_a_bad_request_before_the_next_turn():
    main = Main(BAD_REQUEST)
    async with calling(bot_of(main)) as call:
        await answer(call)
        await call.at(3000)
        await answer(call)
    assert call.reasons(SendRequest) == ["ready", "retry", "fallback", "ready", "fallback"]
    assert len(main.asked) == 2


@pytest.mark.parametrize("hook_s", [0, 100])
async def test_a_hook_that_vetoes_or_hangs_is_not_the_llms_fault(hook_s):
    async def moderate(chunk):
        await asyncio.sleep(hook_s)

    main = Main(MAIN)
    async with calling(bot_of(main, moderate=moderate)) as call:
        for _ in range(3):
            await answer(call)
    assert (len(main.asked), main.probes) == (3, [])


@pytest.mark.parametrize(
    ("now", "patience_ms", "asked"), [(HANG, 2900, 3), ([900, MAIN], 800, 20), (MAIN, 400, 20)]
)
async def test_only_a_hang_is_shown_up_by_a_user_who_keeps_cutting_in(now, patience_ms, asked):
    main = Main(now, acts_alone=True)
    async with calling(bot_of(main)) as call:
        for count in range(20):
            call.user_said(f"Question {count}")
            await asyncio.sleep(patience_ms / 1000)
    assert len(main.asked) == asked


async def test_one_hang_among_answers_to_other_calls_is_no_sickness():
    main = Main(lambda it: HANG if it.messages[-1].text == "bad" else MAIN)
    bot = bot_of(main)
    async with calling(bot) as unlucky, calling(bot) as other:
        hung = asyncio.create_task(answer(unlucky, "bad"))
        await other.at(1000)
        await answer(other)
        await other.at(8050)
        assert (await answer(other), await hung) == ((MAIN, 0), (SPARE, 8))
        await other.at(20_000)


async def test_when_all_are_sick_all_are_tried():
    main = Main(DOWN, acts_alone=True)
    async with calling(bot_of(main, DOWN)) as call:
        await answer(call)
        await call.idle()
        main.now = MAIN
        assert await answer(call) == (MAIN, 0)


async def test_a_fallback_that_its_gate_blocks_is_no_reason_to_skip():
    main, spare = Main(DOWN, acts_alone=True), Llm(SPARE)
    spare.admitted = lambda: Admitted("BLOCKED")
    async with calling(cascade(main, fallback_llm=spare)) as call:
        await answer(call)
        await call.idle()
        main.now = MAIN
        assert await answer(call) == (MAIN, 0)


async def test_retries_back_off():
    main = Main(DOWN)
    async with calling(cascade(main, policy={"retries": 5})) as call:
        await answer(call)
    assert [round(at - main.asked[0], 1) for at in main.asked] == [0, 0.1, 0.3, 0.7, 1.5, 2.3]
    assert main.probes == []


async def test_a_tts_that_returns_nothing_is_skipped_and_its_probe_is_never_heard():
    asked = []

    async def silent_then_well(text):
        asked.append(text)
        if len(asked) > 3:
            async for pcm in Tts()(text):
                yield pcm

    async with calling(cascade(Llm(MAIN), silent_then_well, fallback_tts=Tts())) as call:
        for at_ms in (0, 2000, 10_000):
            await call.at(at_ms)
            await answer(call)
    assert [text == MAIN for text in asked] == [True, True, False, False, True]
    assert call.voices == [(1, 1800)]


def test_a_bot_that_moves_to_another_loop_starts_afresh():
    main = Main(HANG)
    bot = bot_of(main)

    async def one_call():
        async with calling(bot) as call:
            return await answer(call)

    assert run_virtual(one_call()) == (SPARE, 8)
    main.now = MAIN
    assert run_virtual(one_call()) == (MAIN, 0)


@pytest.mark.parametrize(("acts_alone", "callers"), [(False, 1), (False, 2), (True, 1)])
async def test_requests_that_are_refused_again_and_again_cost_no_other_call(acts_alone, callers):
    main = Main(lambda it: BAD_REQUEST if it.messages[-1].text == "bad" else MAIN, acts_alone)
    bot = bot_of(main)
    for _ in range(callers):
        async with calling(bot) as call:
            for _ in range(3):
                call.cue("bad")
                await asyncio.sleep(0.15)
                call.interrupt()
    async with calling(bot) as other:
        assert await answer(other) == (MAIN, 0)


async def test_an_llm_with_no_probe_is_sick_once_it_has_failed_two_calls():
    main = Main(BAD_REQUEST, acts_alone=True)
    bot, asked = bot_of(main), []
    for _ in range(3):
        async with calling(bot) as call:
            await answer(call)
        asked.append(len(main.asked))
    assert asked[0] < asked[1] == asked[2]


def word_by_word(ms):
    """A model that repeats what it is told to, and otherwise has one long sentence to say."""

    def pieces(request):
        text = request.messages[-1].text.partition(": ")[2] or "Sure. " + "word " * 30
        return [piece for word in text.split() for piece in (ms, f"{word} ")]

    return pieces


@pytest.mark.parametrize("word_ms", [730, 2000])  # The second puts a word on the very deadline.
async def test_an_llm_that_trickles_stays_sick_until_it_keeps_up_with_speech(word_ms):
    main = Main(word_by_word(word_ms))
    async with calling(bot_of(main)) as call:
        await answer(call)
        asked = len(main.asked)
        for _ in range(5):
            await asyncio.sleep(20)
            assert await answer(call) == (SPARE, 0)
        assert len(main.asked) == asked
        main.now = word_by_word(200)
        await asyncio.sleep(80)
        assert (await answer(call))[0].startswith("Sure.")


@pytest.mark.parametrize(("speed", "voices"), [(0.3, [7, 1, 1, 1]), (0.8, [7, 7, 7, 7])])
async def test_a_tts_far_slower_than_speech_is_sick_though_it_meets_its_deadlines(speed, voices):
    async def slow(text):
        for _ in range(15):
            await asyncio.sleep(0.1 / speed)
            yield voice(7, 100)

    heard = []
    async with calling(cascade(Llm(MAIN), slow, fallback_tts=Tts())) as call:
        for _ in range(4):
            await answer(call)
            heard.append(call.voices[-1][0])
            await asyncio.sleep(20)
    assert heard == voices
