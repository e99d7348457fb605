"""Removes a model's reasoning blocks from streaming text."""

import re

_NAMES = ("think", "thinking", "thought", "reasoning")
_TAG = re.compile(f"<(/?)({'|'.join(_NAMES)})>", re.IGNORECASE | re.ASCII)
_TAGS = [f"<{slash}{name}>" for name in _NAMES for slash in ("", "/")]
_TAG_STARTS = frozenset(tag[:size] for tag in _TAGS for size in range(1, len(tag)))


class ReasoningFilter:
    """Drops `<think>…</think>` and its kin. A block that is never closed is never released.

    The tags are `think`, `thinking`, `thought` and `reasoning`. Any other is kept.
    """

    def __init__(self) -> None:
        self._block = ""
        self._held = ""

    def feed(self, text: str) -> str:
        """What this piece of the reply releases of the text outside blocks."""
        text = self._held + text
        end = text.rfind("<")
        if text[end:].lower() not in _TAG_STARTS:
            end = len(text)
        self._held = text[end:]
        return self._outside_blocks(text[:end])

    def finish(self) -> str:
        """Text that was held because it might have begun a tag."""
        held, self._held = self._held, ""
        return "" if self._block else held

    def _outside_blocks(self, text: str) -> str:
        kept = []
        at = 0
        for tag in _TAG.finditer(text):
            closes, name = tag[1], tag[2].lower()
            if not self._block:
                kept.append(text[at : tag.start()])
                self._block = "" if closes else name
            elif closes and name == self._block:
                self._block = ""
            at = tag.end()
        if not self._block:
            kept.append(text[at:])
        return "".join(kept)
