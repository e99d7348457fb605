"""The log of a call: event types, their stored forms and the stores.

Every class of `inputs` and `decisions` can be imported from here. The functions load on first
use, so that code which needs only the types does not pay for SQLite or asyncio.

`writer`, `reader` and `editor` hold those functions, and `store` the types that they return. Each
asks `backends` for the `file_backend` or the `postgres_backend`, whose `*_sink` does the writing.
"""
# ruff: noqa: F403

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from turn_events.base import FORMAT as FORMAT
from turn_events.base import Claim as Claim
from turn_events.base import Event as Event
from turn_events.base import Input as Input
from turn_events.base import Unknown as Unknown
from turn_events.base import type_name as type_name
from turn_events.decisions import *
from turn_events.inputs import *
from turn_events.store import Log as Log
from turn_events.store import LogError as LogError
from turn_events.store import Recording as Recording
from turn_events.store import SessionInfo as SessionInfo
from turn_events.store import StoredSession as StoredSession

if TYPE_CHECKING:
    from turn_events.editor import forget as forget
    from turn_events.editor import stop_action as stop_action
    from turn_events.jsonl import export as export
    from turn_events.masking import mask as mask
    from turn_events.masking import masked as masked
    from turn_events.reader import claims as claims
    from turn_events.reader import list_sessions as list_sessions
    from turn_events.reader import open_session as open_session
    from turn_events.reader import open_sessions as open_sessions
    from turn_events.schema import json_schema as json_schema
    from turn_events.writer import open_log as open_log
else:
    _MODULE_OF = {
        "claims": "reader",
        "stop_action": "editor",
        "forget": "editor",
        "export": "jsonl",
        "mask": "masking",
        "masked": "masking",
        "list_sessions": "reader",
        "open_session": "reader",
        "open_sessions": "reader",
        "json_schema": "schema",
        "open_log": "writer",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
