"""The real engine, between a sender, a journal and an operator that one seed drives.

The seed picks the limits, the jobs, which kinds of trouble there are and when each comes.
The checks go by what the sender, the journal and the listeners see, not by the engine's books.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import inf
from random import Random

from scheduler.core import steering
from scheduler.core.attempt import Health, Verdict
from scheduler.core.states import ENDED, QUEUED, RUNNING, UNKNOWN
from scheduler.engine.engine import Engine
from scheduler.model.settings import settings_from
from scheduler.model.spec import JobSpec
from scheduler.model.work import Hop, Outcome, Work
from tests.engine.virtual_time import STEP, VirtualLoop

HOSTS = ("a.test", "b.test")
KEY = "SIMULATED_KEY"
DELAYS = (0, 0, 0, 0.01, 0.01, 0.02, 0.05, 0.1, 0.3)
MARGIN = 0.05
HAD_NO_EFFECT = (Verdict.RETRY, Verdict.THROTTLED, Verdict.REDIRECTED)
REPLIES = (*HAD_NO_EFFECT, Verdict.FAILED, Verdict.RETRY_IF_SAFE, Verdict.CUT_OFF)


class Planted(Exception):
    """A fault that the simulation made."""


class PlantedBase(BaseException):
    """One that no `except Exception` catches."""


@dataclass(eq=False)
class Send:
    """One call of the sender."""

    prepared: object
    progress: object
    job: int
    deadline: float
    stubbornness: int  # how many more cancellations it will lose
    is_waited_for: bool = False
    is_done: bool = False
    arrival: float = inf  # at the server: within the margin, and before any reply


class FakeSender:
    """Makes its reports in a legal order, at random times, and may lose a cancellation."""

    def __init__(self, world, may_miss_cancel):
        self.may_miss_cancel = may_miss_cancel
        self.world, self.random = world, world.random

    def sender_for(self, work):
        return self

    async def close(self):
        pass

    async def send(self, prepared, progress):
        world, deadline = self.world, self.world.now() + progress.seconds_left()
        stubbornness = self.random.choice((0, 0, 1, 3))
        send = Send(prepared, progress, int(prepared.work.id), deadline, stubbornness)
        world.sender_began(send)
        try:
            outcome = await self._exchange(send)
            world.sender_answered(send, outcome)
            return outcome
        finally:
            world.sending.remove(send)

    async def _exchange(self, send):
        world, progress, chance = self.world, send.progress, self.world.chance
        if chance(0.2):  # as when it waits for a connection
            left, send.deadline = progress.seconds_left(), inf
            progress.set_timeout(inf)
            await self._pause(send)
            progress.set_timeout(left)
            send.deadline = world.now() + left
        await self._pause(send)
        if chance(0.3):
            progress.require_exit()
            send.is_waited_for = not progress.is_stopping
            await self._pause(send)
        progress.report_sent(MARGIN)
        world.work_left(send)
        await self._pause(send)
        if chance(0.03):
            raise self.random.choice((Planted, PlantedBase))
        if chance(0.5):
            send.arrival = min(send.arrival, world.now())
            progress.report_first_byte()
            progress.report_pieces(1)
            progress.report_chunk("some")
            await self._pause(send)
        for _ in range(self.random.randrange(3)):
            progress.report_done()
            if not progress.is_stopping:
                send.is_waited_for = send.is_done = True
            await self._pause(send)
        return self._reply(send)

    async def _pause(self, send):
        try:
            await self.world.pause()
        except asyncio.CancelledError:
            self.world.require(send.progress.is_stopping, "it was cancelled without a stop")
            self.world.require(not send.is_done, "it was cancelled after it was done")
            if not send.stubbornness:
                raise
            send.stubbornness -= 1
            if self.may_miss_cancel and self.world.chance(0.3):
                await asyncio.Future()  # Only another cancellation ends this.
            await self.world.pause()

    def _reply(self, send):
        verdict = Verdict.SUCCEEDED if self.world.chance(0.4) else self.random.choice(REPLIES)
        outcome = Outcome(verdict, Health.ALIVE, retry_after=0.05, status=200, body=b"answer")
        if verdict is Verdict.REDIRECTED:
            prepared, url = send.prepared, f"http://{self.random.choice(HOSTS)}/moved"
            home = prepared.hop.home_lane if prepared.hop else prepared.lane
            left = max(send.progress.seconds_left(), 0.001)
            outcome.hop = Hop(url, prepared.spec.http_method, True, 1, False, home, left)
        return outcome


class FakeJournal:
    """Writes in order, but late. A call may raise, before or after its write is accepted."""

    def __init__(self, world, failure_rate):
        self.world, self.failure_rate = world, failure_rate
        self.heard_starts, self.heard_ends = set(), set()
        self.starts_on_disk, self.ends_on_disk = set(), set()
        self.states = {}  # of the jobs, as a resumed run would find them
        self.has_failed = self.is_stalled = False
        self._queue = []

    def work_of(self, job):
        return self.world.engine.works[job]

    def added(self, job, work):
        self.states[job] = QUEUED

    def started(self, live, then):
        serial = live.attempt.serial
        self.world.require(serial not in self.heard_starts, "a start was recorded twice")
        self.heard_starts.add(serial)
        self.states[live.attempt.job] = RUNNING
        self._write(self.starts_on_disk, serial, then and (lambda: then(live)))

    def finished(self, live, outcome, decision, then):
        serial = live.attempt.serial
        self.world.require(serial in self.heard_starts, "an end was recorded without its start")
        self.world.require(serial not in self.heard_ends, "an end was recorded twice")
        self.heard_ends.add(serial)
        self.states[live.attempt.job] = decision.state
        self._write(self.ends_on_disk, serial, then)

    def states_changed(self, jobs, note=""):
        for job in jobs:
            self.states[job] = self.world.engine.core.jobs.state[job]

    def noted(self, event):
        pass

    def pumped(self, now):
        pass

    def flush(self):
        while self._queue and not self.is_stalled:
            on_disk, serial, then = self._queue.pop(0)
            on_disk.add(serial)
            if then:
                then()

    def _write(self, on_disk, serial, then):
        self._maybe_fail()
        self._queue.append((on_disk, serial, then))
        if len(self._queue) == 1:
            self.world.loop.call_later(self.world.random.choice(DELAYS), self.flush)
        self._maybe_fail()

    def _maybe_fail(self):
        if self.world.chance(self.failure_rate):
            self.has_failed = True
            raise Planted


class World:
    """One simulated run. `run` raises AssertionError, naming the seed, if a promise is broken."""

    def __init__(self, seed):
        self.seed, self.random = seed, Random(seed)
        self.loop = VirtualLoop()
        self.now = self.loop.time
        self.history = []  # of what was sent and what ended, to compare two runs by
        self.sending = []
        self.problems = []
        self.slot_holders = {}  # by serial: the journal that there was at its start
        self.last_attempt = {}  # by job
        self.left = {}  # by serial: the sends whose work has left
        self.in_doubt = defaultdict(set)  # by job: the sends that may have taken effect
        self.cancelled, self.ended = set(), set()
        self.judged, self.whole_replies = [], []
        self.counts = Counter()
        self.meddling = 0.0

    def run(self):
        self.loop.set_exception_handler(lambda _, context: self.problems.append(repr(context)))
        logging.getLogger("sluiceway").addFilter(self._logged)
        try:
            self.loop.run_until_complete(self._live())
        except Exception as error:
            raise AssertionError(f"seed {self.seed}, at {self.now():.2f} s: {error!r}") from error
        finally:
            logging.getLogger("sluiceway").removeFilter(self._logged)
            self.loop.close()
        return self

    def _logged(self, record):
        """Only planted faults may be logged. Nothing is passed on, since formatting is slow."""
        error = record.exc_info and record.exc_info[1]
        if record.levelno >= logging.ERROR and not isinstance(error, Planted | PlantedBase):
            self.problems.append(f"{record.getMessage()}: {error!r}")
        return False

    def require(self, condition, problem):
        """The engine catches what its listeners raise, so a problem waits for the turn's end."""
        if not condition:
            self.problems.append(problem)

    def chance(self, probability):
        return self.random.random() < probability

    async def pause(self):
        await asyncio.sleep(self.random.choice(DELAYS))

    # The run, and its operator.

    async def _live(self):
        self._set_up()
        actions = [self.cancel, self.retry, self.withdraw, self.swap_journal, self.stall, self.lift]
        # Leaving some kinds of trouble out lets the others go deeper.
        actions = [action for action in actions if self.chance(0.7)] + [self.add]
        self.has_aborts = self.chance(0.4)
        if self.has_aborts:
            actions.append(self.engine.abort)
        for _ in range(6):
            self.add()
        for _ in range(30):
            await self.pause()
            self.random.choice(actions)()
        await self._finish()
        self._check_end()

    def _set_up(self):
        choose = self.random.choice
        self.slots = choose((1, 2, 4, 8))
        self.lane_slots = {host: choose((1, 3, 8)) for host in HOSTS}
        self.rate, self.period = choose(((2, 0.2), (100, 0.2), (8, 1.5)))
        rates = [f"{self.rate}/{self.period}s"]
        lanes = {host: {"slots": self.lane_slots[host], "rates": rates} for host in HOSTS}
        if self.chance(0.2):  # Nobody has given this key yet.
            lanes[HOSTS[1]]["headers"] = {"Authorization": f"${{{KEY}}}"}
        fields = {"slots": self.slots, "lanes": lanes, "retries": choose((0, 2)), "breaker": False}
        self.engine = engine = Engine(
            settings_from(fields),
            clock=self.loop.clock,
            senders=FakeSender(self, may_miss_cancel=self.chance(0.5)),
            random=Random(self.seed),
        )
        self.meddling = choose((0, 0, 0.1))
        engine.on_start.append(self._started)
        engine.on_outcome.append(self.judged.append)
        engine.on_release.append(self._released)
        engine.on_end.append(self._ended)
        for listeners in (engine.on_start, engine.on_outcome, engine.on_release, engine.on_end):
            listeners.append(self._meddle)
        self.loop.after_turn = self._check_turn
        if self.chance(0.7):
            self.swap_journal()

    async def _finish(self):
        """With the disk mended and holds lifted, everything has to end with no further help."""
        engine, core = self.engine, self.engine.core
        self.meddling = 0
        engine.secrets.set(KEY, "simulated")
        if engine.journal and engine.journal.is_stalled:
            self.stall()
        while core.unfinished:
            await engine.until(lambda: not core.unfinished or core.is_stuck(self.now()))
            self.lift()
        await engine.until(lambda: not self.slot_holders)
        await asyncio.sleep(1)  # for callbacks that are still to come
        await engine.close()

    def add(self):
        engine, choose = self.engine, self.random.choice
        spec = JobSpec(url=f"http://{choose(HOSTS)}/", method=choose(("GET", "POST")))
        lane, job_size = engine.router.admit(spec)
        work = Work(str(len(engine.core.jobs)), spec, timeout=choose((0.02, 0.1, 0.1, 5)))
        engine.add(work, lane, choose((1, 10)), job_size)

    def cancel(self):
        engine = self.engine
        jobs = list(engine.in_flight) if self.chance(0.8) else range(len(engine.core.jobs))
        if jobs and (job := self.random.choice(jobs)) not in self.ended:
            was_in_flight = job in engine.in_flight
            self.cancelled.add(job)
            if engine.cancel(job) and engine.journal and not was_in_flight:
                engine.journal.states_changed([job])

    def retry(self):
        engine, job = self.engine, self.random.randrange(len(self.engine.core.jobs))
        if job in self.ended and steering.retry(engine.core, job, self.now()):
            self.ended.remove(job)
            self.cancelled.discard(job)
            self.in_doubt[job].clear()
            if engine.journal:
                engine.journal.states_changed([job])
            engine.pump_soon()

    def withdraw(self):
        self.engine.withdraw_unsent()

    def lift(self):
        steering.lift_holds(self.engine.core, None)
        self.engine.pump_soon()

    def stall(self):
        if journal := self.engine.journal:
            journal.is_stalled = not journal.is_stalled
            journal.flush()

    def swap_journal(self):
        """As when a script's window opens or closes. A stalled journal may never call back."""
        engine, old = self.engine, self.engine.journal
        new = FakeJournal(self, self.random.choice((0, 0, 0.05)))
        if old and self.chance(0.7):
            engine.journal = None
        else:
            engine.journal = new
            new.states_changed(range(len(engine.core.jobs)))
        if old and (self.has_aborts or self.chance(0.5)):
            old.is_stalled = False
            self.loop.call_soon(old.flush)

    def _meddle(self, *_):
        """A listener that calls back into the engine, or raises."""
        if self.chance(self.meddling):
            self.random.choice((self.cancel, self.cancel, self.withdraw))()
        if self.chance(self.meddling):
            raise Planted

    # What is seen, and what has to hold of it.

    def sender_began(self, send):
        prepared = send.prepared
        self.require(prepared.serial in self.slot_holders, "it began without a slot")
        self.require(all(s.prepared.slot != prepared.slot for s in self.sending), "a shared slot")
        self.sending.append(send)
        in_lane = sum(each.prepared.lane == prepared.lane for each in self.sending)
        self.require(len(self.sending) <= self.slots, "over the run's slots")
        self.require(in_lane <= self.lane_slots[prepared.lane], "over a lane's slots")

    def work_left(self, send):
        prepared, job, now = send.prepared, send.job, self.now()
        self.history.append((now, job))
        self.require(job not in self.cancelled, "a cancelled job was sent")
        self.require(job not in self.ended, "a job was sent after its end")
        send.arrival = now + self.random.choice((0, MARGIN))
        self.left[prepared.serial] = send
        is_unsafe = prepared.spec.http_method == "POST"
        if is_unsafe:
            self.require(not self.in_doubt[job], "what is unsafe to repeat was sent twice")
            self.in_doubt[job].add(send)
        if (journal := self.slot_holders.get(prepared.serial)) and (is_unsafe or self.period > 1):
            self.require(prepared.serial in journal.starts_on_disk, "sent before it was recorded")

    def sender_answered(self, send, outcome):
        send.arrival = min(send.arrival, self.now())
        if outcome.verdict in HAD_NO_EFFECT:
            self.in_doubt[send.job].discard(send)
        if send.progress.is_stopping and not send.is_waited_for:
            self.counts["late replies"] += 1
        if send.is_done and send.job not in self.cancelled:
            self.whole_replies.append(outcome)

    def _started(self, live):
        self.counts["starts"] += 1
        self.slot_holders[live.attempt.serial] = self.engine.journal
        self.last_attempt[live.attempt.job] = live.attempt.serial

    def _released(self, attempt):
        self.require(attempt.serial in self.slot_holders, "a slot was freed twice")
        is_busy = any(send.prepared.serial == attempt.serial for send in self.sending)
        self.require(not is_busy, "a slot was freed while its work went on")
        self.slot_holders.pop(attempt.serial, None)

    def _ended(self, job, state, outcome):
        self.history.append((self.now(), job, state))
        self.require(job not in self.ended, "a job ended twice")
        self.require(state == self.engine.core.jobs.state[job], "the wrong end was announced")
        self.ended.add(job)
        journal, serial = self.engine.journal, self.last_attempt.get(job)
        self.require(state != UNKNOWN or serial in self.left, "what never left ended unknown")
        if journal and not journal.has_failed and serial in journal.heard_starts:
            self.require(serial in journal.ends_on_disk, "it ended before it was recorded")

    def _check_turn(self, is_idle):
        core, now, journal = self.engine.core, self.now(), self.engine.journal
        assert not self.problems, self.problems
        assert core.limiter.active == len(self.slot_holders), "the slots are miscounted"
        if not is_idle:
            return
        assert not core.waiting or core.run_wait(now), "a job waits, and nothing holds it back"
        for send in self.sending:
            is_over = send.is_done or send.progress.is_stopping
            assert is_over or now < send.deadline + STEP, "an attempt outlived its timeout"
        for live in self.engine.in_flight.values() if journal else ():
            assert live.attempt.serial in journal.heard_starts, "the journal lacks an attempt"

    def _check_end(self):
        engine, core, journal = self.engine, self.engine.core, self.engine.journal
        jobs = range(len(core.jobs))
        assert not self.problems, self.problems
        assert self.ended == set(jobs), "a job's end was never announced"
        assert all(core.jobs.state[job] in ENDED for job in jobs)
        assert len(self.judged) == self.counts["starts"], "an attempt was not judged once"
        assert {*map(id, self.whole_replies)} <= {*map(id, self.judged)}, "a whole reply was lost"
        assert engine.late_replies == self.counts["late replies"], "late replies are miscounted"
        assert not (engine.in_flight or engine.hops or core.running or self.sending)
        assert asyncio.all_tasks() == {asyncio.current_task()}, "a task was left behind"
        for lane in HOSTS:
            sends = [send for send in self.left.values() if send.prepared.lane == lane]
            times = sorted(send.arrival for send in sends)
            for first, last in zip(times, times[self.rate :], strict=False):
                assert last - first > self.period - 1e-9, "the server saw more than a lane's rate"
        if journal:
            assert journal.states == dict(enumerate(core.jobs.state)), "the journal disagrees"
