"""Limits that hold for a while, among instances that share theirs through Redis."""

import asyncio
import time

import pytest

from sluiceway import Dispatcher
from tests.support.programs import redis
from tests.support.server import Reply, free_port


@pytest.fixture(scope="module")
def address():
    with redis(port := free_port()):
        yield f"redis://127.0.0.1:{port}/0"


async def test_a_scheduled_limit_binds_all_and_ends_though_its_instance_has_left(address, serve):
    def slots_reach(count):
        limiter = engine.core.limiter
        return asyncio.wait_for(engine.until(lambda: limiter.limits.slots == count), 20)

    now, shared = time.time(), {"slots": 1, "share": address, "share_as": "night"}
    start, end = (time.strftime("%H:%M", time.localtime(now + s)) for s in (-7200, 7200))
    async with Dispatcher(**shared) as plain, Dispatcher(**shared) as witness:
        engine = plain._engine
        async with Dispatcher(schedule=[{"from": start, "to": end, "slots": 4}], **shared):
            await slots_reach(4)
        server = serve(lambda _: server.wait_for(4) or Reply())
        await asyncio.gather(*(plain.submit(server.url) for _ in range(4)))
        assert (server.most_open, engine.settings.slots) == (4, 1)
        for each in (plain, witness):
            each._engine.clock.wall_now = lambda: time.time() + 4 * 3600
            each._engine.pump_soon()
        await slots_reach(1)
        server = serve(lambda _: Reply(delay=0.05))
        await asyncio.gather(*(each.submit(server.url) for each in (plain, witness) * 3))
    assert server.most_open == 1


async def test_a_limit_set_by_an_instance_without_the_schedule_binds(address, serve):
    def slots_reach(dispatcher, count):
        engine = dispatcher._engine
        return asyncio.wait_for(engine.until(lambda: engine.core.limiter.limits.slots == count), 20)

    shared = {"slots": 1, "share": address, "share_as": "peer"}
    always = [{"from": "00:00", "to": "00:00", "slots": 8}]
    server = serve(lambda _: Reply(delay=0.05))
    async with Dispatcher(schedule=always, **shared) as night, Dispatcher(**shared) as plain:
        await slots_reach(plain, 8)
        plain.set_limits(slots=2)
        await slots_reach(night, 2)
        await asyncio.gather(*(each.submit(server.url) for each in (night, plain) * 6))
        assert (server.most_open, night._engine.settings.slots) == (2, 1)
