import asyncio

import numpy as np
import pytest

import ringside
from tests.python.samples import X, assert_affine


@pytest.fixture(autouse=True)
def only_the_bell_wakes(monkeypatch):
    monkeypatch.setattr("ringside._dispatcher.RECHECK_SECONDS", 3600)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


async def started(channel, x):
    task = asyncio.create_task(channel.run_async({"x": x}))
    await asyncio.sleep(0.01)
    assert not task.done()
    return task


def test_more_tasks_than_slots_run_in_order(client):
    channel = client.open("total", slots=2)

    async def add(length):
        outputs = await channel.run_async({"x": np.ones(length)})
        return outputs["sum"].item(), channel.step

    async def main():
        return await asyncio.gather(*map(add, range(1, 60)))

    for _ in "two", "loops":
        assert run(main()) == [(step * (step + 1) / 2, step) for step in range(1, 60)]
        channel.reset_state()


def test_each_task_gets_its_own_failure_or_room(client):
    channel = client.open("count")

    async def main():
        calls = [channel.run_async({"n": count}) for count in (2, 0.5, 100_000, 3)]
        return await asyncio.gather(*calls, return_exceptions=True)

    few, wrong, many, last = run(main())
    assert isinstance(wrong, ringside.ConversionError)
    assert [len(outputs["y"]) for outputs in (few, many, last)] == [2, 100_000, 3]


def test_a_cancelled_task_gives_up_its_slot(runtime, freezer):
    channel = runtime.open("affine", slots=1)

    async def main():
        freezer.freeze()
        cancelled, queued = await started(channel, 2 * X), await started(channel, X)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        freezer.thaw()
        return await queued

    assert_affine(run(main()))


def test_a_blocking_call_does_not_strand_a_task(runtime, freezer, monkeypatch):
    monkeypatch.undo()
    channel = runtime.open("affine", wait="sleep")

    async def main():
        freezer.freeze()
        task = await started(channel, X)
        freezer.thaw()
        channel.run({"x": 2 * X})
        return await task

    assert_affine(run(main()))


def test_slots_that_the_caller_holds_are_not_waited_for(client):
    channel = client.open("affine", slots=1)
    with channel.submit({"x": X}), pytest.raises(ringside.RingFullError):
        run(channel.run_async({"x": X}))


@pytest.mark.parametrize("error", [ringside.ClosedError, ringside.DisconnectedError])
def test_the_end_of_the_channel_wakes_every_task(runtime, freezer, error):
    channel = runtime.open("affine", slots=1)

    async def main():
        freezer.freeze()
        tasks = [await started(channel, X) for _ in range(3)]
        channel.close() if error is ringside.ClosedError else freezer.kill()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [type(result) for result in run(main())] == [error] * 3


def test_a_second_event_loop_is_refused(runtime, freezer):
    channel = runtime.open("affine")

    async def main():
        freezer.freeze()
        task = await started(channel, X)
        with pytest.raises(ringside.ConcurrentUseError):
            await asyncio.to_thread(run, channel.run_async({"x": X}))
        freezer.thaw()
        return await task

    assert_affine(run(main()))
