"""Scripted bots that hear by loudness and speak in square waves."""

from orchestrator import Bot, tool
from orchestrator.runtime.microphone import is_loud
from tests.runtime.harness import Tts
from turn_events import SpeechEnded, SpeechStarted, ToolCall, UserText

STORY = (
    "The harbour opens at 6 and the first ferry leaves soon after. "
    "It calls at three islands before noon, and each has a small market by the pier. "
    "The last boat home sails at sunset."
)
MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
ANSWERS = {
    "ferry": STORY,
    "markup": MARKUP,
    "天気": "明日の横浜は晴れで、最高気温は18度の見込みです。夕方からは 風が 強く なります。",
}
QUIET_S = 0.2


class LoudnessAsr:
    """Each loud stretch is the next of `texts`."""

    def __init__(self, *texts):
        self.texts = texts

    async def __call__(self, microphone):
        texts, quiet = iter(self.texts), None
        async for pcm in microphone:
            if is_loud(pcm):
                if quiet is None:
                    yield SpeechStarted()
                quiet = 0
            elif quiet is not None and (quiet := quiet + len(pcm) / 2 / microphone.rate) > QUIET_S:
                quiet = None
                yield SpeechEnded()
                yield UserText(next(texts, ""), end_of_turn=True)


async def answer(request):
    last = request.messages[-1]
    if last.role == "user" and "table" in last.text:
        yield ToolCall(request.id, "book", '{"guests":2,"time":"19:00"}')
    else:
        yield next((text for word, text in ANSWERS.items() if word in last.text), "Right, 7 it is.")


@tool(read_back="A table for {guests} at {time}?")
async def book(guests: int, time: str) -> str:
    """Book a table."""
    return "booked"


def scripted(*heard, **fields):
    fields = {"llm": answer, "tts": Tts(first_ms=10, gap_ms=1), "tools": [book], **fields}
    return Bot(asr=LoudnessAsr(*heard), **fields)


speaking = scripted("When does the ferry leave?", "Wait, make it later.")
deaf = Bot(llm=answer, tts=Tts(first_ms=10, gap_ms=1), tools=[book])
japanese = scripted(language="ja")
