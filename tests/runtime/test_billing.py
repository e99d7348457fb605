"""The transcript and the usage are the same from a session and from its log."""

from orchestrator.analysis.summary import transcript_of, usage_of
from orchestrator.ledger.transcript import Line
from orchestrator.ledger.usage import CallUsage
from orchestrator.testing import voice
from tests.runtime.harness import Llm, calling, cascade
from turn_events import SpeechEnded, SpeechStarted, Usage, UserText


async def test_a_call_with_a_cut_request():
    llm = Llm(
        ["Hello there.", Usage(100, 3, cached_tokens=60)], ["One two three four. ", "And", 5000]
    )
    async with calling(cascade(llm)) as call:
        call.cue("Greet")
        await call.at(1000)
        call.hear(voice(1, 500, 16_000))
        call.append(SpeechStarted())
        await call.at(1500)
        call.append(SpeechEnded())
        call.append(UserText("Count for me", end_of_turn=True))
        await call.at(2250)
        assert len(call.transcript) == 3
        call.interrupt()
        await call.idle()
    assert call.transcript == [
        Line("system", "Greet", 0, 0),
        Line("assistant", "Hello there.", 100, 700),
        Line("user", "Count for me", 1000, 1500),
        Line("assistant", "One two", 1600, 2250, cut=True),
    ]
    assert call.usage == CallUsage(
        requests=2,
        input_tokens=100,
        cached_tokens=60,
        output_tokens=3,
        unreported_requests=1,
        unreported_input_tokens=100,
        tts_characters=31,
        asr_seconds=0.5,
    )
    assert (transcript_of(call.stored), usage_of(call.stored)) == (call.transcript, call.usage)
