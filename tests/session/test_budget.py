"""A budget, judged by a server that keeps its own bill."""

import json
import os
import threading
from math import ceil
from pathlib import Path
from random import Random

import pytest

from scheduler.store.file import RunFile
from scheduler.store.results import total_charge
from sluiceway import Dispatcher
from tests.support.programs import eventually, job_file, lines_of, sluiceway, start
from tests.support.server import RESET, Reply

ROUNDS = int(os.environ.get("BUDGET_ROUNDS", 5))
CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 100}
SSE = {"content-type": "text/event-stream"}


def event(**fields):
    return f"data: {json.dumps(fields)}\n\n".encode()


def stream(*, ends=True):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop" if ends else None}
    return Reply(body=iter([event(choices=[choice])]), headers=SSE)


def random_job(random):
    """A body, with the most that a server could make of it: hidden input, and output."""
    text, cap, n = (
        "word " * random.randint(1, 300),
        random.choice((1, 50, 900)),
        random.randint(1, 4),
    )
    chat = {"model": "m", "messages": [{"role": "user", "content": text}]}
    gemini = {"maxOutputTokens": cap, "candidateCount": n}
    return random.choice(
        [
            (chat | {"max_tokens": cap}, 30, cap),
            (chat | {"max_completion_tokens": cap, "n": n}, 30, cap * n),
            (chat | {"max_tokens": str(cap), "best_of": n}, 30, cap * n),
            (chat | {"max_tokens": cap, "tools": [{"name": "f", "input_schema": {}}]}, 800, cap),
            ({"model": "m", "message": text, "max_tokens": cap}, 100, cap),
            ({"model": "m", "prompt": [text] * n, "max_tokens": cap}, 0, cap * n),
            ({"contents": [{"parts": [{"text": text}]}], "generationConfig": gemini}, 5, cap * n),
        ]
    )


class Biller:
    """It bills as a request arrives, and then answers in any way that it likes."""

    def __init__(self, random, prices, jobs):
        self.random, self.prices, self.jobs = random, prices, jobs
        self.bill, self.lock = 0.0, threading.Lock()
        self.elsewhere = None

    def __call__(self, request):
        with self.lock:
            return self._answer(request, self.random)

    def _answer(self, request, random):
        if random.random() < 0.05:
            return Reply(429, headers={"retry-after": "0.01"})
        self.bill += self.prices["per_request"]
        if request.method == "GET":
            return Reply(body={"ok": True})
        if random.random() < 0.1:
            moved = Reply(307, headers={"location": self.elsewhere + request.path})
            return random.choice([moved, Reply(404), Reply(503)])
        _, hidden, most = self.jobs[int(request.path[1:])]
        given = ceil(len(request.body) / random.choice((1, 1, 4))) + hidden
        taken = random.choice((most, most, random.randint(1, most)))
        self.bill += given * self.prices["input_per_million"] / 1e6
        self.bill += taken * self.prices["output_per_million"] / 1e6
        total = {"prompt_tokens": given, "total_tokens": given + taken}
        usage = total | {"completion_tokens": taken}
        return random.choice(
            [
                *[Reply(body={"ok": True, "usage": usage})] * 6,
                Reply(body={"ok": True, "usage": total | {"completion_tokens": 1}}),
                Reply(body={"ok": True, "usage": {"total_tokens": given + taken}}),
                Reply(body={"ok": True, "usage": dict.fromkeys(usage, 0)}),
                Reply(body={"ok": True}),
                Reply(body={"ok": False, "usage": usage}),
                Reply(body={"ok": False}),
                Reply(body=b"x" * 6000),
                Reply(body=b"not gzip", headers={"content-encoding": "gzip"}),
                Reply(body={"ok": True, "usage": usage}, delay=0.4),
                stream(),
                stream(ends=False),
                Reply(303, headers={"location": "/result"}),
                *map(Reply, (400, 408, 500, 502, 504)),
                RESET,
            ]
        )


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_servers_bill_never_passes_the_cap(serve, seed):
    random = Random(seed)
    prices = {
        "input_per_million": random.choice((0, 0.5, 15)),
        "output_per_million": random.choice((0, 2, 75)),
        "per_request": random.choice((0, 0.002)),
    }
    prices["per_request"] = prices["per_request"] if any(prices.values()) else 0.01
    jobs = [random_job(random) for _ in range(1500)]
    usual = (prices["input_per_million"] + prices["output_per_million"]) / 1000
    cap = random.randint(40, 120) * (usual + prices["per_request"])
    biller = Biller(random, prices, jobs)
    server, other = serve(biller), serve(biller)
    biller.elsewhere = other.url
    Path("s.toml").write_text(
        f'budget = {cap}\nslots = {random.choice((3, 16, 50))}\ntimeout = "300ms"\n'
        "breaker = false\n"
        f"max_reply_bytes = 5000\nrepeatable = {random.choice(('true', 'false'))}\n"
        f'transport = "{random.choice(("pyreqwest", "httpx"))}"\nsuccess.json_field = "ok"\n'
        f'[lanes."127.0.0.1:{server.port}".prices]\n'
        + "".join(f"{name} = {price}\n" for name, price in prices.items())
    )
    lines = ({"url": f"{server.url}/{n}", "json": job[0]} for n, job in enumerate(jobs))
    arguments = ["run", job_file(lines), "--config", "s.toml", "--run-file", "r", "--out", "o"]
    for more in random.sample(range(1, 15), random.randint(1, 2)):
        process, count = start(*arguments), len(server.log) + more
        eventually(lambda: len(server.log) >= count or process.poll() is not None)  # noqa: B023
        process.kill()
        process.communicate()
        arguments = ["resume", "r"]
    assert "Held back by the budget" in sluiceway("resume", "r", status=3).said
    file = RunFile.read(Path("r"))
    charged = total_charge(file)
    file.close()
    assert 0 < biller.bill <= cap + 1e-9
    assert charged.confirmed - 1e-9 <= biller.bill <= charged.total + 1e-9
    print(f"billed {biller.bill / cap:.3f} of the cap")


