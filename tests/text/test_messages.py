from typing import get_args

import pytest

from orchestrator.text.language import BUILT_IN, language_of
from turn_events.base import Notice


@pytest.mark.parametrize("language", BUILT_IN)
def test_every_notice_has_its_own_message(language):
    assert set(language_of(language).messages) == set(get_args(Notice))
    assert len(set(language_of(language).messages.values())) == len(get_args(Notice))
