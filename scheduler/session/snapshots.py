"""Making the snapshots of a run. One costs the same however many jobs the run has."""

import heapq
from itertools import count, islice

from scheduler.api.snapshots import RunSnapshot
from scheduler.core.lane import Lane
from scheduler.model.events import Event
from scheduler.session.batches import Batches
from scheduler.session.forecasts import Forecaster, progress_text
from scheduler.session.gauges import lane_snapshot
from scheduler.session.load_tests import LoadTests
from scheduler.session.output import Output
from scheduler.session.session import Session
from scheduler.session.standing import counts_of, standing
from scheduler.store.schema import storable
from scheduler.system.clock import monotonic

_MOST_BUSY_LANES = 10
_MOST_NAMED_LANES = 50


class Snapshots:
    """Takes them. A lane that has once been listed stays, so that its card keeps its place."""

    def __init__(
        self, run: Session, batches: Batches, load_tests: LoadTests, output: Output
    ) -> None:
        self.forecaster = Forecaster(run)
        self._run, self._batches, self._load_tests = run, batches, load_tests
        self._output = output
        self._serials = count()
        self._listed: dict[str, Lane] = {}
        self._listed_as_of: object = None

    def take(self, events_seen: int | None = None, *, is_closed: bool = False) -> RunSnapshot:
        """With the events after the first `events_seen`, or with none."""
        run, core, now = self._run, self._run.engine.core, monotonic()
        found, test, lanes = standing(run), self._load_tests.progress(), self._lanes()
        state, waiting_for = found.state, found.waiting_for
        if test is not None and not core.unfinished:
            state = "paused" if test.paused else "running"
            waiting_for = (
                f"A load test of {test.title}: {test.sent:,} sent, {test.failed:,} failed."
            )
        elif state == "finished" and self._output.is_pending:
            state, waiting_for = "running", "The results are being written."
        is_moving = found.state == "running" and not is_closed
        return RunSnapshot(
            serial=next(self._serials),
            title=run.title,
            path=run.file.path,
            status=found.status,
            state=state,
            text=run.showable(found.text),
            waiting_for=run.showable(waiting_for),
            counts=counts_of(run),
            progress=progress_text(run) if run.total else "",
            seconds_left=self.forecaster.seconds_left() if is_moving else None,
            is_paused=core.limiter.paused,
            has_started=bool(core.next_serial),
            is_on_trial=core.trial is not None,
            is_closed=is_closed,
            limits=lane_snapshot(run, None, now),
            lanes=[lane_snapshot(run, lane, now) for lane in lanes],
            other_lanes=len(core.lanes) - len(lanes) if len(lanes) >= _MOST_BUSY_LANES else 0,
            sharing=self._sharing(),
            reading=self._batches.reading,
            load_test=test,
            load_results=len(run.experiments),
            events=[] if events_seen is None else self._events_after(events_seen),
            jobs_version=run.recorder.version,
            series_version=run.recorder.observed.history.version + self._load_tests.version,
        )

    def _events_after(self, seen: int) -> list[Event]:
        recorder = self._run.recorder
        latest = islice(reversed(recorder.events), recorder.event_count - seen)
        return [event._replace(text=storable(event.text)) for event in latest][::-1]

    def _lanes(self) -> list[Lane]:
        engine, core, listed = self._run.engine, self._run.engine.core, self._listed
        if (as_of := (len(core.lanes), self._run.total, engine.settings)) != self._listed_as_of:
            self._listed_as_of = as_of
            named = (name for name in engine.settings.lanes if name in core.lane_named)
            listed |= {name: core.lane_named[name] for name in islice(named, _MOST_NAMED_LANES)}
            if len(listed) < _MOST_BUSY_LANES:
                busy = (x for x in core.lanes if x.queue.size or x.limiter.active or x.worked)
                for lane in heapq.nlargest(_MOST_BUSY_LANES, busy, key=lambda x: x.queue.size):
                    if len(listed) < _MOST_BUSY_LANES:
                        listed[lane.name] = lane
        return list(listed.values())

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
