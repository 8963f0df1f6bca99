"""The loop's worst stall while a huge reply arrives, and then while its job is selected."""

import asyncio
import gzip
import json
import os
import sys
from pathlib import Path

from gui.app import application
from scheduler.api.commands import Resume
from scheduler.api.plan import Plan
from scheduler.api.queries import Stopped
from tests.bench.common import in_child, run_parts, show
from tests.bench.scenes import stalls_during, with_jobs
from tests.support.programs import job_file, nginx

MB = 10**6
PLACES = (
    "location /gzip { add_header content-encoding gzip; }"
    "location /events { default_type text/event-stream; }"
    "location /failing { error_page 404 =400 /hex; }"
)


def hex_digits(size):
    return os.urandom(size // 2).hex().encode()


def answer(text):
    return b'{"choices":[{"message":{"content":"%b"}}],"usage":{"total_tokens":1}}' % text


def event(text):
    return b'data: {"choices":[{"delta":{"content":"%b"},"finish_reason":"stop"}]}\n\n' % text


def vectors(size):
    row = b'{"embedding":[%b0]}' % (b"0.01234567," * 1000)
    return b'{"data":[%b],"usage":{"total_tokens":1}}' % b",".join([row] * (size // len(row)))


# The path that is asked for, the file that it serves, and a request's body.
CASES = {
    "2 bytes, for comparison": ("hex", lambda: b"ok", None),
    "1 MB of hex digits": ("hex", lambda: hex_digits(MB), None),
    "an answer of 0.9 MB": ("json", lambda: answer(hex_digits(900_000)), None),
    "a request of 1 MB": ("failing", lambda: b"no", lambda: hex_digits(MB).decode()),
    "1 MB of short lines": ("hex", lambda: b"a\n" * (MB // 2), None),
    "60 MB of hex digits": ("hex", lambda: hex_digits(60 * MB), None),
    "60 MB of JSON numbers": ("json", lambda: vectors(60 * MB), None),
    "an answer of 60 MB": ("json", lambda: answer(hex_digits(60 * MB)), None),
    "an error of 60 MB": ("failing", lambda: hex_digits(60 * MB), None),
    "60 MB from a small gzip": ("gzip", lambda: gzip.compress(b"a" * 60 * MB), None),
    "60 MB of events": ("events", lambda: event(b"a" * 1000) * 56_000, None),
    "one event of 60 MB": ("events", lambda: event(hex_digits(60 * MB)), None),
}


def replies():
    Path("site").mkdir()
    site = f"root {Path('site').absolute()}; client_max_body_size 0; {PLACES}"
    with nginx(os.getcwd(), server=site) as port:
        for title, (path, reply, request) in CASES.items():
            Path("site", "hex" if path == "failing" else path).write_bytes(reply())
            job_file([{"url": f"http://127.0.0.1:{port}/{path}", "body": request and request()}])
            arriving, selected = in_child("huge", "scene")
            show(f"worst stall, {title}: arriving", arriving, "ms")
            show(f"worst stall, {title}: selected", selected, "ms")


async def scene(window):
    run, _ = await with_jobs(window)
    await asyncio.sleep(0.5)

    async def arrive():
        await run.apply(Resume())
        await run.query(Stopped())

    async def select():
        async with asyncio.timeout(60):
            while not window.view.detail.isVisible():
                window.view.table.view.selectRow(0)
                await asyncio.sleep(0.1)
        await asyncio.sleep(0.8)

    arriving = await stalls_during(arrive())
    await asyncio.sleep(0.5)
    return arriving["worst"], (await stalls_during(select()))["worst"]


async def play(launch):
    print(json.dumps(await scene(launch.window)))


if __name__ == "__main__":
    if sys.argv[1:] == ["scene"]:
        sys.setswitchinterval(0.001)
        application.Launch._carry_out = play
        application.run_application(Plan(quit_when_done=True))
    else:
        run_parts(replies)
