"""Choosing the next request of a load test, and making it as its lane's settings say."""

import uuid
from collections.abc import Awaitable
from itertools import accumulate, count
from random import Random
from typing import NamedTuple

import msgspec

from scheduler.config.lanes import DEFAULT_TIMEOUT
from scheduler.config.routing import Router
from scheduler.load.targets import Target, Targets
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.load_profile import Profile
from scheduler.model.spec import JobSpec
from scheduler.senders.http.repeating import Answer, Repeater, Send
from scheduler.senders.http.requests import idempotency_key

_KEY_HEADER = "idempotency-key"


class Request(NamedTuple):
    """One request of a mix. Each call of `send` sends it again, and raises as `Repeater` says."""

    send: Send
    timeout: float


class Mix:
    """Draws requests by weight, in an order that the profile's seed decides.

    A request is built once, unless a template or an idempotency key makes it differ each time.
    Where the profile states a timeout or an HTTP version, that wins over the job's and the lane's.
    Raises InputError if a lane's TLS or proxy settings cannot be used.
    """

    def __init__(self, targets: Targets, profile: Profile, router: Router) -> None:
        self._targets, self._profile, self._router = targets, profile, router
        self._repeaters: dict[bool, Repeater] = {}  # by whether it may use HTTP/2
        self._random = Random(profile.seed)
        self._cumulative_weights = list(accumulate(target.weight for target in targets.requests))
        self._built: list[Request | None] = [None] * len(targets.requests)
        self._test_id, self._serials = uuid.uuid4().hex, count()
        self.longest_timeout = max(map(self._timeout_of, targets.requests))
        for lane, target in {target.lane: target for target in targets.requests}.items():
            try:
                self._repeater_for(lane).prepare(target.spec, lane)
            except (OSError, ValueError) as error:
                cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
                cause = router.secrets.masker.everything(cause)
                raise InputError(f"the TLS or proxy settings of {lane} fail: {cause}") from None

    async def fetch_tokens(self) -> None:
        """Run every lane's token command. Raises InputError if one gives no token."""
        for lane in self._targets.lanes:
            await self._repeater_for(lane).fetch_token(lane)

    def draw(self) -> Request:
        index, built = 0, self._built
        if len(built) > 1:
            [index] = self._random.choices(range(len(built)), cum_weights=self._cumulative_weights)
        request = built[index]
        if request is None:
            target = self._targets.requests[index]
            request = built[index] = Request(self._sender_of(target), self._timeout_of(target))
        return request

    async def close(self) -> None:
        for repeater in self._repeaters.values():
            await repeater.close()

    def _sender_of(self, target: Target) -> Send:
        """It builds at its first call, so that a failure to build is that request's failure."""
        repeater, template = self._repeater_for(target.lane), self._targets.template
        needs_key = self._needs_key(target)
        prepared: Send | None = None

        async def send_afresh() -> Answer:
            spec = target.spec
            if template:
                spec = template.apply(msgspec.json.decode(spec.meta))
                self._router.admit(spec)
            if needs_key:
                spec = self._with_new_key(spec)
            return await repeater.prepare(spec, target.lane)()

        def send_again() -> Awaitable[Answer]:
            nonlocal prepared
            if prepared is None:
                prepared = repeater.prepare(target.spec, target.lane)
            return prepared()

        return send_afresh if template or needs_key else send_again

    def _needs_key(self, target: Target) -> bool:
        options = self._router.config(target.lane).options
        names = {name.lower() for name in (*options.headers, *(target.spec.headers or ()))}
        return bool(options.idempotency_key) and _KEY_HEADER not in names

    def _with_new_key(self, spec: JobSpec) -> JobSpec:
        """With one key for all, the server would do the work once and then replay its answer."""
        key = idempotency_key(self._test_id, str(next(self._serials)), spec)
        return msgspec.structs.replace(spec, headers={**(spec.headers or {}), _KEY_HEADER: key})

    def _timeout_of(self, target: Target) -> float:
        of_lane = self._router.config(target.lane).timeout
        return float(self._profile.timeout or target.spec.timeout or of_lane or DEFAULT_TIMEOUT)

    def _repeater_for(self, lane: str) -> Repeater:
        profile = self._profile
        if profile.http == "auto":
            http2 = self._router.config(lane).options.http2 is not False
        else:
            http2 = profile.http == "2"
        if http2 not in self._repeaters:
            self._repeaters[http2] = Repeater(
                self._router,
                http2=http2,
                http2_without_tls=profile.http == "2",
                reuse=profile.reuse,
            )
        return self._repeaters[http2]
