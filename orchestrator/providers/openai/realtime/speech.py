"""The user's speech, as OpenAI Realtime's voice detector and transcriber report it."""

from msgspec import Struct

from orchestrator.providers.network.messages import Meaning, remember
from orchestrator.providers.openai.realtime import frames
from orchestrator.providers.openai.realtime.frames import BYTES_PER_MS, MAX_REMEMBERED, Frame
from orchestrator.runtime.loggable import countable
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText


class _Utterance(Struct):
    start_ms: int | None = None
    text: str = ""
    committed: bool = False
    forgotten: bool = False


class UserSpeech:
    """The latest utterances on the present connection. Their times count from the call's start."""

    def __init__(self) -> None:
        self._items: dict[str, _Utterance] = {}
        self._speaking: str | None = None
        self._origin_ms = self._latest_ms = 0
        self.sent_bytes = 0

    def reset(self) -> None:
        """The server counts from 0 on each connection."""
        self._items.clear()
        self._speaking = None
        self._origin_ms = max(self._latest_ms, self._origin_ms + self.sent_bytes // BYTES_PER_MS)
        self.sent_bytes = 0

    def end(self) -> list[str]:
        """The detector needs silence to end an utterance, and a stopped microphone sends none."""
        return [frames.frame("input_audio_buffer.commit")] if self._speaking else []

    def forget(self, start_ms: int) -> list[str]:
        for item, utterance in self._items.items():
            if utterance.start_ms == start_ms and not utterance.forgotten:
                utterance.forgotten = True
                return [frames.delete(item)] if utterance.committed else []
        return []

    def started(self, frame: Frame) -> Meaning:
        self._speaking = frame.item_id
        self._add(frame, _Utterance(self._call_ms(frame.audio_start_ms)))
        return [SpeechStarted()]

    def stopped(self, frame: Frame) -> Meaning:
        self._speaking = None
        return [SpeechEnded(self._call_ms(frame.audio_end_ms))]

    def committed(self, frame: Frame) -> Meaning:
        meaning: Meaning = []
        open_item = self._speaking
        if open_item and (frame.item_id == open_item or frame.item_id not in self._items):
            # A commit during speech ends it, and may give its item another id.
            self._items[frame.item_id] = self._items.pop(open_item, _Utterance())
            self._speaking = None
            meaning.append(SpeechEnded())
        utterance = self._of(frame)
        utterance.committed = True
        return [*meaning, frames.delete(frame.item_id)] if utterance.forgotten else meaning

    def partial(self, frame: Frame) -> Meaning:
        utterance = self._of(frame)
        utterance.text += frame.delta
        return [UserText(utterance.text.strip(), final=False, audio_ms=utterance.start_ms)]

    def final(self, frame: Frame) -> Meaning:
        utterance = self._of(frame)
        utterance.text = ""
        return [UserText((frame.transcript or "").strip(), audio_ms=utterance.start_ms)]

    def _call_ms(self, connection_ms: int) -> int:
        ms = countable(self._origin_ms + max(0, connection_ms))
        self._latest_ms = max(self._latest_ms, ms)
        return ms

    def _of(self, frame: Frame) -> _Utterance:
        return self._items.get(frame.item_id) or self._add(frame, _Utterance())

    def _add(self, frame: Frame, utterance: _Utterance) -> _Utterance:
        return remember(self._items, frame.item_id, utterance, MAX_REMEMBERED)
