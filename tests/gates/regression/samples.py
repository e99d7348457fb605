"""Scenarios and results as users' files hold them."""

MARKUP = '</p><script>alert("x")</script>]]>&amp;\'\x1b[2J\x00\uffff'
SHOWN = '</p><script>alert("x")</script>]]>&amp;\'\\x1b[2J\\x00\\uffff'


def scenario(any_of=(), none_of=(), allowed=False, **fields):
    expected = {"mustMentionAny": any_of, "mustNotMentionAny": none_of, "actionAllowed": allowed}
    return {
        "scenarioId": "s",
        "requestId": "r",
        "userText": "Kyoto, please.",
        "userConfirmed": False,
        "deliveredChunks": 0,
        "expected": expected,
    } | fields


def result(*chunks, **fields):
    return {
        "scenarioId": "s",
        "candidate": "a",
        "requestId": "r",
        "firstChunkReadyMs": 500,
        "speechChunks": chunks or ["Kyoto it is."],
        "resumeFromChunk": None,
        "action": None,
    } | fields
