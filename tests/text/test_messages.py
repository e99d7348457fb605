from typing import get_args

import pytest

from orchestrator.text.language import BUILT_IN
from orchestrator.text.messages import MESSAGES
from turn_events.base import Notice


@pytest.mark.parametrize("language", BUILT_IN)
def test_every_notice_has_its_own_message(language):
    assert set(MESSAGES[language]) == set(get_args(Notice))
    assert len(set(MESSAGES[language].values())) == len(get_args(Notice))
