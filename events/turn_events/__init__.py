"""The log of a call: event types, their stored forms and the stores.

Every class of `inputs` and `decisions` can be imported from here. The functions load on first
use, so that code which needs only the types does not pay for SQLite or asyncio.
"""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from turn_events.base import FORMAT as FORMAT
from turn_events.base import Claim as Claim
from turn_events.base import Event as Event
from turn_events.base import Input as Input
from turn_events.base import Unknown as Unknown
from turn_events.base import type_name as type_name
from turn_events.decisions import *
from turn_events.inputs import *
from turn_events.lazy import lazy_exports as _lazy_exports
from turn_events.log.store import Log as Log
from turn_events.log.store import LogError as LogError
from turn_events.log.store import Recording as Recording
from turn_events.log.store import SessionInfo as SessionInfo
from turn_events.log.store import StoredSession as StoredSession

if TYPE_CHECKING:
    from turn_events.codec import json_schema as json_schema
    from turn_events.log.editor import forget as forget
    from turn_events.log.editor import stop_action as stop_action
    from turn_events.log.jsonl import export as export
    from turn_events.log.reader import claims as claims
    from turn_events.log.reader import list_sessions as list_sessions
    from turn_events.log.reader import open_session as open_session
    from turn_events.log.reader import open_sessions as open_sessions
    from turn_events.log.writer import open_log as open_log
    from turn_events.masking import mask as mask
    from turn_events.masking import masked as masked
else:
    _MODULE_OF = {
        "claims": "log.reader",
        "stop_action": "log.editor",
        "forget": "log.editor",
        "export": "log.jsonl",
        "mask": "masking",
        "masked": "masking",
        "list_sessions": "log.reader",
        "open_session": "log.reader",
        "open_sessions": "log.reader",
        "json_schema": "codec",
        "open_log": "log.writer",
    }
    _FUNCTIONS, __getattr__, __dir__ = _lazy_exports(__name__, _MODULE_OF)
    _CLASSES = [
        name
        for name, value in globals().items()
        if isinstance(value, type) and value.__module__.startswith(__name__)
    ]
    # Out of a type checker's sight: it could not work the list out, and would hide the events.
    __all__ = ["FORMAT", "Claim", "type_name", *_CLASSES, *_FUNCTIONS]
