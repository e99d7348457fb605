"""An ASR that fails or hangs is replaced with no word lost, and noise condemns none."""

import asyncio
from array import array

import pytest

from orchestrator import Bot, ConfigError, ServiceError
from orchestrator.botfile import load_bot
from orchestrator.gates.doctor import Doctor
from orchestrator.testing.voice import voice, voices_in
from orchestrator.text.language import language_of
from tests.providers.microphone import RATE, quiet, speak
from tests.runtime.harness import Llm, Tts, calling, cascade
from turn_events import CloseCall, Fault, Notify, UserText

EN = language_of("en").messages
NOISE, PROBE = 50, 99


def word(mark, ms=600):
    return voice(mark, ms, RATE)


class Asr:
    """Writes down the mark and length of each word, `lag_s` after it. It ignores noise."""

    def __init__(self, fault=None, lag_s=0.0):
        self.fault, self.lag_s = fault, lag_s
        self.streams, self.heard = 0, []

    async def __call__(self, microphone):
        self.streams += 1
        pcm, at_ms, quiet_ms = b"", 0, 0
        if self.fault == "refuses":
            raise ServiceError("connection", "refused")
        if self.fault == "returns":
            return
        hung = False
        async for frame in microphone:
            ms = len(frame) * 500 // RATE
            at_ms, hung = at_ms + ms, hung or self.fault == "hangs"
            if any(array("h", frame)):
                began_ms = at_ms - ms - len(pcm) * 500 // RATE
                pcm, quiet_ms = pcm + frame, 0
                if self.fault == "dies" and len(pcm) > len(word(1, 300)):
                    raise ServiceError("connection", "reset")
                continue
            quiet_ms += ms
            if pcm and not hung and (quiet_ms >= 300 or not frame):
                words = [(mark, ms) for mark, ms in voices_in(pcm, RATE) if mark != NOISE]
                pcm = b""
                if words:
                    await asyncio.sleep(self.lag_s)
                    self.heard += [mark for mark, _ in words if mark != PROBE]
                    text = " ".join(f"word{mark}x{ms:.0f}" for mark, ms in words)
                    yield UserText(text, end_of_turn=True, audio_ms=began_ms)


def bot_of(main, spare=None, **fields):
    return cascade(Llm("Reply 1."), asr=main, fallback_asr=spare, **fields)


def users(call):
    return [text for role, text in call.said if role == "user"]


@pytest.mark.parametrize("fault", ["refuses", "returns", "dies", "hangs"])
async def test_the_fallback_gets_all_that_had_no_transcript_and_nothing_else(fault):
    main, spare = Asr(), Asr()
    early = fault in ("refuses", "returns")
    main.fault = fault if early else None
    async with calling(bot_of(main, spare)) as call:
        await speak(call, quiet(2000), word(1), quiet(3000))
        main.fault = fault
        await speak(call, word(2), quiet(5000), word(3), quiet(2000))
    assert users(call) == ["word1x600", "word2x600", "word3x600"]
    assert [it.audio_ms for it in call.all(UserText)] == [2000, 5600, 11_200]
    assert (main.heard, call.all(Notify), len(call.all(Fault))) == ([] if early else [1], [], 1)


@pytest.mark.parametrize("fault", ["refuses", "returns", "dies", "hangs"])
async def test_later_calls_skip_it_until_it_can_hear_a_tts(fault):
    main, spare = Asr(fault), Asr()
    bot, faults = bot_of(main, spare), []
    for mark in (1, 2, 3, 4):
        async with calling(bot) as call:
            main.fault = fault if mark < 3 else None
            await speak(call, word(mark), quiet(40_000 if mark == 3 else 20_000))
        faults.append(len(call.all(Fault)))
    assert (spare.heard, main.heard, faults) == ([1, 2, 3], [4], [1, 0, 0, 0])


@pytest.mark.parametrize(
    "speech",
    [(word(1), quiet(1000)) * 8, (word(1, 12_000),), (word(1), word(NOISE, 12_000))],
    ids=["again and again", "for long", "in steady noise"],
)
async def test_a_hang_is_noticed_though_the_line_is_never_quiet_for_long(speech):
    spare = Asr()
    async with calling(bot_of(Asr("hangs"), spare)) as call:
        await speak(call, *speech)
        assert spare.heard


@pytest.mark.parametrize("has_fallback", [True, False])
@pytest.mark.parametrize(
    "noise", [(word(NOISE), quiet(1400)) * 60, (word(NOISE, 120_000),)], ids=["knocks", "hum"]
)
async def test_noise_condemns_no_asr_though_its_fallback_is_quicker(noise, has_fallback):
    main, spare = Asr(lag_s=1), Asr()
    async with calling(bot_of(main, spare if has_fallback else None)) as call:
        await speak(call, *noise, quiet(400), word(1), quiet(4000))
    assert (users(call), set(main.heard)) == (["word1x600"], {1})
    assert call.all(Fault) == call.all(Notify) == call.all(CloseCall) == []
    assert main.streams < 12


