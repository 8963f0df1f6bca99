"""A run in a terminal of its own, whose server answers only when it is told to."""

import json
import threading

from tests.support.programs import finish, job_file, sluiceway, start
from tests.support.server import Reply


class LiveRun:
    """POSTs with one slot, kept in r.sluice. It is entered once the first has arrived."""

    def __init__(self, serve, jobs, *options, reply=lambda request: Reply()):
        self._answers = threading.Semaphore(0)
        self.server = serve(lambda request: self._answers.acquire(timeout=100) and reply(request))
        file = job_file(
            {"id": f"j{n}", "url": f"{self.server.url}/{n}", "method": "POST"} for n in range(jobs)
        )
        self.process = start("run", file, "--slots", 1, "--run-file", "r.sluice", *options)

    def __enter__(self):
        self.server.wait_for(1)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.answer(10_000)

    def answer(self, requests):
        self._answers.release(requests)

    def finish(self, status=0):
        self.answer(10_000)
        return finish(self.process, status)


def status(path="r.sluice"):
    return json.loads(sluiceway("control", path, "status", "--json").out)
