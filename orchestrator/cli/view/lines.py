"""A list with a cursor, which draws only the lines in view."""

from collections.abc import Callable
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

_CURSOR = Style(bgcolor="#22324f")
_FOCUSED_CURSOR = Style(bgcolor="#2f4a7c")


class Lines(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "step(1)", show=False),
        Binding("up,k", "step(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("home,g", "edge(0)", show=False),
        Binding("end,G", "edge(1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    class Moved(Message):
        """The user moved the cursor, or `chose` its line."""

        def __init__(self, lines: "Lines", chose: bool = False) -> None:
            super().__init__()
            self.lines, self.chose = lines, chose

    def __init__(self, line: Callable[[int], Text], name: str) -> None:
        super().__init__(id=name.lower())
        self.border_title = name
        self.cursor = 0
        self._line = line

    @property
    def count(self) -> int:
        return self.virtual_size.height

    def resize(self, count: int) -> None:
        self.virtual_size = Size(0, count)
        self.refresh()

    def move(self, index: int) -> None:
        self.cursor = max(0, min(self.count - 1, index))
        self.call_after_refresh(self._reveal)  # By then a new size has taken effect.
        self.refresh()

    def _reveal(self) -> None:
        around = min(3, self.size.height // 3)
        region = Region(0, max(0, self.cursor - around), 1, 2 * around + 1)
        self.scroll_to_region(region, animate=False, immediate=True)

    def render_line(self, y: int) -> Strip:
        index, style = self.scroll_offset.y + y, self.rich_style
        if index >= self.count:
            return Strip.blank(self.size.width, style)
        if index == self.cursor:
            style += _FOCUSED_CURSOR if self.has_focus else _CURSOR
        text = self._line(index)
        text.truncate(self.scrollable_content_region.width, overflow="ellipsis", pad=True)
        return Strip(text.render(self.app.console)).apply_style(style)

    def action_step(self, lines: int) -> None:
        self.move(self.cursor + lines)
        self.post_message(self.Moved(self))

    def action_page(self, pages: int) -> None:
        self.action_step(pages * self.size.height)

    def action_edge(self, last: int) -> None:
        self.action_step(self.count if last else -self.count)

    def action_choose(self) -> None:
        self.post_message(self.Moved(self, chose=True))

    def on_click(self, event: events.Click) -> None:
        if (place := event.get_content_offset(self)) is not None:
            self.move(self.scroll_offset.y + place.y)
            self.action_choose()
