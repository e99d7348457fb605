"""What Twilio is told to do with a call, in its XML."""

from xml.etree.ElementTree import Element, SubElement, tostring

from orchestrator.errors import ConfigError
from orchestrator.text.language import Language
from orchestrator.transports.calls.call import Kept

RING_S = 30


def check_language(language: Language, *, discloses: bool) -> None:
    """Twilio's default voice lacks most languages, and can fail the verb."""
    if "language" not in language.twilio or (discloses and language.disclosure is None):
        raise ConfigError(
            f"language {language.code} cannot tell callers that they are talking to an AI: "
            "give it a file with [disclosure], and [twilio] with `language`"
        )


def document(verbs: list[Element]) -> bytes:
    response = Element("Response")
    response.extend(verbs)
    return bytes(tostring(response, "utf-8", xml_declaration=True))


def say(language: Language, words: str) -> list[Element]:
    verb = Element("Say", {str(key): it for key, it in language.twilio.items()})
    verb.text = words
    return [verb] if words else []


def disclose(language: Language, kept: Kept) -> list[Element]:
    return say(language, getattr(language.disclosure, kept))


def apologize(language: Language, words: str) -> list[Element]:
    return [*say(language, words or language.messages.get("trouble", "")), *hang_up()]


def connect(stream_url: str, ticket: str, action: str) -> list[Element]:
    verb = Element("Connect", action=action)
    SubElement(SubElement(verb, "Stream", url=stream_url), "Parameter", name="ticket", value=ticket)
    return [verb]


def dial(target: str, action: str) -> list[Element]:
    verb = Element("Dial", action=action, timeout=str(RING_S))
    SubElement(verb, "Number" if target.startswith("+") else "Sip").text = target
    return [verb]


def hang_up() -> list[Element]:
    return [Element("Hangup")]


def busy() -> list[Element]:
    return [Element("Reject", reason="busy")]
