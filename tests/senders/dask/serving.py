"""A Dask scheduler and its workers on loopback, which a test can starve, freeze or kill."""

import subprocess
import sys

from tests.support.server import free_port

# One process for both, since each takes a second to import Dask.
SERVE = """
import asyncio, sys
from distributed import Scheduler, Worker

async def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(port=int(sys.argv[1]), **options) as scheduler:
        print(flush=True)
        while threads := await asyncio.to_thread(sys.stdin.readline):
            await Worker(scheduler.address, nthreads=int(threads), **options)
            print(flush=True)

asyncio.run(main())
"""


class Dask:
    def __init__(self):
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"

    def start(self, threads=0):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([sys.executable, "-c", SERVE, str(self.port)], **pipes)
        assert self.process.stdout.readline()
        if threads:
            self.add_worker(threads)

    def add_worker(self, threads):
        self.process.stdin.write(b"%d\n" % threads)
        self.process.stdin.flush()
        assert self.process.stdout.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()
