import asyncio

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.testing.clock import run_virtual
from orchestrator.transports.calls.audio import LEAD_MS, MAX_GUESS_MS, RemoteSpeaker

MS = 48


class Remote(RemoteSpeaker):
    def __init__(self):
        super().__init__(24_000)
        self.sent, self.best_case = 0, ClockSpeaker()

    def _send_audio(self, pcm, end):
        self.sent += len(pcm)
        self.best_case.play(pcm)

    def _send_clear(self):
        self.best_case.clear()


async def playing(ms, report_at_ms, reported_ms):
    speaker = Remote()
    speaker.play(bytes(ms * MS))
    await asyncio.sleep(report_at_ms / 1000)
    speaker.report(0, reported_ms * MS)
    return speaker


async def test_the_clock_carries_a_report_forward_a_short_way():
    speaker = await playing(5000, 500, 450)
    await asyncio.sleep(0.07)
    assert speaker.position() == 520 * MS
    await asyncio.sleep(10)
    assert speaker.position() == (450 + MAX_GUESS_MS) * MS


async def test_a_peer_that_says_nothing_has_heard_nothing_and_is_sent_only_the_lead():
    speaker = Remote()
    speaker.play(bytes(60_000 * MS))
    await asyncio.sleep(30)
    assert (speaker.position(), speaker.sent) == (0, LEAD_MS * MS)


async def test_only_a_report_ends_the_audio():
    speaker = await playing(1000, 950, 950)
    await asyncio.sleep(1)
    assert speaker.position() == 1000 * MS - 2
    speaker.report(0, 1000 * MS)
    assert speaker.position() == 1000 * MS


async def test_audio_that_follows_in_time_is_counted_but_audio_after_a_gap_waits_for_a_report():
    speaker = await playing(100, 80, 80)
    speaker.play(bytes(100 * MS))
    await asyncio.sleep(0.05)
    assert speaker.position() == 130 * MS
    await asyncio.sleep(0.1)
    speaker.play(bytes(100 * MS))
    await asyncio.sleep(0.05)
    assert speaker.position() == 200 * MS - 2


async def test_a_report_that_crosses_a_clear_counts_for_nothing():
    speaker = await playing(5000, 500, 500)
    speaker.clear()
    speaker.play(bytes(1000 * MS))
    await asyncio.sleep(0.8)
    speaker.report(0, 600 * MS)
    assert speaker.position() == 500 * MS
    speaker.report(1, 700 * MS)
    assert speaker.position() == 1200 * MS


_STEPS = st.tuples(st.sampled_from(["play", "wait", "clear", "report"]), st.integers(0, 3000))


@given(st.lists(_STEPS, max_size=30))
def test_no_report_moves_the_position_back_or_past_what_could_have_played(steps):
    async def run():
        speaker, before = Remote(), 0
        for step, amount in steps:
            if step == "play":
                speaker.play(bytes(amount * MS))
            elif step == "wait":
                await asyncio.sleep(amount / 1000)
            elif step == "clear":
                speaker.clear()
                assert speaker.position() == before
            else:
                speaker.report(speaker.stretch - amount % 2, amount**2)
            assert before <= speaker.position() <= speaker.best_case.position()
            before = speaker.position()
            assert before % 2 == 0

    run_virtual(run())
