"""What a simulated Gemini Live server keeps from one connection to the next."""

from collections.abc import Callable, Sequence
from itertools import count

from msgspec import Struct

from orchestrator.providers.gemini.frames import BadFrame
from orchestrator.providers.network.messages import Json
from orchestrator.testing.gemini.replies import Reply
from orchestrator.testing.script import Script
from turn_events.inputs import ToolResult, VideoFrame


class ReceivedCue(Struct, frozen=True):
    """`at` is the loop's time in seconds."""

    text: str
    at: float


class Conversation(Struct):
    """What the model knows, as `(role, text)`. It goes on through resumed connections."""

    number: int
    turns: list[tuple[str, str]] = []
    seeded: list[tuple[str, str]] = []
    """The turns that were sent as history, straight after the setup."""
    replies: int = 0
    utterances: int = 0


class Service:
    """The script, the conversations, and what all connections sent."""

    def __init__(
        self,
        replies: Sequence[Reply] | Callable[[str], Reply],
        second_cue: str,
        heard: str | Sequence[str],
        lifetime_ms: int | None,
        go_away_ms: int,
    ) -> None:
        self.replies = Script(replies, Reply())
        self.second_cue = second_cue
        self.heard = heard
        self.lifetime_ms = lifetime_ms
        self.go_away_ms = go_away_ms
        self.conversations: list[Conversation] = []
        self.setups: list[Json] = []
        self.cues: list[ReceivedCue] = []
        self.mic_bytes = 0
        self.images: list[VideoFrame] = []
        self.tool_responses: list[ToolResult] = []
        self._handles: dict[str, Conversation] = {}
        self._handle_numbers = count(1)

    @property
    def conversation(self) -> Conversation:
        """The one that began last."""
        return self.conversations[-1]

    def expire_handles(self) -> None:
        """Refuse every resumption handle given out so far."""
        self._handles.clear()

    def new_handle(self, conversation: Conversation) -> str:
        handle = f"simulated-handle-{next(self._handle_numbers)}"
        self._handles[handle] = conversation
        return handle

    def conversation_for(self, handle: str | None) -> Conversation:
        if not handle:
            self.conversations.append(Conversation(len(self.conversations) + 1))
            return self.conversation
        if handle not in self._handles:
            raise BadFrame(f"no session has the handle {handle}")
        return self._handles[handle]
