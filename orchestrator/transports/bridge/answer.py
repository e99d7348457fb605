"""A request to the bridge, and its answer, which a retry of the request can read again."""

from collections.abc import AsyncIterator

import anyio
from msgspec import Struct

from turn_events.base import Purpose


class Refusal(Exception):
    """A request that is not taken. `status` is HTTP's."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Question(Struct, frozen=True, kw_only=True):
    """An id is empty if the client gave none. Times are on the event loop's clock."""

    request_id: str
    conversation: str
    user: str
    agent_id: str
    input: str
    stream: bool
    purpose: Purpose
    asked_at: float
    deadline_at: float

    @property
    def key(self) -> tuple[str, ...]:
        """What a retry has in common with it. Empty if a stranger's request could look the same."""
        known = self.conversation and self.request_id
        return (self.conversation, self.user, self.request_id) if known else ()


class Answer:
    """The text so far. `readers` counts the connections that wait for more."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.done = False
        self.readers = 0
        self._grew = anyio.Event()

    def add(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self._grew.set()

    def add_sentence(self, sentence: str) -> None:
        """A fixed sentence, set apart from what came before it."""
        apart = self.pieces and not self.pieces[-1][-1].isspace()
        self.add(f" {sentence}" if apart and sentence else sentence)

    def end(self) -> None:
        self.done = True
        self.pieces = ["".join(self.pieces)] if self.pieces else []
        self._grew.set()

    async def read(self) -> AsyncIterator[str]:
        """All of the text from its start, as it comes."""
        pieces, count = self.pieces, 0
        while count < len(pieces) or not self.done:
            if count < len(pieces):
                text, count = "".join(pieces[count:]), len(pieces)
                yield text
            elif self._grew.is_set():
                self._grew = anyio.Event()
            else:
                await self._grew.wait()
