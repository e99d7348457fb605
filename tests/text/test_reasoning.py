import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.text.reasoning import ReasoningFilter
from tests.conftest import captures


def spoken(pieces):
    reasoning = ReasoningFilter()
    return "".join(map(reasoning.feed, pieces)) + reasoning.finish()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>a < b</think>Hi", "Hi"),
        ("A<thinking>x</thinking>B<thought>y</thought>C<REASONING>z</Reasoning>D", "ABCD"),
        ("<think>x</thought>y</think>Hi", "Hi"),
        ("Hi<think>never closed</thi", "Hi"),
        ("</think>Hi", "Hi"),
        ("a < b <thinker> <<think>x</think> <thi", "a < b <thinker> < <thi"),
    ],
)
def test_blocks_are_removed(text, expected):
    assert spoken([text]) == spoken(text) == expected


def test_text_that_cannot_begin_a_tag_is_not_held():
    assert ReasoningFilter().feed("a <b") == "a <b"


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "/", "think", "ing", ">", "a", ""])))
def test_the_split_does_not_matter(pieces):
    text = "".join(pieces)
    assert spoken(pieces) == spoken([text]) == spoken(text)


@pytest.mark.parametrize("path", captures("chat/vllm/*.jsonl"))
def test_recorded_reasoning_is_not_spoken(path):
    frames = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    pieces = [choice["delta"]["content"] or "" for frame in frames for choice in frame["choices"]]
    assert "the user is asking" in "".join(pieces)
    assert spoken(pieces).strip() == ""
