"""Making the snapshots of a run. One costs the same however many jobs the run has."""

from itertools import count, islice

from scheduler.api.snapshots import RunSnapshot
from scheduler.model.events import Event
from scheduler.session.batches import Batches
from scheduler.session.data_columns import DataColumns, flagged_and_unfit
from scheduler.session.forecasts import Forecaster, progress_text, will_wait_for_a_person
from scheduler.session.gauges import schedule_in_words
from scheduler.session.lane_list import LaneList
from scheduler.session.load_tests import LoadTests
from scheduler.session.output import Output
from scheduler.session.session import Session
from scheduler.session.standing import counts_of, standing
from scheduler.store.schema import storable
from scheduler.system.clock import monotonic


class Snapshots:
    """Takes them."""

    def __init__(
        self, run: Session, batches: Batches, load_tests: LoadTests, output: Output
    ) -> None:
        self.forecaster, self.lanes = Forecaster(run), LaneList(run)
        self._run, self._batches, self._load_tests = run, batches, load_tests
        self._output = output
        self._serials, self._columns = count(), DataColumns(run)

    def take(self, events_seen: int | None = None, *, is_closed: bool = False) -> RunSnapshot:
        """With the events after the first `events_seen`, or with none."""
        run, core, now = self._run, self._run.engine.core, monotonic()
        troubles, test = run.recorder.observed.lanes.troubles(now), self._load_tests.progress()
        first = self.lanes.first_few(troubles)
        found = standing(run, troubles, self.lanes.steady_limits(first, now))
        worst = self.lanes.describe(found.lane, now) if found.lane else None
        state, waiting_for = found.state, found.waiting_for
        if test is not None and not core.unfinished:
            state = "paused" if test.paused else "running"
            waiting_for = (
                f"A load test of {test.title}: {test.sent:,} sent, {test.failed:,} failed."
            )
        elif state == "finished" and self._output.is_pending:
            state, waiting_for = "running", "The results are being written."
        is_moving = found.state == "running" and found.can_foresee and not is_closed
        is_moving = is_moving and not (run.prober.is_going_on or will_wait_for_a_person(run))
        seconds_left = self.forecaster.seconds_left() if is_moving else None
        settings, (flagged, unfit) = run.engine.settings, flagged_and_unfit(run)
        columns, sources = self._columns.current(), run.recorder.recipes.sources.values()
        return RunSnapshot(
            serial=next(self._serials),
            title=run.title,
            path=run.file.path,
            status=found.status,
            state=state,
            text=run.showable(found.text),
            worst_lane=worst,
            waiting_for=run.showable(waiting_for),
            counts=counts_of(run),
            progress=progress_text(run) if run.total else "",
            seconds_left=seconds_left,
            seconds_range=self.forecaster.range_around(seconds_left),
            is_finding_out=run.prober.is_going_on,
            is_paused=core.limiter.paused,
            has_started=bool(core.next_serial),
            is_on_trial=core.trial is not None,
            is_closed=is_closed,
            lanes=[self.lanes.describe(lane, now) for lane in first],
            limits=self.lanes.describe_run(found.status, now),
            lane_count=self.lanes.count,
            has_prices=any(rules.prices for rules in (settings, *settings.lanes.values())),
            has_recipe=bool(columns) and any(source.recipe for source in sources),
            has_files=any(source.path for source in sources),
            flagged=flagged,
            unfit=unfit,
            columns=columns,
            schedule=schedule_in_words(run),
            next_undo=run.showable(run.undo_log.next_undo),
            next_redo=run.showable(run.undo_log.next_redo),
            sharing=self._sharing(),
            reading=self._batches.reading,
            exporting=self._output.exporting,
            load_test=test,
            load_results=run.experiments[-1].number if run.experiments else 0,
            events=[] if events_seen is None else self._events_after(events_seen),
            jobs_version=run.recorder.version,
            series_version=run.recorder.observed.history.version + self._load_tests.version,
        )

    def _events_after(self, seen: int) -> list[Event]:
        recorder = self._run.recorder
        latest = islice(reversed(recorder.events), recorder.event_count - seen)
        return [event._replace(text=storable(event.text)) for event in latest][::-1]

    def _sharing(self) -> list[str]:
        shared = self._run.connections.remote.shared
        if shared is None:
            return []
        total = sum(instance.rate for instance in shared.instances) or 1
        lines = [
            f"{'This run' if each.is_this_one else each.name}: {each.rate / total:.0%}, "
            f"{each.active} active, {each.queued:,} waiting"
            for each in shared.instances
        ]
        return [f"Shared as {self._run.engine.settings.share_as or 'default'}", *lines]
