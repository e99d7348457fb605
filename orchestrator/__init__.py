"""The turn layer for voice bots. Providers are in `orchestrator.providers`."""

from orchestrator.core.policy import Policy
from orchestrator.errors import ConfigError, FellBehind, ServiceError, SessionClosed, ToolError
from orchestrator.ledger.history import Message
from orchestrator.ledger.records import TurnRecord
from orchestrator.ledger.tools import ActionRecord
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.files import load_language
from orchestrator.runtime.ports import Microphone, Pause, Request, Speaker, Tagged
from orchestrator.runtime.session import Session
from orchestrator.runtime.speakers import ClockSpeaker, StreamSpeaker
from orchestrator.runtime.tools import Tool, tool
from orchestrator.runtime.waiting import TurnHandle
from orchestrator.text.consent import ConsentJudge
from orchestrator.text.verdicts import Listener
from orchestrator.transports.wav import WavSpeaker
from turn_events import LogError, open_log, open_session

__all__ = [
    "ActionRecord",
    "Bot",
    "ClockSpeaker",
    "ConfigError",
    "ConsentJudge",
    "FellBehind",
    "Listener",
    "LogError",
    "Message",
    "Microphone",
    "Pause",
    "Policy",
    "Request",
    "ServiceError",
    "Session",
    "SessionClosed",
    "Speaker",
    "StreamSpeaker",
    "Tagged",
    "Tool",
    "ToolError",
    "TurnHandle",
    "TurnRecord",
    "WavSpeaker",
    "load_language",
    "open_log",
    "open_session",
    "tool",
]
