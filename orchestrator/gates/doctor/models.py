"""Asks an LLM or a realtime model for one word."""

from orchestrator.gates.admission import Gate
from orchestrator.gates.doctor.exam import RequestExam
from orchestrator.gates.readiness import NONCE
from orchestrator.text.boundaries import is_speakable
from turn_events import inputs as i
from turn_events.base import Event

PROMPT = "This is a connection test. Use no tools and take no action. Say only: ready."
# A model that has spoken for this long works, however much more it has to say.
ENOUGH_AUDIO_MS = 2000


class LlmExam(RequestExam):
    awaited = "text"

    async def exchange(self) -> None:
        llm, prompt = self.service, PROMPT
        if isinstance(llm, Gate):  # Its owner has said what is harmless to ask.
            prompt = llm.settings.prompt.replace(NONCE, "1234")
            llm = llm.ungated
        async with self.call(llm=llm) as session:
            session.user_said(prompt)

    def see(self, event: Event) -> None:
        if isinstance(event, i.TextChunk) and is_speakable(event.text):
            self.note_output(event)
        elif not isinstance(event, i.TurnComplete):
            super().see(event)
        elif self.check.latency_ms is None:
            self.fail("empty", "it answered with no text")
        else:
            gated = "; `probe` says whether its gate admits it" * isinstance(self.service, Gate)
            self.judge("ok", f"to the first text{gated}")


class SummarizerExam(LlmExam):
    is_prompted = False


class RealtimeExam(RequestExam):
    awaited = "audio"
    _connect_ms: int | None = None
    _audio_ms = 0.0
    _complete = False

    async def exchange(self) -> None:
        async with self.call(realtime=self.service) as session:
            session.cue(PROMPT)

    def see(self, event: Event) -> None:
        if isinstance(event, i.Connected):
            self._connect_ms = round(event.t / 1000)
        elif isinstance(event, i.AudioChunk) and event.bytes:
            self.note_output(event)
            self._audio_ms += event.bytes * 500 / event.rate
        elif isinstance(event, i.TurnComplete | i.GenerationComplete):
            self._complete = True  # Its audio may still follow.
        else:
            super().see(event)
        if self._audio_ms >= ENOUGH_AUDIO_MS or (self._audio_ms and self._complete):
            self.judge("ok", f"to the first audio, after {self._connect_ms} ms to connect")

    def too_late(self, limit: str) -> None:
        if self._connect_ms is None:
            self.fail("timeout", f"it was not ready within {limit}")
        elif self._complete:
            self.fail("empty", "it answered with no audio")
        else:
            super().too_late(limit)
