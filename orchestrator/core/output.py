"""A service's text and audio: once `attribution` has said whose it is, whether it goes onward."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.machine import ONLY_COUNTS, Change, Machine
from turn_events import inputs
from turn_events.decisions import (
    DropAudio,
    Ignore,
    Note,
    PassText,
    PlayAudio,
    QueueAudio,
    QueueSpeech,
    Reason,
)

if TYPE_CHECKING:
    from orchestrator.core.attribution.interface import Owner
    from orchestrator.core.turns import Turn


class Received(Struct):
    """How much audio and text a turn has taken in."""

    bytes: int = 0
    chars: int = 0
    utf8_bytes: int = 0
    has_chunk: bool = False
    before_round: tuple[int, int] = (0, 0)
    """`chars` and `utf8_bytes` at the last tool result."""

    def begin_round(self) -> None:
        self.before_round = self.chars, self.utf8_bytes

    def drop_round(self) -> None:
        self.chars, self.utf8_bytes = self.before_round

    def add_text(self, text: str) -> None:
        self.chars += len(text)
        self.utf8_bytes += len(text.encode())


class Output(Machine):
    def accept(self, owner: Owner) -> Turn | None:
        """The turn that takes some output. Output that none takes is logged as ignored."""
        turn = owner.turn
        if turn is None or owner.refusal is not None:
            self.state.decide(
                Ignore(turn=turn.id if turn else 0, reason=owner.refusal or "no_turn")
            )
            return None
        turn.reply.note_output(self.state.now)
        return turn

    def on_audio(self, chunk: inputs.AudioChunk) -> Change:
        state, size = self.state, chunk.bytes
        owner = state.attribution.owner_of_audio(chunk)
        turn = owner.turn
        if turn is None or owner.refusal is not None:
            reason = owner.refusal or "no_turn"
            state.decide(DropAudio(size, owner.guess, turn=turn.id if turn else 0, reason=reason))
            return ONLY_COUNTS if owner.steady else None
        queued = turn.received.bytes - turn.position.played
        rate = state.start.sample_rate
        if chunk.rate != rate or queued + size > state.policy.max_queued_ms * rate // 500:
            fault = self._refuse(turn, "overflow" if chunk.rate == rate else "wrong_format")
            state.decide(DropAudio(size, turn=turn.id, reason=fault))
            return None
        turn.received.bytes += size
        if turn.voice == "tts":
            state.synthesis.note_audio(turn)
        playback = state.playback
        if playback.turn is not turn or playback.phase != "playing":
            state.decide(QueueAudio(size, owner.guess, turn=turn.id, reason=_match(chunk.request)))
            return None
        state.decide(PlayAudio(size, turn=turn.id, reason="playing"))
        if queued < 2:  # Not one sample was left, so the speaker had run dry.
            playback.restart_clock()
            return None
        return ONLY_COUNTS if owner.steady else None

    def on_text(self, chunk: inputs.TextChunk) -> Change:
        state = self.state
        owner = state.attribution.owner_of_text(chunk.request)
        if (turn := self.accept(owner)) is None:
            return None
        if turn.received.chars + len(chunk.text) > state.policy.max_reply_chars:
            state.decide(Ignore(turn=turn.id, reason=self._refuse(turn, "overflow")))
            return None
        turn.received.add_text(chunk.text)
        # The TTS has nothing to say until the text has been cut into speech chunks.
        turn.reply.note_output(state.now, speech=turn.voice != "tts")
        state.decide(PassText(turn=turn.id, reason=_match(chunk.request)))
        return ONLY_COUNTS if owner.steady else None

    def _refuse(self, turn: Turn, reason: Literal["overflow", "wrong_format"]) -> Reason:
        self.state.recovery.give_up(turn, "malformed", reason)
        self.state.turns.cut(turn, reason, "failed")
        return reason

    def on_speech_chunk(self, chunk: inputs.SpeechChunk) -> None:
        state = self.state
        if turn := self.accept(state.attribution.owner(chunk.request)):
            turn.received.has_chunk = True
            if turn.voice == "tts":
                turn.script.add_chunk(chunk.text)
                turn.reply.note_output(state.now, speech=True)
            state.decide(QueueSpeech(turn=turn.id, reason="request_matches"))

    def on_thinking(self, thinking: inputs.Thinking) -> None:
        if turn := self.accept(self.state.attribution.owner(thinking.request)):
            self.state.decide(Note(turn=turn.id, reason="thinking"))

    def on_miscorrelated(self, stray: inputs.Miscorrelated) -> None:
        turn = self.state.requests.turn_of.get(stray.request)
        self.state.decide(Ignore(turn=turn.id if turn else 0, reason="wrong_request_id"))


def _match(request: int) -> Reason:
    return "request_matches" if request else "owns_wire"
