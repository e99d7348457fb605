"""Answers the phone through Twilio, and records each call in calls.db.

    python examples/phone.py

It needs TWILIO_AUTH_TOKEN, DEEPGRAM_API_KEY, OPENAI_API_KEY, CARTESIA_API_KEY, a voice's id in
CARTESIA_VOICE, and in PUBLIC_URL the https address of the proxy or tunnel in front of it. HOST and
PORT say where it listens. DEEPGRAM_URL, OPENAI_BASE_URL and CARTESIA_URL name other servers.
"""

import asyncio
import signal
from os import environ as env

from orchestrator import Bot, open_log
from orchestrator.providers import Cartesia, Deepgram, OpenAIChat
from orchestrator.transports import listen, serve_calls, twilio_app

bot = Bot(
    instructions="You answer the phone for a restaurant. Speak in short, plain sentences.",
    asr=Deepgram(url=env.get("DEEPGRAM_URL"), api_key_env="DEEPGRAM_API_KEY"),
    llm=OpenAIChat("gpt-4.1", url=env.get("OPENAI_BASE_URL"), api_key_env="OPENAI_API_KEY"),
    tts=Cartesia(
        voice=env["CARTESIA_VOICE"], url=env.get("CARTESIA_URL"), api_key_env="CARTESIA_API_KEY"
    ),
)


async def main() -> None:
    token, public_url = env["TWILIO_AUTH_TOKEN"], env["PUBLIC_URL"]
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    async with open_log("calls.db") as log, bot.services_open():
        app = twilio_app(bot, auth_token=token, public_url=public_url, log=log)
        listener = listen(env.get("HOST", "127.0.0.1"), int(env.get("PORT", 8765)))
        async with serve_calls(app, listener) as url:
            print(f"Set Twilio's voice webhook to {public_url}/voice. Serving on {url}", flush=True)
            await terminated.wait()  # Leaving the block lets the open calls finish.


if __name__ == "__main__":
    asyncio.run(main())
