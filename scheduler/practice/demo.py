"""The demo: a support desk's backlog, and a practice server in a child process to send it to.

Left alone it takes three minutes. `tickets` runs at its rate and is throttled once, `crm` is bound
by its slots and has an outage, and `assistant` streams answers that cost money. The server has no
limits of its own, so raising one of ours always helps.

SLUICEWAY_DEMO_SECONDS shortens it for tests: fewer jobs, and earlier and shorter incidents.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random
from typing import Any

from scheduler.model.errors import InputError
from scheduler.model.inputs import Input
from scheduler.practice.routes import Incident, Route

SETTINGS: dict[str, Any] = {
    "slots": 20,
    "proxy": "",
    "lanes": {
        "tickets": {"slots": 10, "rates": ["600/min"], "burst": 1},
        "crm": {"slots": 4},
        "assistant": {
            "slots": 3,
            "tokens": ["20000/min"],
            "prices": {"input_per_million": 15, "output_per_million": 75},
        },
    },
}
_SECONDS = 180
_CUSTOMERS = ("Acme", "Borealis", "Cobalt", "Dunmore", "Everly", "Fjord")
_SUBJECTS = (
    "Refund not received after ten days",
    "Cannot log in since the update",
    "Invoice shows the wrong address",
    "Export stops halfway",
    "Add two more seats",
    "Card was charged twice",
    "Where can I change the time zone?",
)
_TICKET_ERRORS = dict.fromkeys(("T-1024", "T-1530", "T-2211"), (404, "No such ticket."))
_CONTACT_ERRORS = dict.fromkeys(("C-4009", "C-4470"), (422, "The email address is not valid."))
Job = dict[str, Any]


class DemoServer:
    """A practice server in a child process, which answers at `url` once this has been made.

    The child ends when our end of its standard input closes, even if we are killed.
    """

    def __init__(self, options: tuple[str, ...] = ("--for-demo",)) -> None:
        _share()  # The child could not say what is wrong with it.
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


def demo_routes() -> tuple[Route, ...]:
    """The server's side of the demo."""
    share = _share()
    throttle = Incident("throttle", due=25 * share, length=15 * share)
    outage = Incident("outage", due=65 * share, length=20 * share)
    return (
        Route("/tickets/", (0.25, 0.55), throttle, _TICKET_ERRORS),
        Route("/crm/", (0.5, 1.1), outage, _CONTACT_ERRORS),
        Route("/v1/", (1.0, 2.0)),
    )


def demo_batch(url: str) -> Input:
    """Each lane has about as many jobs as it gets through in the time, and they are interleaved."""
    random, share = Random(7), _share()
    placed: list[tuple[float, Job]] = []
    for make, whole in ((_ticket, 1650), (_contact, 770), (_draft, 340)):
        count = round(whole * share)
        for number in range(1, count + 1):
            customer, subject = random.choice(_CUSTOMERS), random.choice(_SUBJECTS)
            job = make(url, number, customer, subject) | {"meta": {"customer": customer}}
            placed.append((number / count, job))
    placed.sort(key=lambda pair: pair[0])
    return Input("Demo", data="\n".join(json.dumps(job) for _, job in placed).encode())


def _share() -> float:
    """How much of the whole demo is to be played."""
    text = os.environ.get("SLUICEWAY_DEMO_SECONDS") or str(_SECONDS)
    if not (text.isdecimal() and len(text) < 4 and 1 <= int(text) <= _SECONDS):
        raise InputError(f"SLUICEWAY_DEMO_SECONDS must be a whole number from 1 to {_SECONDS}")
    return int(text) / _SECONDS


def _ticket(url: str, number: int, customer: str, subject: str) -> Job:
    id = f"T-{1000 + number}"
    return {
        "id": id,
        "lane": "tickets",
        "priority": 5 if number % 20 == 0 else 10,
        "method": "PUT",
        "url": f"{url}/tickets/{customer.lower()}/{id}",
        "json": {"customer": customer, "subject": subject, "status": "triaged"},
    }


def _contact(url: str, number: int, customer: str, subject: str) -> Job:
    id = f"C-{4000 + number}"
    return {
        "id": id,
        "lane": "crm",
        "priority": 20 if number % 4 == 0 else 10,
        "method": "PUT",
        "url": f"{url}/crm/{customer.lower()}/contacts/{id}",
        "json": {"company": customer, "last_enquiry": subject},
    }


def _draft(url: str, number: int, customer: str, subject: str) -> Job:
    prompt = f"Draft a short, friendly reply to our customer {customer}, who wrote: {subject}"
    return {
        "id": f"reply-{customer.lower()}-{number}",
        "lane": "assistant",
        "url": f"{url}/v1/chat/completions",
        "json": {
            "model": "practice",
            "max_tokens": 60,
            "stream": True,
            "messages": [{"role": "user", "content": prompt}],
        },
    }
