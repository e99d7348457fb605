"""A wrong row fails, and says what happened."""

import pytest

from tests.core.harness import CASCADE, Call
from turn_events import Cue, Timer, UserText


@pytest.mark.parametrize(
    "expected",
    [
        (),
        ("turn_opened",),
        ("send_request", "turn_opened"),
        ("turn_opened (say)", "send_request"),
        ("turn_opened turn=2", "send_request"),
        ("turn_opened", "send_request", "notify"),
    ],
)
def test_wrong_decisions(expected):
    with pytest.raises(AssertionError, match=r"turn_opened \(cue\) pending=1 .* turn=1"):
        Call(CASCADE).at(0, Cue("Hello."), *expected)


@pytest.mark.parametrize(
    ("ms", "event", "message"),
    [
        (499, Timer("endpoint"), "the next deadline is .500, 'endpoint'"),
        (500, Timer("idle"), "the next deadline is .500, 'endpoint'"),
        (501, Timer("endpoint"), 'at 500 ms, Timer."endpoint". has no row'),
        (501, Cue("Hello."), 'at 500 ms, Timer."endpoint". has no row'),
    ],
)
def test_wrong_deadlines(ms, event, message):
    call = Call(CASCADE)
    call.given(0, UserText("Hello"))
    with pytest.raises(AssertionError, match=message):
        call.at(ms, event, "user_committed", "turn_opened", "send_request")
