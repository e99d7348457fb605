"""What can be dialled, and calls that the application places."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from orchestrator.runtime.tasks import in_thread
from orchestrator.transports.calls.call import checked_url
from orchestrator.transports.calls.draining import ONGOING

VERDICT_PATH = f"{ONGOING}/answered-by"
DETECTING = "DetectingMachine"
"""In the webhook's query, it says that a verdict is to come."""
MAX_TARGET_CHARS = 255
"""The length of a number or SIP address to dial. A longer one raises `ValueError`."""
MAX_URL_CHARS = 4000
"""The length of the webhook's URL with `place_call`'s fields. A longer one raises `ValueError`."""

_TARGET = re.compile(
    r"\+[1-9]\d{6,14}|sip:[\w.+~%-]+@[a-z\d][a-z\d.-]*(:\d{1,5})?(;[\w-]+=[\w.-]+)*",
    re.ASCII | re.IGNORECASE,
)


def dialable(target: str) -> str:
    if len(target) > MAX_TARGET_CHARS or not _TARGET.fullmatch(target):
        raise ValueError(
            "only a number such as +15005550006, with no spaces, or an address such as "
            "sip:desk@example.com can be dialled"
        )
    return target


async def place_call(
    client: Any,
    to: str,
    *,
    from_: str,
    public_url: str,
    fields: Mapping[str, str] = {},
    detect_machine: bool = True,
) -> str:
    """Ring `to`, for the `twilio_app` at `public_url` to talk to. It returns the `CallSid`.

    `client` is a `twilio.rest.Client`, whose errors are passed on. `fields` are added to the
    webhook's. They travel in its URL, so pass an id and no secret. No place is reserved among
    `max_calls`, and a call that nobody answers never reaches the server, so it has no log.

    With `detect_machine`, Twilio judges in the background who has answered. The opening notice is
    said at once. But until the verdict the session is muted and `on_call` has not begun, so the bot
    does not converse with a recorded greeting, nor hear what a person says.

    - After `human` or `unknown`, the call goes on. It also does once the line has been quiet for 2
      s, or after 35 s. A later verdict of a machine still counts, and cancels `on_call`.
    - After `machine_end_beep`, `machine_end_silence` or `machine_end_other`, the bot stops, says
      the application's `voicemail` and hangs up.
    - After `fax` or `machine_start`, it hangs up.

    The log gets the application events `answered_by`, with the verdict, and `voicemail`.

    Raises `ValueError` if `to` cannot be dialled, or the fields are too long. Cancelling this ends
    only the wait: the call may still be placed.
    """
    url = checked_url(public_url)
    query = urlencode({**fields, **({DETECTING: "true"} if detect_machine else {})})
    webhook = f"{url}/voice" + (query and f"?{query}")
    if len(webhook) > MAX_URL_CHARS:
        raise ValueError(f"`fields` go in the webhook's URL, which may have {MAX_URL_CHARS} bytes")
    options = {"to": dialable(to), "from_": from_, "url": webhook}
    if detect_machine:
        options |= {
            "machine_detection": "DetectMessageEnd",
            "async_amd": "true",  # Otherwise a person hears nothing until the verdict.
            "async_amd_status_callback": url + VERDICT_PATH,
        }
    return str((await in_thread(lambda: client.calls.create(**options))).sid)
