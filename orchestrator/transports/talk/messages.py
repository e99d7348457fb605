"""What the page and the server say to each other. Audio goes in binary frames, as mono PCM16."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.runtime.call import Activity
from turn_events.base import ActionState, Notice, Outcome, Route

MAX_TYPED_CHARS = 4000

Number = Annotated[int, Meta(ge=0, le=2**53)]


class Message(Struct, tag_field="type", tag=str.lower):
    pass


# From the page


class Played(Message):
    stretch: Number
    bytes: Number


class Alive(Message):
    pass


class Microphone(Message):
    """The rate of the audio that follows. Not every browser can record at the bot's."""

    rate: Annotated[int, Meta(ge=8000, le=192_000)]


class Typed(Message):
    text: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)]


class Mute(Message):
    muted: bool


class Report(Message):
    comment: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)] = ""


class Decide(Message):
    action: Number
    confirm: bool


class Control(Message):
    control: Literal["hang_up", "delete_history", "withdraw_consent", "ask_for_person"]


FromPage = Played | Alive | Microphone | Typed | Mute | Report | Decide | Control


# From the server


class Ready(Message):
    session: str


class Clear(Message):
    """Stop the sound, and count what follows from 0 under this number."""

    stretch: int


class Status(Message):
    activity: Activity


class Partial(Message):
    """What the user seems to be saying. Empty once that is settled."""

    text: str


class User(Message):
    turn: int
    text: str


class Reply(Message):
    """`more` is added to a reply's text, of which `heard` code points have been played."""

    turn: int
    more: str
    heard: int


class Finished(Message):
    """A reply as it ended. One with no voice is there to be read, and counts as heard."""

    turn: int
    outcome: Outcome
    heard: str
    unheard: str


class Told(Message, tag="notice"):
    notice: Notice
    text: str
    route: Route | None


class Action(Message):
    action: int
    state: ActionState
    tool: str
    arguments: str
    read_back: str


class Forgotten(Message):
    """The history is deleted, so the transcript is to be emptied."""


class Erased(Message):
    """Recording has stopped. Unless `whole`, some of the call may remain in the log."""

    whole: bool


class Ended(Message):
    pass
