"""Text that was changed for the worse on its way from the model to the TTS."""

import re

import regex

from orchestrator.analysis.check.call import Call, Rules, Turn
from orchestrator.analysis.check.speech import is_masked
from turn_events import decisions as d
from turn_events import inputs as i

# A key of the phone, a product or a hidden part of an address. None can close an emphasis.
_MEANT = re.compile(r"(?<!\*)\*(?=[\d#])|(?<= )\*(?=[,.])|(?<=\w)\*++(?=@)")
# Marks that never shorten a word. The Burmese comma is among Unicode's sentence terminals.
_RUNS_ON = regex.compile(r"\w(?:(?![\x00-\x7f․．﹒\u104a])\p{Sentence_Terminal})++\s*+\p{L}")
_QUOTED = regex.compile(r"[\p{Quotation_Mark}\p{Ps}\p{Pe}<]")

rules = Rules()


@rules.on_turn(d.QueueSpeech)
def _ends_with_its_sentence(call: Call, event: d.QueueSpeech, turn: Turn) -> None:
    chunk = call.cause
    if not isinstance(chunk, i.SpeechChunk) or chunk.text.isascii():
        return
    if _RUNS_ON.search(chunk.text) and not _QUOTED.search(turn.text):
        message = "A speech chunk runs on past the end of a sentence, which had to wait for it."
        call.report("run_on_chunk", turn.id, message, chunk)


@rules.on_turn(d.TurnEnded)
def _keeps_its_asterisks(call: Call, event: d.TurnEnded, turn: Turn) -> None:
    text = turn.text
    whole = event.outcome == "completed" and len(text) == turn.text_chars
    if not (whole and turn.chunks) or is_masked(text) or "*" in _MEANT.sub("", text):
        return
    lost = text.count("*") - sum(chunk.count("*") for chunk in turn.chunks)
    if lost > 0:
        message = (
            f"Of its {text.count('*')} asterisks, none of them markdown, the TTS missed {lost}."
        )
        call.report("asterisk_lost", turn.id, message, turn.opened, event)
