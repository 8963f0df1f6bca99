"""A dispatcher, its run file, and what is known about them."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from scheduler.config.key_changes import moved_key
from scheduler.config.routing import ANY_ORIGIN
from scheduler.config.secrets import Secrets, with_names_apart
from scheduler.core.attempt import Attempt
from scheduler.core.states import UNUSED
from scheduler.engine.engine import Engine
from scheduler.model.credentials import is_credential
from scheduler.model.errors import InputError
from scheduler.model.settings import Rules, Settings, overlay, settings_from, with_default_slots
from scheduler.model.spec import JobSpec
from scheduler.model.work import work_for
from scheduler.session.connections import Connections
from scheduler.session.probing import Prober
from scheduler.session.recorder import Recorder
from scheduler.session.restore import restore
from scheduler.session.stored_load_tests import records_of
from scheduler.session.undo import UndoLog
from scheduler.store import meta
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile, remove_if_empty
from scheduler.store.schema import JobRow, storable
from scheduler.store.status import count_jobs
from scheduler.system import logs
from scheduler.system.awake import KeepAwake
from scheduler.system.clock import monotonic
from scheduler.system.folders import new_run_path

LONGEST_TITLE = 200
CLOSING = "the run is closing"
PREPARING = "the run is being prepared"
_OPENING = "the run is being opened"
UNFINISHED_SCRIPT = (
    "The script that made this run stopped early, and may have had more jobs to add."
)


class Session:
    """An engine that is being recorded in a run file, which this process owns until `close`.

    With `borrowed` connections the engine is a script's, and closing leaves both alone.
    """

    def __init__(self, engine: Engine, file: RunFile, borrowed: Connections | None = None) -> None:
        self.engine = engine
        self.file = file
        self.recorder = Recorder(engine, file)
        self.connections = borrowed or Connections(engine, self.recorder.observed)
        self.prober = Prober(engine, self.recorder.observed)
        self.title: str = file.meta(meta.TITLE)
        self.experiments = records_of(file)
        self.undo_log = UndoLog()
        self.awake = KeepAwake()
        self.adding = asyncio.Lock()  # held from the first look at a batch until it has joined
        self.joining = asyncio.Lock()  # held while only a part of an import is in the queue
        self.after_attempt: dict[int, Callable[[], None]] = {}  # by job, called once
        self._owns_engine = borrowed is None
        self._is_new = False
        engine.on_release.append(self._attempt_ended)
        engine.journal = self.recorder
        logs.maskers.append(engine.secrets.masker)
        self.recorder.observed.on_sample += [self._stay_awake_if_busy, self.prober.look]

    @classmethod
    async def create(
        cls,
        settings: Settings,
        path: Path | None = None,
        title: str = "",
        secrets: Secrets | None = None,
    ) -> Self:
        secrets = secrets or Secrets()
        settings = secrets.take_from(with_default_slots(settings))
        await asyncio.to_thread(secrets.look_up, settings)
        engine = Engine(settings, secrets)
        run = cls(engine, RunFile.create(path or new_run_path(title)))
        run._begin(title)
        await run._start()
        return run

    @classmethod
    def around(cls, engine: Engine, connections: Connections, path: Path | None) -> Self:
        """Begin to record a script's dispatcher."""
        run = cls(engine, RunFile.create(path or new_run_path("script")), connections)
        engine.core.jobs.stop_reusing()
        run.recorder.facts.grow(len(engine.core.jobs))
        for job, work in engine.works.items():
            run.recorder.added(job, work)
        script = Path(sys.argv[0]).name if sys.argv else ""
        run._begin(script if script.endswith(".py") else "Python script")
        run.recorder.writer.set_meta(meta.SCRIPT_IS_UNFINISHED, True)
        engine.pump_soon()
        return run

    @classmethod
    async def open(
        cls,
        path: Path,
        changes: Mapping[str, Any] | None = None,
        secrets: Secrets | None = None,
        *,
        even_in_part: bool = False,
    ) -> Self:
        """Nothing starts before the caller next awaits, so it can still pause the run.

        `changes` are stored only once the settings are next recorded, so a refusal leaves none.
        """
        file = await asyncio.to_thread(RunFile.own, path, even_in_part=even_in_part)
        secrets = secrets or Secrets()
        try:
            saved, pins = with_names_apart(file.meta(meta.SETTINGS)), file.meta(meta.PINS)
            before = settings_from(saved)
            settings = secrets.take_from(settings_from(overlay(saved, changes or {})))
            if problem := moved_key(before, settings, pins):
                raise InputError(f"{problem}, as do its jobs: a new base URL cannot move them")
            if (old := _replaced_base_url(before, settings)) and count_jobs(file).left:
                raise InputError(f"its jobs were made for {old}: a new base URL cannot move them")
            await asyncio.to_thread(secrets.look_up, settings)
            engine = Engine(with_default_slots(settings), secrets)
        except BaseException:
            file.close()
            raise
        engine.run_id = file.meta(meta.RUN_ID) or engine.run_id
        # A header that was stored as it stands was not then a credential, and went to any host.
        if any(is_credential(*each) and "${" not in each[1] for each in before.headers.items()):
            engine.router.pins[""] = ANY_ORIGIN
        engine.suspend(_OPENING)
        run = cls(engine, file)
        try:
            await restore(engine, file, run.recorder)
        except (ValueError, LookupError, TypeError) as error:
            await run._shut()
            if isinstance(error, InputError):
                raise
            raise DamagedRunFile(path, error) from None
        _end_temporaries_of(engine, changes or {})
        await run._start()
        if file.meta(meta.SCRIPT_IS_UNFINISHED):
            engine.note("system", UNFINISHED_SCRIPT, logging.WARNING)
        engine.unsuspend(_OPENING)
        return run

    @property
    def total(self) -> int:
        jobs = self.engine.core.jobs
        return len(jobs) - jobs.counts[UNUSED]

    @property
    def is_a_scripts(self) -> bool:
        return not self._owns_engine

    def require_job(self, job: int) -> None:
        states = self.engine.core.jobs.state
        if not 0 <= job < len(states) or states[job] == UNUSED:
            raise InputError(f"the run has no job number {job}")

    def row_of(self, job: int) -> JobRow:
        """Raises InputError if there is no such job."""
        self.require_job(job)
        row = self.recorder.writer.unwritten_job(job) or self.file.job(job)
        if row is None:
            raise DamagedRunFile(self.file.path, f"job number {job} is missing")
        return row

    def showable(self, text: str) -> str:
        """As it may leave the session: with credentials masked, and valid as Unicode."""
        return storable(self.engine.secrets.masker.credentials(text))

    def require_secrets(self, also: Iterable[int] = ()) -> None:
        """Raises MissingSecrets for those that unfinished jobs need, and the jobs in `also`."""
        core = self.engine.core
        lanes = [*(lane for lane in core.lanes if lane.queue.size), *map(core.lane_of, also)]
        self.engine.router.require_secrets([lane.name for lane in lanes])

    async def load_handlers(self, settings: Settings | None = None) -> None:
        """So that a handler that cannot be imported is reported before anything is sent."""
        settings = settings or self.engine.settings
        if settings.workers is None:
            for rules in (settings, *settings.lanes.values()):
                if rules.handler:
                    load = self.engine.senders.handlers.handlers.target
                    await asyncio.to_thread(load, rules.handler)

    def add_one(self, spec: JobSpec) -> int:
        engine = self.engine
        lane, job_size = engine.router.admit(spec)
        engine.router.require_secrets([lane])
        spec.id = self.recorder.ids.choose(spec.id, f"0:{len(engine.core.jobs) + 1}")
        job = engine.add(work_for(spec, spec.id), lane, spec.priority, job_size)
        self.recorder.writer.then(partial(engine.works.pop, job, None))
        return job

    def script_finished(self) -> None:
        """It has added all its jobs."""
        self.recorder.writer.set_meta(meta.SCRIPT_IS_UNFINISHED, False)

    def set_title(self, title: str) -> None:
        self.title = storable(self.engine.secrets.masker.known(title)[:LONGEST_TITLE])
        self.recorder.writer.set_meta(meta.TITLE, self.title)

    async def record(self) -> str | None:
        """Wait until all changes so far are in the file. If they cannot be, it says why."""
        with contextlib.suppress(InputError):
            await self.recorder.writer.flush()
        return self.recorder.writer.problem

    async def stop(self) -> None:
        """Stop anything still in flight, and bring the file up to date."""
        engine, recorder = self.engine, self.recorder
        if self._owns_engine:
            engine.suspend(CLOSING)
            engine.abort()
            await engine.until(lambda: not engine.in_flight or recorder.writer.problem is not None)
        self.prober.stop()
        recorder.observed.close()
        recorder.save_plots()
        recorder.save_state()
        await self.record()

    async def close(self) -> None:
        """A new run that never had a job leaves no file."""
        await self.stop()
        await self._shut()
        if self._is_new and not self.total:
            with contextlib.suppress(InputError, OSError):
                remove_if_empty(self.file.path)

    def _begin(self, title: str) -> None:
        self._is_new = True
        self.set_title(title)
        self.recorder.writer.set_meta(meta.RUN_ID, self.engine.run_id)
        self.recorder.writer.set_meta(meta.CREATED, time.time())
        self.recorder.settings_changed()

    async def _start(self) -> None:
        self.engine.follow_up = self._follow_up
        try:
            await self.connections.connect()
        except BaseException:
            await self.close()
            raise

    def _follow_up(self, spec: JobSpec) -> None:
        try:
            self.add_one(spec)
        except ValueError as error:
            self.engine.note("system", f"A follow-up job was left out: {error}", logging.WARNING)

    def _attempt_ended(self, attempt: Attempt) -> None:
        if self.after_attempt and (then := self.after_attempt.pop(attempt.job, None)):
            then()

    def _stay_awake_if_busy(self) -> None:
        core = self.engine.core
        self.awake.set(bool(core.running or (core.waiting and self._will_go_on_by_itself())))

    def _will_go_on_by_itself(self) -> bool:
        core, pause_of = self.engine.core, self.engine.timetable.pause_of
        if core.limiter.paused:
            return pause_of(None) is not None
        if not core.is_stuck(monotonic()):
            return True
        return any(limiter.paused and pause_of(limiter.name) for limiter in core.backlog.parked)

    async def _shut(self) -> None:
        self.awake.set(False)
        self.recorder.observed.close()
        self.engine.journal = None
        self.engine.on_release.remove(self._attempt_ended)
        if self._owns_engine:
            await self.connections.close()
            await self.engine.close()
        await self.recorder.writer.close()
        self.file.close()
        logs.maskers.remove(self.engine.secrets.masker)


def _replaced_base_url(before: Settings, after: Settings) -> str | None:
    """A job's URL is made whole as it is added, so it would still go to the old one."""
    tables: list[tuple[Rules, Rules]] = [(before, after)]
    tables += [(lane, after.lanes.get(name, lane)) for name, lane in before.lanes.items()]
    for old, new in tables:
        if old.base_url and new.base_url and old.base_url.rstrip("/") != new.base_url.rstrip("/"):
            return old.base_url
    return None


def _end_temporaries_of(engine: Engine, changes: Mapping[str, Any]) -> None:
    """A limit that is stated anew comes before a temporary one that was saved."""
    tables = {None: changes, **changes.get("lanes", {})}
    saved = engine.timetable.in_force.temporaries
    kept = {key: each for key, each in saved.items() if key[1] not in (tables.get(key[0]) or ())}
    if kept != saved:
        engine.configure(engine.settings, kept)
