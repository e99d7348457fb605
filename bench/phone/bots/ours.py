"""examples/phone.py as it is, or with a plain timer in place of its evidence of a turn's end."""

import asyncio
import os
from dataclasses import replace

import msgspec

from examples import phone
from orchestrator import Listener


def main(timer_ms: str | None = None) -> None:
    if timer_ms:
        policy = msgspec.structs.replace(phone.bot.policy, endpoint_ms=int(timer_ms))
        phone.bot = replace(phone.bot, policy=policy, listener=Listener(endings=False))
    os.chdir(os.environ["FOLDER"])  # It records in calls.db.
    asyncio.run(phone.main())
