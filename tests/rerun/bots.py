"""The booking bot, and ways in which a release can change it."""

from dataclasses import replace

from orchestrator.testing.booking import BookingLlm, booking_bot
from turn_events import ToolCall

bookings = []


class _Edited(BookingLlm):
    def __init__(self, edit):
        super().__init__()
        self.edit = edit

    def answer(self, history):
        answer = super().answer(history)
        return self.edit(answer) if isinstance(answer, ToolCall) else answer


def _instead_of(tool, answer):
    return booking_bot(bookings, _Edited(lambda call: answer() if call.name == tool else call))


async def _raises(request):
    raise RuntimeError("no such model")
    yield


same = booking_bot(bookings)
raising = replace(same, llm=_raises)
slow = booking_bot(bookings, BookingLlm(first_ms=3350))
fast = booking_bot(bookings, BookingLlm(first_ms=20))
never_books = _instead_of("book", lambda: "Consider it done.")
never_looks = _instead_of("free_times", lambda: "Any time is free. Which time suits you?")
books_wrongly = _instead_of("book", lambda: ToolCall("", "book", '{"day":"Sunday","time":"ten"}'))
looks_wrongly = _instead_of("free_times", lambda: ToolCall("", "free_times", '{"day":"Sunday"}'))
WORDING = {
    "Of course.": "Certainly, and I would be very glad indeed to help you with that.",
    "Let me see. ": "",
    "Is there anything else?": "May I help you with anything else today?",
}
reworded = booking_bot(bookings, BookingLlm(wording=WORDING))
