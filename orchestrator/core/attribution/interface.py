"""What the rest of the core may ask of, and must tell, whoever attributes output."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from orchestrator.core.machine import LONG_AGO, Deadline, Machine
from turn_events import inputs
from turn_events.decisions import Reason
from turn_events.reasons import WaitReason

if TYPE_CHECKING:
    from orchestrator.core.turns import Turn

Readiness = WaitReason | Literal["ready", "old_turn_has_audio"]


class Owner(Struct, gc=False):
    """The turn that some output belongs to."""

    turn: Turn | None
    refusal: Reason | None = None
    """Why the output must not go onward."""
    steady: bool = False
    """It is more of what was already coming, so finding its owner changed only counts and times."""
    guess: bool = False


class Attribution(Machine):
    """The defaults are those of output that has ids, where nothing needs to be worked out."""

    # Output. Asking also records that it came, and may open a turn for it.

    @abstractmethod
    def owner(self, request: int) -> Owner: ...

    @abstractmethod
    def owner_of_audio(self, chunk: inputs.AudioChunk) -> Owner: ...

    def owner_of_text(self, request: int) -> Owner:
        return self.owner(request)

    def owner_of_tool_call(self, request: int) -> Owner:
        return self.owner(request)

    # Signals. Unlike output, they never open a turn.

    @abstractmethod
    def on_generation_complete(self, signal: inputs.GenerationComplete) -> None: ...

    @abstractmethod
    def on_turn_complete(self, signal: inputs.TurnComplete) -> None: ...

    @abstractmethod
    def on_interrupted(self, signal: inputs.ProviderInterrupted) -> None: ...

    @abstractmethod
    def on_usage(self, usage: inputs.Usage) -> None: ...

    @abstractmethod
    def on_failed(self, failed: inputs.RequestFailed) -> None: ...

    @abstractmethod
    def on_transcript(self, text: inputs.UserText) -> None:
        """A final from a provider that answers the user's speech unasked."""

    # Requests

    def may_send(self) -> Readiness:
        """Whether a request could go now without its output being taken for another's."""
        return "ready"

    def ends_of(self, waits: Collection[WaitReason]) -> Iterable[Deadline]:
        """When those of the waits that `may_send` imposed will be over."""
        return ()

    def on_sent(self, turn: Turn) -> None:
        """A turn's first request has gone."""

    @abstractmethod
    def on_tool_answered(self, turn: Turn, silent: bool) -> None:
        """A result has gone to the model, which may speak about it."""

    def on_tool_withdrawn(self, turn: Turn) -> None:
        """The provider has taken back one of the turn's calls."""

    def holds(self, turn: Turn) -> bool:
        """Whether only this machine can tell when the turn has settled, even once it is cut."""
        return False

    @property
    def stream_owner(self) -> int | None:
        """The id of the turn that would get output which names no request."""
        return None

    @property
    def is_in_doubt(self) -> bool:
        """Whether more may come on this connection that could be taken for the next turn's."""
        return False

    def clipped(self, turn: Turn) -> int:
        """Bytes that were dropped as an older turn's, but may have been the start of this one."""
        return 0

    def may_be_leftover(self, turn: Turn) -> bool:
        """Whether all of its audio may be the rest of an earlier reply, and so answer nobody."""
        return False

    def release_all(self, reason: Literal["disconnected", "session_ended"]) -> None:
        """Settle each turn that it holds: nothing more can come."""

    @abstractmethod
    def is_generated(self, turn: Turn) -> bool:
        """Whether the model has said that it made all of the turn's audio."""

    def is_speaking(self, turn: Turn) -> bool:
        """Whether its model has begun to say something, and has more of it to send."""
        return bool(turn.reply.attempt.request) and turn.reply.progress.has_speech

    def is_delivered(self, turn: Turn) -> bool:
        """Whether a turn that has not settled has nothing to lose with its connection."""
        return False

    # What may make a provider speak unasked

    def on_sound(self, quiet_for: int) -> None:
        """The microphone is loud, after this long."""

    def on_speech_started(self) -> None: ...

    def on_connected(self) -> None: ...

    def expect_reply(self) -> None:
        """Something else was sent to the provider, by us or by a recorded client."""

    @property
    def transcript_due(self) -> int:
        """Until when the provider may yet turn a sound into words, and answer them."""
        return LONG_AGO

    @property
    def may_have_speech(self) -> bool:
        """Whether the provider has a sound that could be words, however much noise went before."""
        return False

    @property
    def holds_notices_until(self) -> int:
        """The same, as far as a waiting message waits for it: noise has a budget in all."""
        return LONG_AGO

    @property
    def untranscribed(self) -> int:
        """How far back the sound goes that the provider may still turn into words."""
        return 0

    def owes_reply(self, user_turn: int) -> bool:
        """Whether the provider has yet to show, by answering, that a turn from this on is over."""
        return False
