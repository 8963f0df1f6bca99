"""Load tests that were never sent, counted and stored as real ones are."""

import contextlib
from pathlib import Path

import numpy as np

from scheduler.analysis.load.tally import Heading, Tally
from scheduler.model.exporting import Export
from scheduler.model.load_profile import profile_from
from scheduler.model.load_samples import SAMPLE, Cause, Example, Span
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import settings_from
from scheduler.session.offline import export_run
from scheduler.session.session import Session
from scheduler.session.stored_load_tests import records_of
from scheduler.store.file import RunFile
from scheduler.store.packing import unmeasured
from tests.support.programs import lines_of

BEGAN = 1_800_000_000.0


class MadeUp:
    """A sweep of one second at each load. One request in ten gets a 503."""

    def __init__(self, number=1, loads=(100, 200), sweep="rate", text="plain", **heading):
        profile = profile_from({"sweep": sweep, "sweep_values": list(loads), "duration": 1})
        self.number, self.endpoints = number, ["GET /a", text]
        self.test = LoadTest("rows.csv", profile, name=text)
        words = {"name": text, "notes": text, "set_up": [(text, text)], "title": text}
        self.heading = Heading(number, **words | {"began": BEGAN} | heading)
        self.tally = Tally(profile, self.endpoints, np.array([0, 1, 1]))
        self.examples = [Example(503, Cause.STATUS, 0, text, text)]

    def step(self, stage, count=None):
        load = self.test.profile.sweep_values[stage]
        samples = unmeasured(count := count or int(load), SAMPLE)
        samples["due"] = stage + np.arange(count) / count
        samples["took"] = np.random.default_rng(stage).uniform(0.01, 0.02, count)
        samples["waited"], samples["stage"], samples["load"] = 0.001, stage, load
        samples["request"], samples["status"] = np.arange(count) % 3, 200
        samples["status"][::10], samples["cause"][::10] = 503, Cause.STATUS
        for start in stage + np.arange(8) / 8:
            self.tally.offer(Span(start, start + 1 / 8, stage, (load, load), active=1))
        self.tally.add(samples, self.examples)
        return samples

    def record(self, going_on=False):
        return self.tally.record(self.heading._replace(going_on=going_on))

    def begin(self, writer):
        writer.set_load_test(self.record(True), self.test, self.endpoints, [0, 1, 1], [2, 3, 5])

    def store(self, writer):
        self.begin(writer)
        for stage in range(len(self.test.profile.sweep_values)):
            writer.add_load_samples(self.number, self.step(stage))
        writer.set_load_record(self.record())


async def run_with(*tests, path="r.sluice"):
    run = await Session.create(settings_from({}), Path(path))
    for test in tests:
        test.store(run.recorder.writer)
    await run.close()
    return Path(path)


def records_in(path):
    with contextlib.closing(RunFile.read(Path(path))) as file:
        return records_of(file)


def requests_in(path, *numbers):
    export_run(path, Export(Path("requests.jsonl"), load_tests=list(numbers)))
    return lines_of(Path("requests.jsonl").read_text("utf-8"))
