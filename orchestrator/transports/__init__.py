"""Where audio and requests come from and go to: a browser, a phone, a device, a client, a sheet.

Each name is imported when it is first asked for, since the servers need an extra.
"""

from typing import TYPE_CHECKING

from turn_events.lazy import lazy_exports

if TYPE_CHECKING:
    from orchestrator.transports.bridge.app import serve_bridge as serve_bridge
    from orchestrator.transports.bridge.switchboard import Limits as Limits
    from orchestrator.transports.console.devices import audio_devices as audio_devices
    from orchestrator.transports.console.microphone import feed_microphone as feed_microphone
    from orchestrator.transports.console.speaker import DeviceSpeaker as DeviceSpeaker
    from orchestrator.transports.serving import listen as listen
    from orchestrator.transports.talk.app import talk_app as talk_app
    from orchestrator.transports.talk.serving import serve_calls as serve_calls
    from orchestrator.transports.twilio import place_call as place_call
    from orchestrator.transports.twilio import twilio_app as twilio_app
else:
    _HOMES = {
        "DeviceSpeaker": "console.speaker",
        "Limits": "bridge.switchboard",
        "audio_devices": "console.devices",
        "feed_microphone": "console.microphone",
        "listen": "serving",
        "place_call": "twilio",
        "serve_bridge": "bridge.app",
        "serve_calls": "talk.serving",
        "talk_app": "talk.app",
        "twilio_app": "twilio",
    }
    __all__, __getattr__, __dir__ = lazy_exports(__name__, _HOMES)
