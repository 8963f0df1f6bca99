"""How near a load test's figures come to the truth. `SEEDS=100:200` chooses the simulated cases."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from time import thread_time

import numpy as np

from scheduler.analysis.load.tally import Heading, Tally
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Span
from tests.analysis.load.simulated import SERVICE_TIMES, Server, Simulation, stages
from tests.bench.common import run_parts, show
from tests.support.programs import sluiceway
from tests.support.real_servers import gunicorn, true_throughputs

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:40").split(":")))


def on_gunicorn():
    """The cases run side by side, since their servers only sleep."""

    def sweeps(workers, seconds):
        folder, options = f"{workers}-{seconds}", ["--sweep-slots", "2,4,8", "--duration", "3s"]
        with gunicorn(folder, workers) as url:
            for _ in range(5):
                result = json.loads(sluiceway("load", f"{url}?{seconds}", *options, "--json").out)
                steps = result["steps"]
                found = np.array([step["throughput"] for step in steps])
                ideal = np.minimum([step["setting"] for step in steps], workers) / seconds
                logged = true_throughputs(folder, workers, steps)
                yield _worst(found / logged), _worst(found / ideal), result["knee"] or 0

    cases = list(product((2, 4), (0.1, 1)))
    with ThreadPoolExecutor(len(cases)) as pool:
        found = pool.map(lambda case: list(sweeps(*case)), cases)
    for (workers, seconds), rounds in zip(cases, found, strict=True):
        logged, ideal, knees = map(list, zip(*rounds, strict=True))
        name = f"{workers} workers, replies of {seconds} s"
        show(f"{name}: worst step against the log", logged)
        show(f"{name}: worst step against the ideal", ideal)
        show(f"{name}: knee", knees, "slots")


def _worst(ratios):
    return max(ratios, key=lambda ratio: abs(ratio - 1))


def simulated():
    """For each kind of service time: the share of the cases that came out right."""
    for spread, case in product(
        SERVICE_TIMES, (_sweep, _light, _overloaded, _ramp, _gentle_ramp, _dialled)
    ):
        outcomes = {}
        for seed in SEEDS:
            draw = random.Random(seed)
            server = Server(draw.choice([1, 2, 4, 8, 16]), 10 ** draw.uniform(-1.3, 0), spread)
            for name, is_right in case(server, seed, draw):
                outcomes.setdefault(name, []).append(is_right)
        for name, each in outcomes.items():
            show(f"{spread}: {name}", 100 * np.mean(each), f"% of {len(each)}")


def _sweep(server, seed, draw):
    values = [2, 4, 8, 16, 32]
    record = Simulation(server, seed, sweep="slots", sweep_values=values, duration=3).run()
    for point in record.detail.curve:
        off = abs(point.throughput * server.service / min(point.load, server.workers) - 1)
        yield "step within 5%, or said to be unsure", off <= 0.05 or not point.is_sure
        yield "step within 10%, or said to be unsure", off <= 0.1 or not point.is_sure
        yield "step said to be sure", point.is_sure
    yield "knee of a sweep at the workers", record.result.knee == server.workers


def _constant(server, seed, draw, share):
    rate = server.capacity * share
    fields = {"rate": rate, "duration": max(20, 200 / rate), "poisson": draw.random() < 0.5}
    return Simulation(server, seed, **fields).run()


def _light(server, seed, draw):
    record = _constant(server, seed, draw, draw.uniform(0.2, 0.8))
    yield "20 to 80% load not said to be behind", record.verdict.look != "bad"


def _overloaded(server, seed, draw):
    record = _constant(server, seed, draw, draw.uniform(1.3, 3))
    yield "130 to 300% load not said to be kept up with", record.verdict.look != "good"


def _ramp_to(server, seed, draw, share):
    rows = stages(("ramp", server.capacity * share, max(60, 1000 / server.capacity)))
    return Simulation(server, seed, stages=rows, poisson=draw.random() < 0.5).run().result


def _ramp(server, seed, draw):
    knee = _ramp_to(server, seed, draw, draw.uniform(1.5, 3)).knee or 0
    yield "knee of a ramp within 15%", abs(knee / server.capacity - 1) <= 0.15


def _gentle_ramp(server, seed, draw):
    yield "no knee in a ramp to 70%", _ramp_to(server, seed, draw, 0.7).knee is None


def _dialled(server, seed, draw):
    most, dwell = server.capacity, max(10, 200 / server.capacity)
    dial = [(dwell * n, most * share) for n, share in enumerate((0.7, 1.6, 0.5), 1)]
    result = Simulation(server, seed, rate=most * 0.3, duration=6 * dwell).run(dial).result
    yield "knee of a dialled run at 70%", abs((result.knee or 0) / most - 0.7) < 0.01


def cost():
    """Five minutes at 30,000 a second, over 50 endpoints and 50,000 requests."""
    draw, size = np.random.default_rng(1), 3750
    for name, shape in {
        "constant": {},
        "ramp": {"shape": "ramp"},
        "1,000 steps": {"shape": "steps", "steps": 1000},
    }.items():
        profile = profile_from(
            {"rate": 30_000, "peak": 60_000, "duration": 300, "p95_under": 1, **shape}
        )
        tally = Tally(profile, list(map(str, range(50))), np.arange(50_000) % 50)
        legs, adding, recording = profile.legs(), [], []
        samples = np.zeros(size, SAMPLE)
        samples["status"], samples["output_tokens"] = 200, -1
        samples["first_token"] = samples["between_tokens"] = np.nan
        for turn in range(2400):
            leg = legs[turn * len(legs) // 2400]
            load = leg.first + (leg.last - leg.first) * turn / 2400
            samples["due"], samples["stage"] = (turn + np.arange(size) / size) / 8, leg.stage
            samples["took"], samples["request"] = (
                draw.lognormal(-5, 1, size),
                draw.integers(0, 50_000, size),
            )
            began = thread_time()
            tally.offer(Span(turn / 8, (turn + 1) / 8, leg.stage, (load, load), 300))
            tally.add(samples, [])
            adding.append(thread_time() - began)
            if turn % 8 == 0:
                tally.record(Heading(1, going_on=True))
                recording.append(thread_time() - began - adding[-1])
        show(f"{name}: adding a batch of {size:,}", 1000 * np.median(adding), "ms")
        show(f"{name}: a record, in the last minute", 1000 * np.median(recording[-60:]), "ms")


if __name__ == "__main__":
    run_parts(on_gunicorn, simulated, cost)
