"""Output that names its request. It is taken while that request is in flight, and never after."""

from __future__ import annotations

from typing import TYPE_CHECKING

from orchestrator.core.attribution.interface import Attribution, Owner
from turn_events import inputs
from turn_events.decisions import Ignore, Note, Reason, UserJoined

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn


class ByRequest(Attribution):
    def owner(self, request: int) -> Owner:
        turn = self.state.requests.turn_of.get(request)
        if turn is None:
            return Owner(None, "wrong_request_id", steady=True)
        # A reply's first speech brings its deadline closer.
        steady = turn.voice == "tts" or turn.reply.progress.has_speech
        if request in (turn.reply.attempt.request, turn.script.attempt.request):
            return Owner(turn, None, steady)
        return Owner(turn, turn.cut_by or "old_request", steady)

    def owner_of_audio(self, chunk: inputs.AudioChunk) -> Owner:
        owner = self.owner(chunk.request)
        if owner.turn is not None and owner.turn.voice != "tts":
            owner.turn.reply.note_audio(self.state.now)
        return owner

    def on_generation_complete(self, signal: inputs.GenerationComplete) -> None:
        turn = self.state.requests.turn_of.get(signal.request)
        self.note(turn, "generation_complete")
        if turn is not None:
            turn.reply.note_generated()

    def on_usage(self, usage: inputs.Usage) -> None:
        self.note(self.state.requests.turn_of.get(usage.request), "usage")

    def note(self, turn: Turn | None, reason: Reason) -> None:
        """Log a signal under its turn."""
        self.state.decide(Note(turn=turn.id, reason=reason) if turn else Ignore(reason="no_turn"))

    def on_turn_complete(self, signal: inputs.TurnComplete) -> None:
        state = self.state
        if (turn := state.output.accept(self.owner(signal.request))) is None:
            return
        if signal.request == turn.script.attempt.request:
            state.synthesis.complete(turn)
        else:
            state.replies.complete(turn)

    def on_interrupted(self, signal: inputs.ProviderInterrupted) -> None:
        if turn := self.state.output.accept(self.owner(signal.request)):
            turn.reply.attempt.close()  # It needs no cancelling.
            self.state.turns.cut(turn, "provider_cut")

    def on_failed(self, failed: inputs.RequestFailed) -> None:
        state = self.state
        if (turn := state.output.accept(self.owner(failed.request))) is None:
            return
        of_tts = failed.request == turn.script.attempt.request
        attempt = turn.script.attempt if of_tts else turn.reply.attempt
        attempt.close()
        if failed.final:
            state.requests.forbid_retry(attempt)
        fail = state.synthesis.fail if of_tts else state.replies.fail
        fail(turn, failed.failure, "request_failed")

    def on_transcript(self, text: inputs.UserText) -> None:
        """The reply will announce itself, so the words only need a place in the history."""
        floor = self.state.floor
        floor.yield_to_provider()
        self.state.call.note_user_turn()
        floor.join(UserJoined(floor.next_turn(), reason="words"))

    def on_tool_answered(self, turn: Turn, silent: bool) -> None:
        if not silent:
            turn.reply.note_tool_result()

    def is_generated(self, turn: Turn) -> bool:
        return turn.reply.progress.generated
