import json
import threading
import time

import pytest

from tests.support.programs import job_file, sluiceway
from tests.support.server import Reply


def load(*arguments, status=0):
    return json.loads(sluiceway("load", *arguments, "--json", status=status).out)


@pytest.mark.repeat_after_stall(0.19)  # a tenth of the mean latency
def test_latency_counts_from_the_due_time(serve):
    server = serve(lambda _: Reply(delay=0.5))
    result = load(server.url, "--rate", "10/s", "--duration", "0.8s", "--slots", 1)
    assert (result["sent"], result["succeeded"], result["dropped"]) == (8, 8, 0)
    figures = (result["service"]["mean"], result["latency"]["mean"], result["latency"]["max"])
    # By the server's log, since on a busy machine each delay adds to those that follow.
    waits = [each.ended - server.times[0] - n / 10 for n, each in enumerate(server.log)]
    assert figures == pytest.approx((0.5, sum(waits) / 8, max(waits)), rel=0.1)
    assert figures[1] >= 1.9 * 0.99 and figures[2] >= 3.3 * 0.99


def test_a_frozen_server_is_not_hidden(serve):
    def answer(request):
        since = request.time - server.log[0].time
        return Reply(delay=1.5 - since if 0.5 < since < 1.5 else 0)

    server = serve(answer)
    result = load(server.url, "--rate", "100/s", "--duration", "2s")
    assert result["sent"] == len(server.log) == 200
    assert result["latency"]["p99"] > 0.8


def test_a_sweep_finds_the_knee_and_the_capacity(serve):
    workers = threading.Semaphore(8)

    def answer(_):
        with workers:
            time.sleep(0.3)
        return Reply()

    # A step is three rounds of the workers, even if every reply is some tens of milliseconds late.
    result = load(
        serve(answer).url,
        "--sweep-slots",
        "4,8,16,32",
        "--duration",
        "0.7s",
        "--p95-under",
        "510ms",
    )
    assert [step["setting"] for step in result["steps"]] == [1, 4, 8, 16, 32]
    assert (result["knee"], result["capacity"]) == (8, 8)


@pytest.mark.untraced
def test_nothing_hides_what_the_server_does(serve):
    server = serve(
        lambda r: (
            Reply(302, headers={"location": "/on"})
            if r.path == "/a"
            else Reply(429, headers={"retry-after": 60})
        )
    )
    jobs = job_file([{"url": f"{server.url}/a", "meta": {"weight": 3}}, f"{server.url}/b"])
    result = load(
        jobs,
        "--rate",
        "400/s",
        "--duration",
        "1s",
        "--warm-up",
        "0.25s",
        "--errors-under",
        "1%",
        status=1,
    )
    assert (result["sent"], len(server.log), set(server.paths)) == (400, 500, {"/a", "/b"})
    assert 70 < result["failed"] < 130


def test_too_many_open_requests_abort_the_test(serve):
    result = load(
        serve(lambda _: Reply(delay=20)).url,
        "--rate",
        "100/s",
        "--duration",
        "60s",
        "--max-open",
        30,
        status=1,
    )
    assert "more than 30" in result["aborted"] and result["sent"] < 1000
