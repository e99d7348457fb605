"""A LiveKit STT plugin as an ASR."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from livekit import rtc
from livekit.agents import stt
from livekit.agents.utils import is_given

from orchestrator.providers.livekit.loading import Maker
from orchestrator.providers.livekit.plugin import ONE_TRY, PluginService
from orchestrator.providers.segmenter import SILENCE_MS, Segmenter, checked_silence, transcribed
from orchestrator.runtime.bot import RATES
from orchestrator.runtime.ports import Heard, Microphone
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

UPLOAD_TIMEOUT_S = 20
# Many plugins ignore a flush, and wait for silence. They get some if the microphone has stopped.
STOPPED_S = 0.2
PADDING_MS = 2000
# Speech is over once a plugin has had no words for this long after a flush or a final.
SILENT_S = 1.5

_Type = stt.SpeechEventType
_TRANSCRIPTS = (_Type.INTERIM_TRANSCRIPT, _Type.PREFLIGHT_TRANSCRIPT, _Type.FINAL_TRANSCRIPT)


class LiveKitAsr(PluginService):
    """A LiveKit STT plugin as a bot's ASR.

    - `plugin`, `api_key_env`, `language` and the plugin's own settings are as for `LiveKitLlm`.
    - `silence_ms` is the pause after which a final is asked for. A plugin that does not stream is
      sent the utterance then. The default is 500 for such a plugin, and otherwise the voice
      detector's pause.

    Asking for a final flushes the plugin's stream. Some plugins ignore that and wait for silence,
    so a microphone that stops is followed by 2 s of it.
    """

    kind = stt.STT
    mic_rates = RATES

    def __init__(
        self, plugin: str | Maker, *, silence_ms: int | None = None, **settings: Any
    ) -> None:
        super().__init__(plugin, **settings)
        self._streams = self._unused.capabilities.streaming
        if silence_ms is not None or not self._streams:
            self.pause_ms = checked_silence(SILENCE_MS if silence_ms is None else silence_ms)

    def __call__(self, microphone: Microphone, language: str = "") -> AsyncGenerator[Heard]:
        """Listen until closed or cancelled. The plugin's end of speech never ends a turn."""
        if self._streams:
            return self._listen(microphone, language)
        segmenter = Segmenter(microphone.rate, self.pause_ms)
        transcribe = partial(self._transcribe, microphone.rate, language)
        return transcribed(microphone, segmenter, transcribe, UPLOAD_TIMEOUT_S)

    async def _listen(self, microphone: Microphone, language: str) -> AsyncGenerator[Heard]:
        async with (
            self._instance(language) as instance,
            instance.context.run(instance.plugin.stream, conn_options=ONE_TRY) as stream,
        ):
            with closing(_Listening(stream, microphone)) as listening:
                microphone.pipe(listening.hear)
                async for event in stream:
                    instance.answered = True
                    for heard in listening.read(event):
                        yield heard

    async def _transcribe(self, rate: int, language: str, pcm: bytes) -> str:
        async with self._instance(language) as instance:
            work = instance.plugin.recognize(_frame(pcm, rate), conn_options=ONE_TRY)
            event = await asyncio.create_task(work, context=instance.context.copy())
        return str(event.alternatives[0].text) if event.alternatives else ""


class _Listening:
    """Feeds one stream, and turns its events into speech that begins, ends and has a final.

    Plugins differ: the end of speech may come before its final, after it, or never.
    """

    def __init__(self, stream: Any, microphone: Microphone) -> None:
        self._stream, self._microphone = stream, microphone
        self._timers: dict[Callable[[], None], asyncio.TimerHandle] = {}
        self._samples = 0
        self._padded_at_ms: list[int] = []
        self._last_word_ms: int | None = None
        self._speaking = self._asked = False
        self._owes_final = False

    def hear(self, pcm: bytes) -> None:
        if pcm:
            self._cancel(self._pad)
            self._push(pcm)
            return
        with suppress(RuntimeError):
            self._stream.flush()
        self._asked = True
        self._after(STOPPED_S, self._pad)
        self._after(SILENT_S, self._give_up)

    def read(self, event: Any) -> list[Heard]:
        if event.type == _Type.START_OF_SPEECH:
            return self._start()
        if event.type == _Type.END_OF_SPEECH:
            return self._end()
        if event.type in _TRANSCRIPTS and event.alternatives:
            return self._words(event.alternatives[0], event.type == _Type.FINAL_TRANSCRIPT)
        return []

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    def _words(self, speech: Any, final: bool) -> list[Heard]:
        heard = UserText(speech.text.strip(), final)
        if not (heard.text or final):
            return []
        out = [] if final or self._owes_final else self._start()
        if speech.words:  # A transcript's own times are 0 where they are unknown.
            heard.audio_ms = self._microphone_ms(speech.words[0].start_time)
            self._last_word_ms = self._microphone_ms(speech.words[-1].end_time)
        self._cancel(self._give_up)
        if final:
            self._after(SILENT_S, self._give_up)
            if self._asked:
                self._asked, self._owes_final = False, True
                out += self._end()
        self._owes_final = not final
        return [*out, heard]

    def _start(self) -> list[Heard]:
        if self._speaking:
            return []
        if not self._asked:
            self._cancel(self._give_up)
        self._speaking, self._owes_final, self._last_word_ms = True, True, None
        return [SpeechStarted()]

    def _end(self) -> list[Heard]:
        if not self._speaking:
            return []
        self._speaking = False
        ended = SpeechEnded(self._last_word_ms)
        # An empty final says that no more words are due.
        return [ended] if self._owes_final else [ended, UserText("")]

    def _give_up(self) -> None:
        self._asked = False
        for heard in self._end():
            self._microphone.emit(heard)

    def _pad(self) -> None:
        rate = self._microphone.rate
        self._padded_at_ms.append(self._samples * 1000 // rate)
        self._push(bytes(2 * (rate * PADDING_MS // 1000)))

    def _microphone_ms(self, stream_s: float) -> int | None:
        if not is_given(stream_s):
            return None
        ms = round(stream_s * 1000)
        return ms - sum(min(max(ms - at, 0), PADDING_MS) for at in self._padded_at_ms)

    def _push(self, pcm: bytes) -> None:
        self._samples += len(pcm) // 2
        with suppress(RuntimeError):  # The stream has ended, and its reader is about to say why.
            self._stream.push_frame(_frame(pcm, self._microphone.rate))

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._cancel(action)
        self._timers[action] = asyncio.get_running_loop().call_later(seconds, action)

    def _cancel(self, action: Callable[[], None]) -> None:
        if timer := self._timers.pop(action, None):
            timer.cancel()


def _frame(pcm: bytes, rate: int) -> Any:
    return rtc.AudioFrame(pcm, int(rate), 1, len(pcm) // 2)
