"""In Chromium: how true the heard position is, and how soon the sound stops.

A second worklet listens to what the page sends to the device, so the page's reports play no part.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator
from importlib.util import find_spec
from statistics import median, quantiles

from bench.processes import progress
from bench.trial import Row, Trial
from orchestrator import Bot, Session
from orchestrator.testing.voice import voice
from tests.transports.talk.browser import CHROMIUM, chromium, start_call

TOKEN = "the-benchmarks-own-token"
PAUSE_S = 0.4

# A sound has ended after 200 ms of silence. A shorter gap is an underrun.
_TAP = """
registerProcessor("tap", class extends AudioWorkletProcessor {
  samples = 0;
  process([[input = []]]) {
    input.forEach((sample, at) => {
      if (sample) [this.samples, this.last] = [this.samples + 1, currentFrame + at];
    });
    if (this.samples && currentFrame > this.last + sampleRate / 5) {
      this.port.postMessage([this.samples / sampleRate, this.last / sampleRate]);
      this.samples = 0;
    }
    return true;
  }
});
"""
# The output timestamp says when a sample leaves the device, so its latency is counted.
_INSTALL_TAP = """
window.sounds = [];
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (to) {
  if (to instanceof AudioDestinationNode) this.context.audioWorklet.addModule("tap.js").then(() => {
    const tap = new AudioWorkletNode(this.context, "tap", { numberOfOutputs: 0 });
    tap.port.onmessage = ({ data: [length, end] }) => {
      const { contextTime, performanceTime } = this.context.getOutputTimestamp();
      const epoch = Date.now() - performance.now();
      sounds.push([length * 1000, epoch + performanceTime + (end - contextTime) * 1000]);
    };
    connect.call(this, tap);
  });
  return connect.call(this, to);
};
"""

Sound = tuple[float, float]
"""Its length, and the time of day at which it stopped, in ms."""


def measure(trial: Trial) -> Iterator[Row]:
    if not (CHROMIUM and all(map(find_spec, ("playwright", "uvicorn", "starlette")))):
        progress("talk is skipped: it needs Chromium on PATH, and what tools/test installs")
        return
    decided, played = asyncio.run(_interrupt_often(20 if trial.quick else 100))
    if len(decided) != len(played):
        trial.failures.append(f"talk: {len(decided)} replies made {len(played)} sounds")
    pairs = list(zip(decided, played, strict=False))
    columns = {
        "Error of the heard position": [abs(ours[0] - real[0]) for ours, real in pairs],
        "Decision to silence": [real[1] - ours[1] for ours, real in pairs],
    }
    for title, values in columns.items():
        high = quantiles(values, n=20, method="inclusive")[-1]
        yield Row(f"{title}, ms", {"p50": median(values), "p95": high, "max": max(values)})


async def _interrupt_often(count: int) -> tuple[list[Sound], list[Sound]]:
    from starlette.responses import Response
    from starlette.routing import Mount, Route, Router

    from orchestrator.transports.serving import listen
    from orchestrator.transports.talk.app import talk_app
    from orchestrator.transports.talk.serving import serve_calls

    decided: list[Sound] = []

    async def on_call(session: Session) -> None:
        moments = random.Random(0)
        await asyncio.sleep(1)
        for _ in range(count):
            turn = session.say("A long reply.")
            await asyncio.sleep(moments.uniform(0.3, 0.9))
            at = time.time() * 1000
            session.interrupt()
            decided.append(((await turn.finished()).audio_played_ms, at))
            await asyncio.sleep(PAUSE_S)
        await session.hang_up()

    page = talk_app(Bot(tts=_speak), token=TOKEN, on_call=on_call)
    tap = Route("/tap.js", Response(_TAP, media_type="text/javascript"))
    async with serve_calls(Router([tap, Mount("", page)]), listen("127.0.0.1", 0)) as url:
        return decided, await asyncio.to_thread(_listen, f"{url}/#token={TOKEN}", count)


async def _speak(_: str) -> AsyncIterator[bytes]:
    yield voice(1, 5000)


def _listen(url: str, count: int) -> list[Sound]:
    with chromium() as browser:
        page = start_call(browser, url, script=_INSTALL_TAP)
        page.wait_for_selector("body[data-phase=ended]", timeout=30_000 + 2000 * count)
        return [(length, end) for length, end in page.evaluate("sounds")]
