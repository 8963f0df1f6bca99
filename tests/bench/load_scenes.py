"""What `load_speed` plays in the real application, each in a process of its own."""

import asyncio
import json
import sys
import time

from gui.app import application
from scheduler.api.plan import Plan
from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_test import LoadTest
from tests.bench.scenes import stalls_during
from tests.support.window import until


async def watch(view, test):
    await view.begin(test, asks=False)


async def pause_halfway(view, test):
    testing, found = view.begin(test, asks=False), {}

    async def steer():
        await asyncio.sleep(test.profile.duration / 2)
        found["paused_at"] = time.time()
        view.steering.pause.click()
        await asyncio.sleep(1.5)
        found["resumed_at"] = time.time()
        view.steering.pause.click()
        await testing

    await until(lambda: view.records.going_on and view.records.going_on.sent)
    stalls = await stalls_during(steer())
    result = testing.result().result
    late = (result.latency.p50 - result.service.p50) * 1000
    print(json.dumps(found | stalls | {"sent": result.sent, "late": late}), flush=True)


async def play(launch):
    scene, url, body, settings, profile = json.loads(sys.argv[1])
    test = LoadTest(
        "", profile_from(profile), ReadOptions(recipe=Recipe(url=url, body=body)), settings
    )
    await globals()[scene](launch.window.load.show(), test)


if __name__ == "__main__":
    sys.setswitchinterval(0.001)
    application.Launch._carry_out = play
    application.run_application(Plan(quit_when_done=True))