async def test_with_no_fallback_a_dead_stream_is_replaced_by_a_new_one():
    main = Asr("hangs")
    async with calling(bot_of(main)) as call:
        await speak(call, word(1), quiet(3000))
        main.fault = None
        await speak(call, word(2), quiet(12_000))
    assert " ".join(users(call)) == "word1x600 word2x600"
    assert call.all(Notify) == []


@pytest.mark.parametrize("has_fallback", [True, False])
@pytest.mark.parametrize("fault", ["refuses", "returns", "dies", "hangs"])
async def test_a_call_is_never_left_open_and_deaf(fault, has_fallback):
    async with calling(bot_of(Asr(fault), Asr(fault) if has_fallback else None)) as call:
        await speak(call, *(word(1), quiet(4400)) * 18)
    assert [text for _, text in call.said] in (
        [EN["trouble"], EN["goodbye"]],
        [EN["timeout"], EN["goodbye"]],
    )
    assert len(call.all(CloseCall)) == 1


async def test_a_call_that_went_over_to_text_is_not_hung_up():
    async with calling(bot_of(Asr("refuses"), policy={"on_connection": "text"})) as call:
        await call.at(90_000)
        assert (await call.cue("go").finished()).text == "Reply 1."


async def test_an_asr_that_comes_back_gets_what_was_said_meanwhile():
    main = Asr("refuses")
    async with calling(bot_of(main)) as call:
        await speak(call, quiet(8000), word(1), quiet(4000))
        main.fault = None
        await speak(call, quiet(60_000))
    assert (users(call), call.all(CloseCall)) == (["word1x600"], [])


async def test_drops_that_are_far_apart_are_no_outage():
    async def drops(microphone):
        microphone.pipe(len)
        await asyncio.sleep(20)
        raise ServiceError("connection", "reset")
        yield

    async with calling(bot_of(drops)) as call:
        await call.at(300_000)
    assert (len(call.all(Fault)), call.all(Notify), call.all(CloseCall)) == (14, [], [])


async def test_retry_after_is_honoured():
    starts = []

    async def limited(microphone):
        starts.append(asyncio.get_running_loop().time())
        raise ServiceError("service", "HTTP 429", retry_after_ms=7000)
        yield

    async with calling(bot_of(limited)) as call:
        await call.at(15_000)
    assert [round(at - starts[0]) for at in starts] == [0, 7, 14]


async def test_an_asr_made_for_one_utterance_is_started_for_each():
    async def once(microphone):
        stream = Asr()(microphone)
        yield await anext(stream)
        await stream.aclose()

    async with calling(bot_of(once)) as call:
        await speak(call, word(1), quiet(3000), word(2), quiet(3000))
    assert (users(call), call.all(Fault)) == (["word1x600", "word2x600"], [])


async def test_a_pipe_that_raises_is_a_failure_of_its_asr():
    async def piped(microphone):
        microphone.pipe(lambda frame: 1 / 0)
        await asyncio.Event().wait()
        yield

    async with calling(bot_of(piped, Asr())) as call:
        await speak(call, word(1), quiet(1000))
    assert users(call) == ["word1x600"]


async def test_replayed_words_with_no_time_are_placed_where_they_were_said():
    async def untimed(microphone):
        async for heard in Asr()(microphone):
            yield UserText(heard.text, end_of_turn=True)

    async with calling(bot_of(Asr("hangs"), untimed)) as call:
        await speak(call, quiet(2000), word(1), quiet(5000), word(2), quiet(1000))
    assert [it.audio_ms for it in call.all(UserText)] == [2000, None]


async def test_a_bot_file_and_the_doctor_know_the_fallback(tmp_path):
    table = 'provider = "{}"\nmodel = "m"\nurl = "{}://127.0.0.1:1"\n'
    chat, stream = table.format("openai", "http"), table.format("deepgram", "ws")
    (path := tmp_path / "bot.toml").write_text(
        f"[llm]\n{chat}[asr]\n{stream}[fallback_asr]\n{chat}"
    )
    assert [it.name for it in load_bot(str(path)).asrs] == ["deepgram", "openai"]
    checks = await Doctor(Bot(asr=Asr("refuses"), fallback_asr=Asr(), tts=Tts()), 10_000).run()
    assert {it.role: it.cause or it.status for it in checks} == {
        "asr": "connection",
        "tts": "ok",
        "fallback_asr": "ok",
    }
    with pytest.raises(ConfigError, match="a fallback needs"):
        Bot(fallback_asr=Asr())
