"""A LiveKit TTS plugin as a TTS."""

from collections.abc import AsyncGenerator
from typing import Any

from livekit.agents import tts
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.utils import is_given

from orchestrator.providers.livekit.plugin import ONE_TRY, PluginService
from orchestrator.providers.timed_words import TimedWords
from orchestrator.runtime.bot import RATES, DefaultRate
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.resampling import resampler
from turn_events.inputs import WordTiming


class LiveKitTts(PluginService):
    """A LiveKit TTS plugin as a bot's TTS. Its audio is converted to the bot's rate.

    `plugin`, `api_key_env`, `language` and the plugin's own settings are as for `LiveKitLlm`. A
    `sample_rate` setting is the plugin's own.
    """

    kind = tts.TTS
    sample_rate = DefaultRate.VOICE
    sample_rates = RATES

    async def __call__(
        self, text: str, sample_rate: int = 0, language: str = ""
    ) -> AsyncGenerator[bytes | WordTiming]:
        """Speak `text` as mono PCM16, with the time at which each word ends if that is known."""
        words, resample = TimedWords(text), None
        async with (
            self._instance(language) as instance,
            instance.context.run(_speaking, instance.plugin, storable(text)) as stream,
        ):
            async for audio in stream:
                instance.answered, frame = True, audio.frame
                timed = frame.userdata.get(USERDATA_TIMED_TRANSCRIPT) or ()
                ends = ((str(it), it.end_time) for it in timed if is_given(it.end_time))
                for timing in words.timings(ends):
                    yield timing
                resample = resample or resampler(frame.sample_rate, sample_rate or self.sample_rate)
                yield resample(frame.data[:: frame.num_channels].tobytes())


def _speaking(plugin: Any, text: str) -> Any:
    """Where a plugin can stream, only that way keeps its connection and gives word timings."""
    if not plugin.capabilities.streaming:
        return plugin.synthesize(text, conn_options=ONE_TRY)
    stream = plugin.stream(conn_options=ONE_TRY)
    stream.push_text(text)
    stream.end_input()
    return stream
