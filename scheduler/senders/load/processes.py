"""The `LoadSender`: it spreads each grant over sender processes, and gathers what they report."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable

import numpy as np

from scheduler.config.routing import Router
from scheduler.formats.template import Template
from scheduler.model.arrays import Floats
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.load_profile import Profile
from scheduler.model.load_samples import SAMPLE, Example
from scheduler.senders.load import sharing
from scheduler.senders.load.child import Child
from scheduler.senders.load.messages import Ask, NeedToken, SetUp, Slots, Times, Update, Withdraw
from scheduler.senders.load.mix import check_connections, timeout_of
from scheduler.senders.load.protocol import Report, Target
from scheduler.senders.load.tokens import TokenSource

# Seconds for which a process may keep silent.
_TO_START, _TO_ANSWER, _TO_END = 120, 20, 5


class SenderProcesses:
    """A `LoadSender`. Making one starts nothing. Raises InputError for bad TLS or proxy settings.

    By default it has as many `processes` as the profile and this machine call for.
    """

    def __init__(
        self,
        targets: list[Target],
        template: Template | None,
        profile: Profile,
        router: Router,
        processes: int | None = None,
    ) -> None:
        check_connections(targets, profile, router)
        count = processes or sharing.processes_for(profile, sharing.usable_cores())
        count = min(count, sharing.cap_of(profile)) if profile.is_open else count
        self.longest_timeout = max(timeout_of(target, profile, router) for target in targets)
        self.children: list[Child] = []
        self._set_up = SetUp(targets, template, profile, router, uuid.uuid4().hex, 0, count)
        self._masker = router.secrets.masker
        self._tokens = TokenSource(self._masker)
        self._renewals: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._slots = Slots(0, 0.0)
        self._unused: list[Floats] = []
        self._samples: list[bytes] = []
        self._examples: list[Example] = []
        self._exemplified: set[tuple[int, int]] = set()
        self._updates: dict[Child, list[Update]] = {}  # since the last report
        self._paces: dict[Child, tuple[float, float]] = {}  # in flight and busy, as last reported
        self._problem: str | None = None
        self._is_closing = False

    async def start(self) -> None:
        set_up = self._set_up
        try:
            for place in range(set_up.processes):
                self.children.append(child := Child(self._read_news))
                child.ask(set_up._replace(place=place))
        except (OSError, RuntimeError) as error:
            cause = describe_os_error(error) if isinstance(error, OSError) else error
            raise InputError(f"a sender process cannot start: {cause}") from None
        await self._wait_for(lambda child: bool(child.unanswered), _TO_START)
        if self._problem:
            raise InputError(self._problem)
        self._updates.clear()  # The work of starting says nothing of how busy they are.
        lanes = dict.fromkeys(target.lane for target in set_up.targets)
        for command in filter(None, (set_up.router.config(n).options.token_command for n in lanes)):
            token = await self._tokens.get(tuple(command))
            for child in self.children:
                child.channel.send(token)

    def grant_times(self, due: Floats) -> None:
        if self._problem:
            self._unused.append(due)
            return
        places = sharing.deal(len(due), [child.dealt for child in self.children])
        for place, child in enumerate(self.children):
            if len(times := due[places == place]):
                child.granted = np.append(child.granted, times)
                child.dealt += len(times)
                child.channel.send(Times(times.tolist()))

    def grant_slots(self, slots: int, until: float) -> None:
        if not self._problem:
            self._slots = Slots(slots, until)
            self._share_slots()

    async def withdraw(self) -> Floats:
        self._take_back(aborts=False)
        await self._wait_for(lambda child: bool(child.unanswered), _TO_ANSWER)
        unused, self._unused = self._unused, []
        return np.sort(np.concatenate([np.empty(0), *unused]))

    def abort(self) -> None:
        self._take_back(aborts=True)

    def report(self) -> Report:
        self._read_news()
        samples = np.frombuffer(bytearray().join(self._samples), SAMPLE)
        examples, updates = self._examples, self._updates
        self._samples, self._examples, self._updates = [], [], {}
        for child, news in updates.items():
            seconds = sum(update.seconds for update in news)
            in_flight = sum(update.seconds_in_flight for update in news)
            computing = sum(update.seconds_computing for update in news)
            self._paces[child] = (max(in_flight / seconds, 0), min(computing / seconds, 1))
        paces = [pace for child, pace in self._paces.items() if not child.has_ended]
        return Report(
            samples,
            examples,
            active=sum(active for active, _ in paces),
            open=sum(len(child.in_flight) for child in self.children),
            waiting=sum(child.waiting for child in self.children),
            busy=max((busy for _, busy in paces), default=0.0),
            lag=max((update.lag for news in updates.values() for update in news), default=0.0),
            problem=self._problem,
        )

    async def settled(self) -> None:
        for child in self.children:
            child.ask(Ask())
        await self._wait_for(lambda child: bool(child.unanswered), _TO_ANSWER)

    async def close(self) -> None:
        self._is_closing = True
        self._tokens.close()
        for renewal in self._renewals:
            renewal.cancel()
        for child in self.children:
            child.channel.send(None)
        await self._wait_for(lambda child: not child.has_ended, _TO_END)

    async def _wait_for(self, is_awaited: Callable[[Child], bool], seconds: int) -> None:
        """One that takes longer is killed. Counted in turns, so a sleep of the machine is one."""
        turns = 0
        while awaited := list(filter(is_awaited, self.children)):
            if turns >= seconds:
                for child in awaited:
                    child.kill(f"did not answer for {seconds} s")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    while any(map(is_awaited, awaited)):
                        self._changed.clear()
                        await self._changed.wait()
            turns += 1

    def _take_back(self, *, aborts: bool) -> None:
        self._slots = Slots(0, 0.0)
        for child in self.children:
            child.ask(Withdraw(aborts))
            child.slots = self._slots

    def _share_slots(self) -> None:
        slots, until = self._slots
        allowed = sharing.slots_allowed(slots, [child.most_in_flight for child in self.children])
        for child, share in zip(self.children, allowed, strict=True):
            if (grant := Slots(share, until)) != child.slots:
                child.ask(grant)
                child.slots = grant

    def _read_news(self) -> None:
        for child in self.children:
            while child.inbox:
                match message := child.inbox.popleft():
                    case Update():
                        self._note_update(child, message)
                    case NeedToken() if not self._is_closing:
                        renewal = asyncio.create_task(self._renew_token(child, message))
                        self._renewals.add(renewal)
                        renewal.add_done_callback(self._renewals.discard)
                    case None:
                        self._note_end(child)
        self._share_slots()
        self._changed.set()

    def _note_update(self, child: Child, update: Update) -> None:
        if len(returned := child.note(update)):
            self._unused.append(returned)
        self._samples.append(update.samples)
        self._updates.setdefault(child, []).append(update)
        for example in update.examples:
            if (example.status, example.cause) not in self._exemplified:
                self._exemplified.add((example.status, example.cause))
                self._examples.append(example)

    def _note_end(self, child: Child) -> None:
        samples, unused = child.note_end()
        self._samples.append(samples.tobytes())
        self._unused.append(unused)
        if not self._is_closing:
            self._give_up(f"a sender process {child.cause_of_end}")

    async def _renew_token(self, child: Child, need: NeedToken) -> None:
        try:
            child.channel.send(await self._tokens.get(need.command, need.serial))
        except InputError as error:
            self._give_up(str(error))

    def _give_up(self, problem: str) -> None:
        if not self._problem:
            self._problem = self._masker.everything(problem)
            self.abort()
