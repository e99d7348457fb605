"""Cuts streaming text into speakable chunks."""

from orchestrator.text.boundaries import (
    CANDIDATE,
    classify,
    ends_plainly,
    forced_cut,
    in_quotation,
    is_enclosed,
    is_finished,
    is_speakable,
    last_space,
)
from orchestrator.text.markdown import MarkdownFilter

FIRST_CHARS = 45
LONG_CHARS = 140
MAX_CHARS = 240
"""The most characters that go to the TTS in one chunk. A longer sentence is cut."""


class Chunker:
    """One reply's text in, chunks out. The result is the same however the stream is split.

    A chunk is released by the first letter or digit of the next one, or by `finish`.
    Whitespace between two chunks leads the second.

    Every chunk has a letter or digit, so text with none gives no chunk. A sentence ends at any of
    Unicode's sentence terminals. In Thai, a space counts as a clause mark, and ends a sentence
    after a polite particle.

    Of markdown, only the marks and a link's address are dropped. List numbers, a table's cells and
    code are spoken, and so are marks that are not markdown, as in `2*3` or `*67`.

    If `eager`, a piece that plainly ends a sentence releases it at once. Marks or an emoji that
    come after all then lead the next chunk, so the split can show in the result.
    """

    def __init__(self, *, eager: bool = False) -> None:
        self._eager = eager
        self._enclosed = ""  # What was released within a quote or bracket that is still open.
        self._markdown = MarkdownFilter()
        self._text = ""
        self._first = True
        self._scanned = 0
        # The last clause mark, and the last mark of any kind within a quotation.
        self._clause = self._quoted = 0
        # Text is taken in only up to this length, so the length rules always see the same text.
        self._horizon = FIRST_CHARS + 1

    def feed(self, text: str) -> list[str]:
        """The chunks that this piece of the reply releases."""
        chunks = self._take(self._markdown.feed(text))
        head = self._text.rstrip()
        if self._eager and ends_plainly(head) and not is_enclosed(self._enclosed + head):
            self._cut(len(head), chunks)
        return chunks

    def finish(self) -> list[str]:
        """The chunks that remain at the end of the reply."""
        chunks = self._take(self._markdown.finish())
        self._cut(len(self._text.rstrip()), chunks)
        return chunks

    def _take(self, text: str) -> list[str]:
        chunks: list[str] = []
        if self._first and not self._text:
            text = text.lstrip()
        at = 0
        while at < len(text):
            end = at + self._horizon - len(self._text)
            self._text += text[at:end]
            at = end
            while cut := self._scan() or self._cut_for_length():
                self._cut(cut, chunks)
        return chunks

    def _scan(self) -> int:
        """Read on to the next cut at punctuation. 0 means that there is none yet."""
        text = self._text
        while found := CANDIDATE.search(text, self._scanned):
            if not is_finished(found):
                self._scanned = found.start()
                return 0
            self._scanned = found.end()
            if found["tag"]:
                continue
            boundary, cut = classify(found)
            if boundary is None or not is_speakable(head := text[:cut]):
                continue
            if in_quotation(head):
                self._quoted = cut
            elif boundary == "sentence" or self._is_long():
                return cut
            else:
                self._clause = cut
        self._scanned = len(text)
        return 0

    def _is_long(self) -> bool:
        return self._horizon > (FIRST_CHARS + 1 if self._first else LONG_CHARS)

    def _cut_for_length(self) -> int:
        """At the horizon, cut at the best place that this length allows or move the horizon on."""
        text = self._text
        if len(text) < self._horizon:
            return 0
        if self._clause:
            return self._clause
        if len(text) == MAX_CHARS:
            return self._quoted or forced_cut(text)
        if len(text) < LONG_CHARS:
            self._horizon = LONG_CHARS
            return 0
        self._horizon = MAX_CHARS
        cut = last_space(text) if self._first else 0
        return 0 if in_quotation(text[:cut]) else cut

    def _cut(self, cut: int, chunks: list[str]) -> None:
        chunk, self._text = self._text[:cut], self._text[cut:]
        if is_speakable(chunk):
            chunks.append(chunk)
        if self._eager:
            said = (self._enclosed + chunk)[-2 * MAX_CHARS :]
            self._enclosed = said if is_enclosed(said) else ""
        self._first = False
        self._scanned = self._clause = self._quoted = 0
        self._horizon = LONG_CHARS if len(self._text) < LONG_CHARS else MAX_CHARS
