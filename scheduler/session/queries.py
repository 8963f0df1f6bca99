"""Answering each kind of query."""

import asyncio
from pathlib import Path
from typing import Any

from scheduler.api import answers, queries
from scheduler.api.control import Query
from scheduler.config.secrets import OUR_PREFIX, purposes, references
from scheduler.session import batch_views, editing, forecasts, job_lines, plots, reports
from scheduler.session.actions import as_meant
from scheduler.session.details import job_detail
from scheduler.session.doubts import count_in_doubt
from scheduler.session.job_lists import Finder
from scheduler.session.load_tests import LoadTests
from scheduler.session.model_lists import list_models
from scheduler.session.session import Session
from scheduler.session.snapshots import Snapshots
from scheduler.session.standing import has_stopped


class Queries:
    """The queries of one run. An answer is the asker's own, and does not change afterwards."""

    def __init__(
        self, run: Session, finder: Finder, snapshots: Snapshots, load_tests: LoadTests
    ) -> None:
        self._run, self._finder, self._snapshots = run, finder, snapshots
        self._load_tests, self._lines = load_tests, job_lines.JobLines(run)

    async def answer(self, query: Query[Any]) -> Any:
        run, engine, snapshots = self._run, self._run.engine, self._snapshots
        match query:
            case queries.Snapshot():
                return snapshots.take()
            case queries.Stopped():
                await engine.until(lambda: has_stopped(run))
                return snapshots.take()
            case queries.Drained():
                await engine.until(lambda: not engine.in_flight)
                return snapshots.take()
            case queries.Report():
                await snapshots.forecaster.catch_up()
                return await reports.status_report(run, snapshots.take())
            case queries.Summary():
                return reports.run_summary(run)
            case queries.FirstAnswers(count):
                return reports.first_answers(run, count)
            case queries.TrialSummary():
                first = min(engine.core.trial.jobs, default=0) if engine.core.trial else 0
                return answers.Trial(await forecasts.trial_summary(run), first)
            case queries.Failures():
                return reports.failure_counts(run)
            case queries.Diagnose():
                return await forecasts.diagnosis(run)

            case queries.FindJobs(filter):
                return await self._finder.find(filter)
            case queries.CountJobs(selection):
                return await self._finder.count(selection)
            case queries.JobPage():
                return await self._lines.lines(query)
            case queries.JobDetail(job):
                return job_detail(run, job)
            case queries.WhyWaiting(job):
                run.require_job(job)
                return run.showable(await forecasts.why_waiting(run, job))
            case queries.InDoubt(selection):
                return await count_in_doubt(run, await self._finder.select(selection))
            case queries.JobText(job):
                return editing.job_text(run, job)

            case queries.Batches():
                return await batch_views.batches(run)
            case queries.BatchRows():
                return await batch_views.batch_rows(run, query)
            case queries.CompareRows(batch):
                return await batch_views.compare(run, batch)
            case queries.CostOf(selection):
                return batch_views.cost_of(run, await self._finder.select(selection))
            case queries.Models():
                return await list_models(run, query)

            case queries.Lanes():
                return snapshots.lanes.page(query)
            case queries.Plotted(load_test=None):
                return await plots.run_series(run, snapshots.lanes, query)
            case queries.Plotted(load_test=int(index)):
                return await plots.load_series(run, await self._load_tests.history(index), query)
            case queries.Timeline(seen):
                return job_lines.new_attempts(run, seen)
            case queries.AttemptLabel(job, serial):
                return job_lines.attempt_names(run, job, serial)

            case queries.CurrentSettings():
                return engine.settings
            case queries.EffectOf(changes, lane):
                return await forecasts.effect_of(run, as_meant(changes, lane), lane)
            case queries.WithoutKeys(settings):
                return engine.secrets.take_from(settings)
            case queries.KeysNeeded(names):
                if names and engine.secrets.missing(names):
                    await asyncio.to_thread(engine.secrets.look_up_names, names)
                return self._keys(names)
            case queries.Sources():
                return [
                    answers.Source(each.name, Path(each.path) if each.path else None, each.format)
                    for each in (batch.current for batch in run.recorder.recipes.batches.values())
                ]

            case queries.RemoteHosts(test, keys):
                return await self._load_tests.remote_hosts(test, keys)
            case queries.TryLoadRequest(test, keys):
                return await self._load_tests.try_request(test, keys)
            case queries.LoadTestList():
                return self._load_tests.listed()
            case queries.LoadTestRecord(number):
                return self._load_tests.record(number)
            case queries.LoadTestSetUp(number):
                return await self._load_tests.set_up(number)
            case queries.FinishedLoadTest():
                return await self._load_tests.finished()
        raise NotImplementedError(type(query).__name__)

    def _keys(self, names: list[str] | None) -> list[answers.Key]:
        engine = self._run.engine
        if names is None:
            configs = dict.fromkeys(engine.router.config(lane.name) for lane in engine.core.lanes)
            names = [name for config in configs for name in references(config.options)]
        absent, titles = engine.secrets.missing(names), purposes(engine.settings)
        return [
            answers.Key(
                name, titles.get(name, name), name not in absent, name.startswith(OUR_PREFIX)
            )
            for name in dict.fromkeys(names)
        ]
