"""The turn layer for voice bots. Providers are in `orchestrator.providers`."""

from orchestrator.core.policy import Policy
from orchestrator.ledger.history import Message
from orchestrator.ledger.records import TurnRecord
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import ConfigError, Request, ServiceError, Speaker, Tagged
from orchestrator.runtime.session import Session
from orchestrator.runtime.speakers import ClockSpeaker, StreamSpeaker
from orchestrator.runtime.waiting import SessionClosed, TurnHandle
from orchestrator.text.verdicts import Listener
from orchestrator.transports.wav import WavSpeaker
from turn_events import LogError, open_log

__all__ = [
    "Bot",
    "ClockSpeaker",
    "ConfigError",
    "Listener",
    "LogError",
    "Message",
    "Policy",
    "Request",
    "ServiceError",
    "Session",
    "SessionClosed",
    "Speaker",
    "StreamSpeaker",
    "Tagged",
    "TurnHandle",
    "TurnRecord",
    "WavSpeaker",
    "open_log",
]
