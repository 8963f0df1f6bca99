"""The demo: a practice server in a child process, and a mixed batch to send to it."""

import json
import subprocess
import sys
from pathlib import Path
from random import Random
from typing import Any

from scheduler.model.errors import InputError
from scheduler.model.inputs import Input

_SERVER_OPTIONS = ("--latency", "120ms-420ms", "--rate", "45/s", "--failures", "2%")
_TOPICS = ("canal locks", "tide tables", "water wheels", "weirs", "aqueducts", "flood plains")
SETTINGS: dict[str, Any] = {
    "slots": 14,
    "proxy": "",
    "lanes": {
        "catalogue": {"slots": 8, "rates": ["20/s"], "burst": 4},
        "assistant": {
            "slots": 5,
            "tokens": ["60000/min"],
            "prices": {"input_per_million": 2.5, "output_per_million": 10},
        },
        "reports": {"slots": 2},
    },
}


class DemoServer:
    """A practice server in a child process, which answers at `url` once this has been made.

    The child ends when our end of its standard input closes, even if we are killed.
    """

    def __init__(self, options: tuple[str, ...] = _SERVER_OPTIONS) -> None:
        command = [sys.executable]
        if not getattr(sys, "frozen", False):
            root = str(Path(__file__).parents[2])
            start = f"import sys; sys.path[0] = {root!r}; from scheduler.cli.app import cli; cli()"
            command += ["-c", start]
        self._process = subprocess.Popen(
            [*command, "practice-server", "--port", "0", "--until-stdin-closes", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdout is not None
        self.url = self._process.stdout.readline().decode().strip()
        if not self.url.startswith("http://"):
            self.close()
            raise InputError("the practice server did not start")

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def demo_batch(url: str, size: int = 900) -> Input:
    random, jobs = Random(7), []
    for number in range(1, size + 1):
        job: dict[str, Any]
        if number % 25 == 0:
            latency = round(random.uniform(0.8, 2), 1)
            job = {"id": f"report-{number}", "url": f"{url}/reports/{number}?latency={latency}"}
            job |= {"lane": "reports", "priority": 20}
        elif number % 6 == 0:
            prompt = f"Explain {random.choice(_TOPICS)} to a visitor, in two friendly sentences."
            body = {"model": "practice", "max_tokens": 60, "stream": True}
            body["messages"] = [{"role": "user", "content": prompt}]
            job = {"id": f"question-{number}", "lane": "assistant", "json": body}
            job["url"] = f"{url}/v1/chat/completions?latency={random.uniform(0.7, 1.6):.1f}"
        else:
            missing = "?status=404" if number % 173 == 0 else ""
            job = {"id": f"item-{number}", "url": f"{url}/items/{number}{missing}"}
            job |= {"lane": "catalogue", "priority": 1 if number % 11 == 0 else 10}
        jobs.append(json.dumps(job))
    return Input("Demo", data="\n".join(jobs).encode())
