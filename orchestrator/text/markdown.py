"""Removes markdown marks from streaming text."""

import re

_SPECIAL = re.compile(r"[\n*_~`|\\\[!]")
_RUN = re.compile(r"\*{1,4}|_{1,3}|~{1,2}|.", re.DOTALL)
_ESCAPABLE = frozenset("*_~`|[]#")

_MAX_EMPHASIS = 200
_CLOSING_STARS = re.compile(r"(?<![\s*\\(\[])\*++(?![0-9#])")
_LINE_END = re.compile(r"\n")
_SENTENCE_END = re.compile(r"\n|[.!?]\s|[。！？][^*]")

_MAX_LEAD = 400
_MARKS = r"[ \t\r>#*+\-_=|:`~•]*+"
_FENCE = r"[ \t]*+(?:`{3,}+|~{3,}+)[A-Za-z0-9+#-]{0,20}+[ \r]*+"
_OPEN_LEAD = re.compile(f"{_MARKS}|{_FENCE}")
_LEAD = re.compile(
    rf"[ \t\r]*+(?=[^ \t\r\n]){_MARKS}(?=\n|\Z)"  # a rule, or the line under a table's header
    rf"|{_FENCE}(?=\n)"
    r"|(?:[ \t]*+(?:>(?![\d=])|(?:#{1,6}|[-*+•])(?=[ \t])))++[ \t]*+"
    r"|[ \t]*+(?P<row>\|)[ \t]*+"
)

_LABEL = r"[^\[\]\n]{0,200}+"
_ADDRESS = r"[^()\n]{0,2000}+"
_LINK = re.compile(rf"!?\[({_LABEL})\]\({_ADDRESS}(?:\({_ADDRESS}\){_ADDRESS})?\)")
_OPEN_LINK = re.compile(
    rf"!?(?:\[{_LABEL}(?:\](?:\({_ADDRESS}(?:\({_ADDRESS}(?:\){_ADDRESS})?)?)?)?)?"
)


class MarkdownFilter:
    """Holds text back only while the meaning of a mark depends on what follows it."""

    def __init__(self, *, line_start: bool = True) -> None:
        self._line_start = line_start
        self._held = ""
        self._before = " "
        self._in_row = False
        self._emphasis: set[str] = set()

    def feed(self, text: str) -> str:
        return self._strip(self._held + text, final=False)

    def finish(self) -> str:
        return self._strip(self._held, final=True)

    def _strip(self, text: str, *, final: bool) -> str:
        spoken = []
        at = 0
        while at < len(text):
            step = self._step(text, at, final)
            if step is None:
                break
            piece, end = step
            spoken.append(piece)
            if end > at:
                self._before = text[end - 1]
            at = end
        self._held = text[at:]
        return "".join(spoken)

    def _step(self, text: str, at: int, final: bool) -> tuple[str, int] | None:
        """What to say for the text at `at` and where it ends, or None if more must come first."""
        if self._line_start:
            return self._lead(text, at, final)
        special = _SPECIAL.search(text, at)
        end = special.start() if special else len(text)
        if end > at:
            return text[at:end], end
        if text[at] == "\n":
            self._line_start, self._in_row = True, False
            self._emphasis &= {"**"}  # Only bold is sure enough to outlast its line.
            return "\n", at + 1
        if text[at] == "!" and self._before.isalnum():  # An exclamation, even before a link.
            return "!", at + 1
        if text[at] in "![":
            return _link(text, at, final)
        return self._inline(text, at, final)

    def _lead(self, text: str, at: int, final: bool) -> tuple[str, int] | None:
        limit = at + _MAX_LEAD
        if not final and len(text) < limit and _OPEN_LEAD.fullmatch(text, at):
            return None
        self._line_start = False
        lead = _LEAD.match(text, at, limit)
        if lead is None:
            return "", at
        self._in_row = lead["row"] is not None
        return "", lead.end()

    def _inline(self, text: str, at: int, final: bool) -> tuple[str, int] | None:
        run = _RUN.match(text, at)
        assert run
        mark, end = run[0], run.end()
        if mark == "`":
            return "", end
        if end == len(text) and not final:
            return None
        after = text[end : end + 1] or " "
        if mark == "\\":
            return (after, end + 1) if after in _ESCAPABLE else (mark, end)
        if mark == "|":
            is_bar = self._in_row or (self._before + after).isspace()
            return (" " if is_bar else mark), end
        if mark[0] == "*":
            kept = self._stars(mark, text[end : end + _MAX_EMPHASIS], final)
            return None if kept is None else (kept, end)
        return ("" if self._toggles_emphasis(mark, self._before, after) else mark), end

    def _toggles_emphasis(self, mark: str, before: str, after: str) -> bool:
        if mark == "~" or (before + after).isspace():
            return False
        if mark[0] == "_" and before.isalnum() and after.isalnum():
            return False
        if mark in self._emphasis:
            self._emphasis -= {mark}
            return True
        if mark[0] == "_" and (before.isalnum() or before in "/=.-@"):
            return False
        if not after.isspace():
            self._emphasis |= {mark}
        return True

    def _stars(self, stars: str, rest: str, final: bool) -> str | None:
        """Those of these asterisks that are no emphasis, or None if more must come first."""
        before, after = self._before, rest[:1] or " "
        marks = {"*", "**"} if stars == "***" else {stars}
        if len(stars) > 3 or before == "*" or (before + after).isspace():
            return stars
        is_key = stars == "*" and (before.isspace() or after in "0123456789#")
        if marks <= self._emphasis and not is_key:
            self._emphasis -= marks
            return ""
        if after.isspace() or after in ",.;:)]#@" or before == after in "\"'`":
            return stars
        if stars != "*" and after.isalpha() and not before.isalnum():
            size: int | None = len(stars)  # Bold words are too common to hold speech back for.
        elif before.isascii() and (before.isalnum() or before in ")%"):
            return stars  # A product or a mask: 2*3, j***n.
        else:
            size = self._emphasis_size(stars, rest, final)
        if size is None:
            return None
        self._emphasis |= marks if size == len(stars) else {"*" * size} - {""}
        return stars[size:]

    def _emphasis_size(self, stars: str, rest: str, final: bool) -> int | None:
        """How many of these asterisks are closed in the text that follows them."""
        # "*67" is more often a key than italics, so its sentence is not held up for long.
        is_key = stars == "*" and not rest[0].isalpha()
        stop = (_SENTENCE_END if is_key else _LINE_END).search(rest)
        is_whole = final or stop is not None or len(rest) == _MAX_EMPHASIS
        outer = sum(len(mark) for mark in self._emphasis if mark[0] == "*")
        for closing in _CLOSING_STARS.finditer(rest, 0, stop.end() if stop else len(rest)):
            size = len(closing[0])
            if closing.end() == len(rest) and not is_whole:
                return None
            if not any(map(str.isalnum, rest[: closing.start()])):
                continue
            if size == outer:  # The emphasis around these ends first.
                return 0
            if size in (len(stars), len(stars) + outer):
                return len(stars)
            if (stars, size) == ("***", 2):  # A key in bold: ***67**.
                return size
        return 0 if is_whole else None


def _link(text: str, at: int, final: bool) -> tuple[str, int] | None:
    if link := _LINK.match(text, at):
        label = MarkdownFilter(line_start=False)
        return label.feed(link[1]) + label.finish(), link.end()
    if not final and _OPEN_LINK.fullmatch(text, at):
        return None
    return text[at], at + 1
