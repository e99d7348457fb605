"""Text in XML and HTML."""

import re
from html import escape

# What XML cannot hold, and what would reorder the text around it.
_UNSAFE = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def as_text(text: str) -> str:
    """Safe inside an element or a quoted attribute."""
    return escape(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text))
