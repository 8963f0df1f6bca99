"""Recording load tests in a run."""

from typing import Literal

from scheduler.model.history import History
from scheduler.model.load_result import LoadResult
from scheduler.session.session import Session
from scheduler.store import meta
from scheduler.system.clock import monotonic


class SessionExperimentHost:
    """The `ExperimentHost` of a session. Tests are numbered from 1, and run one at a time."""

    def __init__(self, run: Session) -> None:
        self._run = run

    def note(self, kind: Literal["operator", "system"], text: str) -> None:
        self._run.engine.note(kind, text)

    def wall_time(self) -> float:
        return self._run.engine.wall(monotonic())

    def keep_awake(self, awake: bool) -> None:
        self._run.awake.set(awake)

    def store_samples(self, samples: bytes) -> None:
        number = len(self._run.experiments) + 1
        self._run.recorder.writer.add_load_samples(number, samples)

    def store_result(self, result: LoadResult, history: History) -> None:
        results, writer = self._run.experiments, self._run.recorder.writer
        results.append(result)
        writer.set_meta(meta.EXPERIMENTS, [each.as_json() for each in results])
        writer.set_meta(meta.experiment_history(len(results)), history.to_bytes())