def test_replies_that_miss_a_success_rule_are_paid_for(serve):
    server = serve()
    Path("s.toml").write_text('success.text = "never said"')
    options = ["--config", "s.toml", "--price-request", 1, "--budget", 5]
    said = sluiceway("run", job_file([server.url] * 100), *options, status=3).said
    assert len(server.log) == 5 and "$5.00 spent" in said


def test_an_estimate_is_never_shown_as_money_spent(serve):
    jobs = job_file([{"url": serve(lambda _: stream()).url, "json": CHAT}] * 2)
    done = sluiceway("run", jobs, "--price-output", 10_000, "--run-file", "r")
    assert "$2.00 estimated" in done.said and "spent" not in done.said
    assert [(r["cost"], r["cost_is_estimate"]) for r in lines_of(done.out)] == [(1, True)] * 2
    for name, mark in (("o.html", "$2.00 estimated"), ("o.csv", "cost_is_estimate")):
        sluiceway("export", "r", "--out", name)
        assert mark in Path(name).read_text()


def test_a_budget_given_later_sends_nothing_that_it_cannot_bound(serve):
    server = serve()
    jobs = job_file([{"url": server.url, "json": {"messages": []}}] * 5)
    sluiceway("run", jobs, "--trial", 1, "--run-file", "r", status=3)
    assert "has no prices" in sluiceway("resume", "r", "--budget", 5, status=3).said
    assert "add max_tokens" in sluiceway("resume", "r", "--price-output", 1, status=3).said
    assert len(server.log) == 1


def test_a_load_test_is_refused_under_a_budget(serve):
    Path("s.toml").write_text("budget = 5\nprices.per_request = 1")
    server = serve()
    options = ["--slots", 1, "--duration", "1s", "--config", "s.toml"]
    assert "budget" in sluiceway("load", server.url, *options, status=2).said
    assert not server.log


async def test_python_work_needs_its_tokens_stated_and_pays_when_it_raises():
    async with Dispatcher(budget=5, prices={"output_per_million": 1000}) as dispatcher:
        with pytest.raises(ValueError, match="max_job_tokens"):
            dispatcher.submit(lambda: None)
        with pytest.raises(ZeroDivisionError):
            await dispatcher.submit(lambda: 1 / 0, tokens=2000)
        assert (dispatcher.stats().spend, dispatcher.stats().spend_estimated) == (2, 2)
