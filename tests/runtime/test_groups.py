import anyio
import pytest

from orchestrator.runtime.groups import first_of, task_group


async def fails(after, error):
    await anyio.sleep(after)
    raise error from OSError("the cause")


async def test_the_first_error_comes_as_it_was_raised():
    with pytest.raises(KeyError) as raised:
        async with task_group() as group:
            group.start_soon(fails, 2, ValueError())
            group.start_soon(fails, 1, KeyError())
    assert str(raised.value.__cause__) == "the cause"


async def test_the_first_to_return_stops_the_rest():
    await first_of(fails(2, ValueError()), anyio.sleep(1))
    assert anyio.current_time() == 1
