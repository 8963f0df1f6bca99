"""Choosing the next request of a load test, and making it as its lane's settings say."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, count, cycle
from random import Random

import httpx
import msgspec

from scheduler.config.lanes import DEFAULT_TIMEOUT, LaneConfig
from scheduler.config.routing import Router
from scheduler.core.tokens import Estimator
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.load_profile import Profile
from scheduler.model.spec import JobSpec, normalize, origin_of
from scheduler.model.work import Work
from scheduler.senders.credentials import Credentials, credentials_for
from scheduler.senders.http.connections import Connections
from scheduler.senders.http.pyreqwest_transport import Begun
from scheduler.senders.http.requests import headers_for, idempotency_key, request_for
from scheduler.senders.http.routes import Route, route_of
from scheduler.senders.load.messages import Command, SetUp, Token
from scheduler.senders.load.protocol import Target
from scheduler.senders.load.sharing import shares_of
from scheduler.senders.sender import Prepared

_KEY_HEADER = "idempotency-key"
_DRAWN_AT_ONCE = 256


@dataclass(slots=True, eq=False)
class Way:
    """What the requests of one lane to one origin have in common."""

    lane: str
    config: LaneConfig
    credentials: Credentials
    route: Route
    token_command: Command | None


@dataclass(slots=True, eq=False)
class Request:
    """One that can be sent, as often as it is drawn."""

    index: int  # in the mix
    spec: JobSpec
    way: Way
    headers: dict[str, str]
    # As it was last made ready, and with what: for a plain connection, and for pyreqwest.
    written: tuple[Token | None, bytes] | None = None
    repeated: tuple[object, httpx.Request, Callable[[], Awaitable[Begun]]] | None = None

    def signed(self, token: Token | None) -> dict[str, str]:
        return self.headers | {"authorization": f"Bearer {token.text}"} if token else self.headers

    def built(self, token: Token | None) -> httpx.Request:
        """Raises `httpx.InvalidURL`, or `FileFault` for an upload."""
        request, auth = request_for(self.spec, self.signed(token), None)
        return next(auth.auth_flow(request))


def timeout_of(target: Target, profile: Profile, router: Router) -> float:
    of_lane = router.config(target.lane).timeout
    return float(profile.timeout or target.spec.timeout or of_lane or DEFAULT_TIMEOUT)


def way_of(spec: JobSpec, lane: str, profile: Profile, router: Router) -> Way:
    """An HTTP version that the profile states wins over the lane's. Raises ValueError."""
    config = router.config(lane)
    credentials = credentials_for(router, lane, config, spec, None)
    route = route_of(config.options, credentials.proxy, origin_of(spec.url or ""))
    options = route.connection_options._replace(reuse=profile.reuse)
    if profile.http != "auto":
        options = options._replace(http2=profile.http == "2", http2_without_tls=profile.http == "2")
    command = tuple(credentials.token_command or ()) or None
    return Way(lane, config, credentials, route._replace(connection_options=options), command)


def one_of_each_lane(targets: list[Target]) -> dict[str, JobSpec]:
    return {target.lane: target.spec for target in targets}


def check_connections(targets: list[Target], profile: Profile, router: Router) -> None:
    """Raises InputError if a lane's TLS or proxy settings cannot be used."""
    for lane, spec in one_of_each_lane(targets).items():
        try:
            route = way_of(spec, lane, profile, router).route
            options = route.connection_options
            if options.proxy or options.ca_file or options.client_cert:
                Connections().check(route)
        except (OSError, ValueError) as error:
            cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
            cause = router.secrets.masker.everything(cause)
            raise InputError(f"the TLS or proxy settings of {lane} fail: {cause}") from None


def draws(weights: list[float], seed: int, place: int, processes: int) -> Iterator[int]:
    """With equal weights, a shuffled ring, which each process enters at a place of its own.

    So every row is used before any repeats, whether one process sends or all do in turns.
    """
    indexes = list(range(len(weights)))
    if len(set(weights)) == 1:
        Random(seed).shuffle(indexes)
        start = sum(shares_of(len(indexes), processes)[:place])
        yield from cycle(indexes[start:] + indexes[:start])
    random, totals = Random(f"{seed} {place}"), list(accumulate(weights))
    while True:
        yield from random.choices(indexes, cum_weights=totals, k=_DRAWN_AT_ONCE)


class Mix:
    """The requests of a test, as one process has them.

    Each is made once, unless a template or an idempotency key makes it differ each time.
    """

    def __init__(self, set_up: SetUp) -> None:
        targets, profile = set_up.targets, set_up.profile
        weights = [target.weight for target in targets]
        self.draws = draws(weights, profile.seed, set_up.place, set_up.processes)
        self.timeouts = [timeout_of(target, profile, set_up.router) for target in targets]
        self._set_up = set_up
        self._made: list[Request | None] = [None] * len(targets)
        self._ways: dict[tuple[str, str, str], Way] = {}
        self._counts_tokens: dict[int, bool] = {}
        self._numbers = count(set_up.place + 1, set_up.processes)  # which no other process has

    def request(self, index: int) -> Request:
        """Raises ValueError or InputError if it cannot be made."""
        return self._made[index] or self._make(index)

    def prepared(self, request: Request) -> Prepared:
        """As a batch's attempt, for the code that judges one."""
        index, way = request.index, request.way
        if index not in self._counts_tokens:
            _, job_size = self._set_up.router.admit(self._set_up.targets[index].spec)
            self._counts_tokens[index] = Estimator().cost(job_size).tokens > 0
        return Prepared(
            Work("", request.spec),
            way.config,
            way.credentials,
            hop=None,
            timeout=self.timeouts[index],
            lane=way.lane,
            slot=0,
            tries=1,
            counts_tokens=self._counts_tokens[index],
            run_id=self._set_up.test_id,
            serial=0,
        )

    def _make(self, index: int) -> Request:
        set_up, number = self._set_up, next(self._numbers)
        spec, lane, _ = set_up.targets[index]
        if template := set_up.template:
            spec = template.apply(msgspec.json.decode(spec.meta), number)
            if (spec.url or "").lstrip().startswith("/"):
                set_up.router.admit(spec)
            else:  # The rest of admitting costs more than sending, and is for limits.
                normalize(spec)
        origin = origin_of(spec.url or "")
        if (way := self._ways.get(key := (lane, origin.scheme, origin.authority))) is None:
            way = self._ways[key] = way_of(spec, lane, set_up.profile, set_up.router)
        request = Request(index, spec, way, headers_for(way.config, way.credentials, spec, None))
        if way.config.options.idempotency_key and _KEY_HEADER not in request.headers:
            # With one key for all, the server would do the work once and then replay its answer.
            request.headers[_KEY_HEADER] = idempotency_key(set_up.test_id, str(number), spec)
        elif template is None:
            self._made[index] = request
        return request
