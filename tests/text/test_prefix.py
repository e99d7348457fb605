import pytest

from orchestrator.text.prefix import shared_prefix


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [("", "a", ""), ("ab", "ab", "ab"), ("ab", "abc", "ab"), ("京都へ", "京橋へ", "京")],
)
def test_the_shared_prefix_is_the_same_either_way_round(one, other, shared):
    assert shared_prefix(one, other) == shared_prefix(other, one) == shared
