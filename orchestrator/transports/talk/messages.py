"""What the page and the server say to each other. Audio goes in binary frames, as mono PCM16."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.runtime.call import Activity
from turn_events.base import ActionState, Notice, Outcome, Route

MAX_TYPED_CHARS = 4000
"""Characters in a message typed on the call page, or in the comment on a report."""

Number = Annotated[int, Meta(ge=0, le=2**53)]


class Message(Struct, tag_field="type", tag=str.lower):
    pass


# From the page


class Request(Message, kw_only=True):
    """One that has an `id` gets an `Answer`, once the server knows what came of it."""

    id: Number = 0


class Played(Message):
    stretch: Number
    bytes: Number


class Alive(Request):
    """Each side learns from this and its answer that the other is still there."""


class Microphone(Request):
    """The rate of the audio that follows. Not every browser can record at the bot's."""

    rate: Annotated[int, Meta(ge=8000, le=192_000)]


class Typed(Request):
    text: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)]


class Mute(Request):
    muted: bool


class Report(Request):
    turn: Number = 0
    comment: Annotated[str, Meta(max_length=MAX_TYPED_CHARS)] = ""


class Decide(Request):
    action: Number
    confirm: bool


class Control(Request):
    control: Literal["hang_up", "delete_history", "withdraw_consent", "ask_for_person"]


FromPage = Played | Alive | Microphone | Typed | Mute | Report | Decide | Control


# From the server


class Ready(Message):
    """The call has begun. The `receipt` can erase it, and is empty if it is not recorded."""

    session: str
    receipt: str


class Answer(Message):
    """It follows the messages that the request led to. Unless `done`, it was refused or failed."""

    id: int
    done: bool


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
    """The bot has forgotten the conversation. The log may still have it."""


class Ended(Message):
    pass
