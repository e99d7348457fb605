"""Finds the new text in what an agent sends, since A2A does not mark a repeat."""

import re
from itertools import islice
from typing import Literal

from msgspec import Struct

from orchestrator.text.prefix import shared_prefix
from orchestrator.text.script import STOPS

Channel = Literal["artifact", "status", "closing"]

# Below this length, text that was just said may well be meant again, as in "ha", "ha".
TELLING_CHARS = 8

_LETTER = re.compile(r"\S")
_SENTENCE_END = re.compile(rf"\w[{STOPS}]+$")
_SPACED_SENTENCE_END = re.compile(r"\w\w[.!?…]+$")
_WHOLE_SENTENCES = re.compile(r".*(?:[.!?…](?=\s)|[。！？\n])", re.DOTALL)


class _Source(Struct):
    """An artifact or a message. `doubted` is its text that may yet turn out to be a repeat."""

    parts: list[str] = []
    doubted: str = ""
    original: bool = False


class NewText:
    """One reply's. Text is compared without its whitespace, which a repeat may have tidied."""

    def __init__(self) -> None:
        self.rewrote = False
        self.status_text = False
        self.answer: range | None = None
        self._sources: dict[tuple[Channel, str], _Source] = {}
        self._said = ""
        self._starts: dict[int, int] = {}
        self._pieces = 0
        self._last = ""
        self._channel: Channel | None = None
        self._echo = ""
        """Short pieces that repeat the last, held until what follows shows if they were meant."""
        self._statuses = ""
        """All status text as it came, with what was taken for a repeat."""
        self._status_starts: dict[int, int] = {}

    def add(self, channel: Channel, name: str | None, text: str, append: bool = False) -> str:
        """What is to be said of a message, or of an update to the artifact `name`."""
        source = self._sources.setdefault((channel, name), _Source()) if name else _Source()
        if append:
            source.parts.append(text)
        elif text:
            old, source.parts = "".join(source.parts), [text]
            if old and channel != "artifact" and not text.startswith(old):
                source.original = False  # Some agents give all their messages one id.
            elif old:
                text = self._change(old, text)
        if not text:
            return ""
        piece = self._pieces
        new = self._say(channel, text) if source.original else self._sift(channel, source, text)
        if channel == "status":
            self._status_starts.setdefault(len(self._statuses), piece)
            self._statuses += _bare(text)
        return new

    def finish(self) -> str:
        """Text that began like a repeat, but stopped where nothing said before had."""
        doubted = [source.doubted for source in self._sources.values() if source.doubted]
        rest = " ".join(text for text in doubted if len(_bare(text)) not in self._starts)
        for source in self._sources.values():
            source.doubted = ""
        if rest:
            return self._say("artifact", self._gap("artifact", rest) + rest)
        return self._say(self._channel, "") if self._channel and self._meant_echo else ""

    @property
    def _meant_echo(self) -> str:
        """An agent that sums up repeats its whole answer, and not just the last digit."""
        return "" if _bare(self._echo) == self._said else self._echo

    def _change(self, old: str, new: str) -> str:
        """What a replacement adds. A sentence that it rewrites is said again."""
        if new.startswith(old):
            return new[len(old) :]
        before, after = _bare(old), _bare(new)
        if after.startswith(before):
            return self._beyond(new, len(before))
        if before.endswith(after) and len(after) >= TELLING_CHARS:
            return ""
        self.rewrote = True
        kept = _WHOLE_SENTENCES.match(shared_prefix(old, new))
        if kept:
            return new[kept.end() :]
        # Pieces that merely lack `append` are not to be parted in mid-word.
        return self._gap(None if new[0].isupper() else self._channel, new) + new

    def _sift(self, channel: Channel, source: _Source, text: str) -> str:
        """Text from a source that has said nothing new so far."""
        text, source.doubted = source.doubted + text, ""
        bare, said = _bare(text), self._said
        moved = channel != self._channel
        if not bare:
            return "" if moved else self._say(channel, text)
        if said.endswith(bare) and (start := len(said) - len(bare)) in self._starts:
            if moved or _is_telling(bare):
                self._echo = ""
                self._mark_answer(channel, self._starts[start])
            else:
                self._echo += text
            return ""
        start = len(self._statuses) - len(bare)
        if _is_telling(bare) and self._statuses.endswith(bare) and start in self._status_starts:
            self._mark_answer(channel, self._status_starts[start])
            return ""
        if said and bare.startswith(said) and (_is_telling(said) or self._grows(text)):
            self._echo = ""
            self._mark_answer(channel, 0)
            text = self._beyond(text, len(said))
        elif moved and channel == "artifact" and said.startswith(bare):
            source.doubted = text
            return ""
        else:
            text = self._gap(channel, text) + text
        source.original = True
        return self._say(channel, text)

    def _beyond(self, text: str, letters: int) -> str:
        """`text` after its first `letters` characters that are not whitespace."""
        following = next(islice(_LETTER.finditer(text), letters, None), None)
        rest = text[len(text[: following.start() if following else None].rstrip()) :]
        return rest.lstrip() if self._last[-1:].isspace() else rest

    def _grows(self, text: str) -> bool:
        """Whether a text that begins with the few letters said so far carries on from them."""
        return self._pieces > 1 or text.startswith(self._last)

    def _gap(self, channel: Channel | None, text: str) -> str:
        """Separate messages, unlike the pieces of one, do not bring the space between them."""
        last = self._last
        if not last or last[-1].isspace() or text[0].isspace() or not last[-1].isascii():
            return ""
        apart = channel != self._channel or (
            text[0].isupper() and _SPACED_SENTENCE_END.search(last[-TELLING_CHARS:])
        )
        return " " if apart else ""

    def _say(self, channel: Channel, text: str) -> str:
        echo = self._echo if channel == self._channel else self._meant_echo
        text, self._echo = echo + text, ""
        self._starts.setdefault(len(self._said), self._pieces)
        self._said += _bare(text)
        self._pieces += 1
        self._last, self._channel = text, channel
        self.status_text = self.status_text or channel == "status"
        self._mark_answer(channel, self._pieces - 1)
        return text

    def _mark_answer(self, channel: Channel, first: int) -> None:
        """The answer is what artifacts hold or, without any, the closing message."""
        if channel == "artifact" or (channel == "closing" and self.answer is None):
            self.answer = range(self.answer.start if self.answer else first, self._pieces)


def _bare(text: str) -> str:
    return "".join(text.split())


def _is_telling(bare: str) -> bool:
    return len(bare) >= TELLING_CHARS or _SENTENCE_END.search(bare) is not None
