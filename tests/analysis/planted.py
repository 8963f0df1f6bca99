"""Real runs with a planted cause. Each label follows from how its run is built."""

import threading
import time
from pathlib import Path
from random import Random

from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import settings_from
from scheduler.session.actions import Operator
from scheduler.session.session import Session
from scheduler.session.standing import has_stopped
from tests.support.adding import add_files
from tests.support.programs import job_file
from tests.support.server import Reply, Server

HANDLERS = """import asyncio, random, time
from sluiceway import phase
lock = asyncio.Lock()
async def blocks(row):
    time.sleep(random.uniform(0.08, 0.14))
async def locks(row):
    with phase("plan"):
        await asyncio.sleep(0.03)
    with phase("search"):
        async with lock:
            await asyncio.sleep(random.uniform(0.16, 0.2))
"""


def noisy(random, spread=0.4, middle=0.1):
    return lambda _: Reply(delay=middle * random.lognormvariate(0, spread))


def with_workers(random, count):
    workers = threading.Semaphore(count)

    def answer(_):
        with workers:
            time.sleep(random.uniform(0.12, 0.18))
        return Reply()

    return answer


def faulty(random, reply):
    return lambda request: reply if random.random() < 0.4 else noisy(random, middle=0.03)(request)


def cases(seed):
    """Label, the server's behaviour, the number of jobs, and the settings."""
    random = Random(seed)
    return [
        ("none", noisy(random, 0.1), 10, {}),
        ("none", noisy(random, 0.7), 10, {}),
        ("none", lambda _: Reply(delay=random.uniform(0.02, 0.6)), 30, {"slots": 30}),
        ("slots", noisy(random), 40, {"slots": 4}),
        ("slots", noisy(random, 0.8), 80, {"slots": 12}),
        ("rate", noisy(random), 40, {"rates": ["10/300ms"]}),
        ("tokens", noisy(random), 40, {"tokens": ["100/300ms"]}),
        ("throttled", faulty(random, Reply(429, headers={"retry-after": 0.15})), 25, {}),
        ("retries", faulty(random, Reply(503)), 25, {"breaker": False}),
        ("paused", noisy(random), 20, {}),
        ("serialized", with_workers(random, 1), 10, {}),
        ("serialized", with_workers(random, 3), 40, {"slots": 12}),
        ("serialized", None, 10, {"handler": "locks"}),
        ("blocked_loop", None, 8, {"handler": "blocks"}),
        ("unknown", noisy(random), 2, {}),
    ]


async def planted_run(name, label, answer, count, settings):
    server = Server(answer)
    job = {"url": server.url, "tokens": 10}
    if "handler" in settings:
        Path(f"{name}.py").write_text(HANDLERS)
        job, settings = {"input": 1}, {"handler": f"{name}.py:{settings['handler']}"}
    run = await Session.create(settings_from(settings), Path(name))
    await add_files(run, [Input.of(job_file([job] * count, f"{name}.jsonl"))], ReadOptions())
    if label == "paused":
        await run.engine.until(lambda: bool(run.engine.in_flight))
        Operator(run.engine).pause()
        run.engine.loop.call_later(1, Operator(run.engine).resume)
    await run.engine.until(lambda: has_stopped(run))
    await run.close()
    server.close()
