"""Holds the keys that the user presses, outside the log, until the core says whose they are."""

import asyncio
from collections import deque
from collections.abc import Callable

from orchestrator.errors import SessionClosed
from orchestrator.runtime.microphone import MicInput
from orchestrator.text.messages import PRESSED, PRESSED_UNSHOWN
from turn_events.base import Input
from turn_events.decisions import KeysEntered
from turn_events.inputs import KeyPressed, KeysWanted, UserText

KEYS = frozenset("0123456789*#ABCD")


class Keys:
    def __init__(self, submit: Callable[[Input], None], mic: MicInput, has_secrets: bool) -> None:
        self._submit, self._mic = submit, mic
        self._unlogged: deque[str] = deque()
        self._pressed: deque[str] = deque(maxlen=100)
        self._entry: asyncio.Future[str] | None = None
        self._has_secrets = has_secrets
        """Then any key may be part of a secret that is keyed early, slowly or again."""

    def press(self, key: str) -> None:
        # A key that is still on its way may end this read, and the next read may be secret.
        shown = self._entry is not None and not (self._has_secrets or self._unlogged)
        self._unlogged.append(key)
        self._submit(KeyPressed(key * shown, last=key == "#"))

    async def read(self, wanted: KeysWanted) -> str:
        if self._entry is not None:
            raise RuntimeError("this call is already waiting for keys")
        entry = self._entry = asyncio.Future[str]()
        self._mic.silenced = wanted.secret  # A key is also a tone on the line.
        self._has_secrets |= wanted.secret
        self._submit(wanted)
        try:
            return await entry
        finally:
            if self._entry is entry:
                self._submit(KeysWanted(timeout_ms=0))

    def on_logged(self, event: KeyPressed) -> None:
        """A deadline may have ended an entry since the key was pressed, so it counts from now."""
        self._pressed.append(self._unlogged.popleft() if self._unlogged else event.key)

    def on_entered(self, entered: KeysEntered) -> None:
        pressed, end = "".join(self._pressed), len(self._pressed) - entered.ahead
        keys = pressed[end - entered.count : end]
        self._pressed.clear()
        self._pressed.extend(pressed[end:])
        if entered.reason == "session_ended":
            self.close()
        elif entered.wanted:
            if entry := self._end_read():
                entry.set_result(keys.removesuffix("#"))
        elif entered.reason != "closing":
            words = PRESSED_UNSHOWN if self._has_secrets else PRESSED.format(keys=keys)
            self._submit(UserText(words, end_of_turn=True, typed=True))

    def close(self) -> None:
        if entry := self._end_read():
            entry.set_exception(SessionClosed("the session is over"))

    def _end_read(self) -> asyncio.Future[str] | None:
        """The read's future, unless its wait was cancelled."""
        entry, self._entry, self._mic.silenced = self._entry, None, False
        return entry if entry and not entry.done() else None
