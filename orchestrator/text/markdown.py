"""Removes markdown marks from streaming text."""

import re

_SPECIAL = re.compile(r"[\n*_~`|\\\[!]")
_RUN = re.compile(r"\*{1,3}|_{1,3}|~{1,2}|.", re.DOTALL)
_ESCAPABLE = frozenset("*_~`|[]#")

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
            self._emphasis.clear()
            return "\n", at + 1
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
        if mark[0] == "*" and _is_arithmetic(mark, before, after):
            return False
        if not after.isspace():
            self._emphasis |= {mark}
        return True


def _is_arithmetic(stars: str, before: str, after: str) -> bool:
    if before.isdigit() and after.isdigit():
        return True
    operands = (before.isalnum() or before in ")%") and (after.isalnum() or after in "(-$")
    return stars == "*" and operands and (before + after).isascii()


def _link(text: str, at: int, final: bool) -> tuple[str, int] | None:
    if link := _LINK.match(text, at):
        label = MarkdownFilter(line_start=False)
        return label.feed(link[1]) + label.finish(), link.end()
    if not final and _OPEN_LINK.fullmatch(text, at):
        return None
    return text[at], at + 1
