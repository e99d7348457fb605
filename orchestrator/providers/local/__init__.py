"""Speech that runs on this machine, with no key. It needs the `local` extra.

`default_bot` is what `orchestrator talk` starts when it is given no bot.
"""

import os
from collections.abc import AsyncGenerator

from orchestrator.core.policy import Policy
from orchestrator.errors import blaming
from orchestrator.providers.local.piper import Piper
from orchestrator.providers.local.whisper import Whisper
from orchestrator.providers.openai.chat import OpenAIChat
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import Llm, Request

URL_ENV = "ORCHESTRATOR_LLM_URL"
MODEL_ENV = "ORCHESTRATOR_LLM_MODEL"

INSTRUCTIONS = "You are talking with someone aloud. Answer in a few short, plain sentences."

# Models on a CPU are slow. Whisper answers every utterance, so waiting for it loses nothing.
POLICY = Policy(
    chat_ms=60_000, stalled_ms=20_000, tts_ms=20_000, final_wait_ms=10_000, no_words_ms=10_000
)

_NO_MODEL = (
    "No language model is connected, so I can only repeat what I hear. "
    "You can still try interrupting me. Speak while I count, and I will stop, "
    "and tell you how far I got. One, two, three, four, five, six, seven, eight, nine, ten."
)
_QUOTED_WORDS = 4


def default_bot() -> Bot:
    """Whisper and Piper, in English, around the LLM server that `ORCHESTRATOR_LLM_URL` names.

    Without one, the bot says so and repeats what it hears.

    It raises `ConfigError` for a bad URL, a missing `local` extra, or a model that cannot be
    loaded.
    """
    return Bot(
        instructions=INSTRUCTIONS,
        llm=named_llm(),
        asr=Whisper(language="en"),
        tts=Piper(),
        policy=POLICY,
    )


def named_llm() -> Llm:
    if not (url := os.environ.get(URL_ENV, "").strip()):
        return repeat
    with blaming(URL_ENV):
        return OpenAIChat(os.environ.get(MODEL_ENV, "").strip() or "default", url=url)


async def repeat(request: Request) -> AsyncGenerator[str]:
    """Stands in for an LLM, and shows what the history holds of a reply that was cut."""
    replies = [message for message in request.messages if message.role == "assistant"]
    if replies and replies[-1].cut:
        last_words = " ".join(replies[-1].text.split()[-_QUOTED_WORDS:])
        yield f"You stopped me after: {_sentence(last_words)} "
    if request.messages:
        yield f"I heard: {_sentence(request.messages[-1].text)} "
    if not any("language model" in reply.text for reply in replies):
        yield _NO_MODEL


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else text.rstrip(",:;") + "."
