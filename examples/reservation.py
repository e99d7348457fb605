"""Takes restaurant bookings in Japanese. A table is booked only after a yes to its read-back.

    orchestrator talk examples.reservation:bot

It needs DEEPGRAM_API_KEY, OPENAI_API_KEY, CARTESIA_API_KEY, and a Japanese voice's id in
CARTESIA_VOICE. Bookings are kept in memory.
"""

import os
from datetime import date
from typing import Annotated

from msgspec import Meta

from orchestrator import Bot, ToolError, tool
from orchestrator.providers import Cartesia, Deepgram, OpenAIResponses

SEATS = 20

Hour = Annotated[int, Meta(ge=17, le=21)]
Party = Annotated[int, Meta(ge=1, le=8)]

bookings: dict[str, tuple[str, date, int, int]] = {}


@tool(read_only=True)
async def today() -> str:
    """今日の日付と曜日を返す。"""
    return f"{date.today():%Y-%m-%d %A}"


def read_back(name: str, day: date, hour: int, people: int) -> str:
    return f"{name}様、{day.month}月{day.day}日の{hour}時に、{people}名で予約してよろしいですか？"


@tool(read_back=read_back)
async def reserve(name: str, day: date, hour: Hour, people: Party, idempotency_key: str) -> str:
    """席を予約する。"""
    taken = sum(party for _, *when, party in bookings.values() if when == [day, hour])
    if taken + people > SEATS:
        raise ToolError("その時間は満席です。")
    bookings[idempotency_key] = (name, day, hour, people)
    return "予約しました。"


bot = Bot(
    instructions=(
        "あなたはレストランの予約係です。短く丁寧に話してください。"
        "名前、日付、時刻、人数がそろったら reserve を呼んでください。復唱はシステムが行います。"
    ),
    language="ja",
    asr=Deepgram(language="ja"),
    llm=OpenAIResponses("gpt-6-luna", options={"reasoning": {"effort": "none"}}),
    tts=Cartesia(voice=os.environ.get("CARTESIA_VOICE", ""), language="ja"),
    tools=[today, reserve],
)
