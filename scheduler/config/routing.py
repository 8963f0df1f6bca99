"""Which lane a job belongs to, and which origin each credential may go to.

A job goes to the lane that it names, or else to the lane whose `base_url` has the job's origin, or
else to a lane named after its host.

A job file may come from anyone and name any URL, so a key from the settings is tied to one origin:
a scheme, a host and a port. Each key has an *owner*, the table of settings that states it. That is
the run (None), the table for every lane (`*`), or one lane. The owner decides the origin:

- With a `base_url`, its own or its provider's, it is the origin of that URL.
- A lane that is named after a host keeps its keys for that host.
- Otherwise the first job that needs the key *pins* it to that job's origin. Pins are stored with
  the run, so that they hold after a resume.

When a lane's `base_url` or name rules an origin out, the request goes without the key. When the
run's `base_url` or a pin does, the job is refused as it is added, since the user may have meant
the key for either origin. A sender asks again for each request, with `may_have_credentials`, so a
redirect cannot take a key elsewhere.
"""

import msgspec

from scheduler.config.lanes import LaneConfig, inherited, lane_config
from scheduler.config.secrets import Secrets, purposes, references
from scheduler.core.tokens import JobSize
from scheduler.model.errors import MissingSecrets
from scheduler.model.masking import MASK
from scheduler.model.settings import EVERY_LANE, Settings
from scheduler.model.spec import IDEMPOTENT_METHODS, JobSpec, Origin, normalize, origin_of
from scheduler.providers.estimate import job_size_of, without_tokens_if_bodiless
from scheduler.providers.paths import full_url
from scheduler.providers.presets import provider_at, provider_presets

DEFAULT_LANE = "default"
ANY_ORIGIN = "*"  # a pin, for runs stored before one of their headers counted as a credential


class Router:
    """One version of the settings, worked out for each lane and each job.

    When the settings change, a new router is made with the same `pins`. It adds to those as jobs
    are admitted.
    """

    def __init__(
        self,
        settings: Settings,
        secrets: Secrets,
        pins: dict[str, str],
        earlier: "Router | None" = None,
    ) -> None:
        """`pins` maps each owner of credentials to the one origin that may have them.

        What an `earlier` router has worked out is used again, for the lanes that are as they were.
        """
        self.settings = settings
        self.secrets = secrets
        self.pins = pins
        same = earlier._configs_that_fit(settings) if earlier else {}
        alike: dict[object, LaneConfig] = {}
        self._configs: dict[str, LaneConfig] = {}
        for name, table in settings.lanes.items():
            if (config := same.get(name)) is None:
                # Its name matters only to a lane that shares limits or may own a key.
                is_plain = not (
                    table.shares or table.headers or table.token_command or table.provider
                )
                key = msgspec.msgpack.encode(table) if is_plain else name
                config = alike[key] = alike.get(key) or lane_config(settings, name)
            self._configs[name] = config
        self._other_lanes = same.get(EVERY_LANE) or lane_config(settings, EVERY_LANE)
        known_urls = [provider.base_url for provider in provider_presets().values()]
        for url in dict.fromkeys([*known_urls, self._other_lanes.options.base_url]):
            if url and (provider := provider_at(url)):
                host = origin_of(url).authority
                self._configs[host] = lane_config(settings, host, provider)
        self._lane_of_origin: dict[Origin, str] = {}
        self._rival_lanes: dict[Origin, tuple[str, str]] = {}  # where two lanes each have a key
        for name, lane in settings.lanes.items():
            base_url = self._configs[name].options.base_url
            if base_url and (lane.base_url or lane.provider) and name != EVERY_LANE:
                first = self._lane_of_origin.setdefault(origin := origin_of(base_url), name)
                ours, theirs = (self._configs[n].credentials.get(n) for n in (name, first))
                if ours and theirs and ours != theirs:
                    self._rival_lanes[origin] = (first, name)

    def config(self, lane: str) -> LaneConfig:
        return self._configs.get(lane, self._other_lanes)

    def lane_for(self, origin: Origin) -> str:
        return self._lane_of_origin.get(origin, origin.authority)

    def admit(self, spec: JobSpec) -> tuple[str, JobSize]:
        """Complete a job in place and find its lane. Raises ValueError if it could not run."""
        normalize(spec)
        if spec.holds_a_mask():
            raise ValueError(f"it has {MASK} where a credential was masked: put the real one back")
        if spec.url is None:
            lane = spec.lane or DEFAULT_LANE
            config = self.config(lane)
            if spec.input and not config.options.handler:
                raise ValueError(f"the job has 'input', but the lane {lane!r} has no handler")
        else:
            if spec.url.startswith("/"):
                spec.url = self._absolute(spec.url, spec.lane)
            origin = origin_of(spec.url)
            if not spec.lane and (both := self._rival_lanes.get(origin)):
                raise ValueError(
                    f"the lanes {both[0]!r} and {both[1]!r} each have a key for {origin}: "
                    "say which lane the job is for"
                )
            lane = spec.lane or self.lane_for(origin)
            config = self.config(lane)
            for owner in config.credentials:
                self._pin(owner, lane, origin)
        job_size = self._with_write_cost(spec, config, job_size_of(spec))
        if config.options.prices:
            job_size = without_tokens_if_bodiless(spec, job_size)
        if self.settings.budget is not None:
            self.check_boundable(lane, job_size, float(spec.timeout or 0))
        return lane, job_size

    def require_secrets(self, lanes: list[str]) -> None:
        """Raises MissingSecrets for the references of these lanes that have no value."""
        configs = dict.fromkeys(map(self.config, lanes))
        names = dict.fromkeys(name for config in configs for name in references(config.options))
        if absent := self.secrets.missing(names):
            raise MissingSecrets(absent, purposes(self.settings))

    def is_repeatable(self, spec: JobSpec, config: LaneConfig) -> bool:
        if spec.repeatable is not None:
            return spec.repeatable
        if config.options.repeatable:
            return True
        if spec.url is None:
            return False
        preset = config.preset
        return spec.http_method in IDEMPOTENT_METHODS or bool(preset and preset.only_reads(spec))

    def may_have_credentials(self, owner: str | None, lane: str, origin: Origin) -> bool:
        """Whether a request of `lane` to `origin` gets the owner's credentials."""
        try:
            return self._pin(owner, lane, origin)
        except ValueError:
            return False

    def check_boundable(self, lane: str, job_size: JobSize, timeout: float) -> None:
        """Raises ValueError if there is a budget, and nothing bounds what the job can cost."""
        if self.settings.budget is None:
            return
        pricing = self.config(lane).rules.policy.pricing
        if pricing is None:
            raise ValueError(f"a budget needs prices, and the lane {lane!r} has none")
        if reason := pricing.why_unbounded(job_size):
            raise ValueError(reason)
        if pricing.per_second and timeout > pricing.longest:
            raise ValueError("under a budget on slot time, no job can outlast its lane's timeout")

    def _configs_that_fit(self, settings: Settings) -> dict[str, LaneConfig]:
        ours, theirs = (
            (inherited(each), each.unattended, each.lanes.get(EVERY_LANE))
            for each in (self.settings, settings)
        )
        if ours != theirs:
            return {}
        return {EVERY_LANE: self._other_lanes} | {
            name: self._configs[name]
            for name, table in self.settings.lanes.items()
            if settings.lanes.get(name) is table and not table.shares
        }

    def _absolute(self, path: str, lane: str | None) -> str:
        config = self.config(lane or EVERY_LANE)
        if config.options.base_url is None and lane is None and len(self._lane_of_origin) == 1:
            config = self.config(*self._lane_of_origin.values())
        if config.options.base_url is None:
            raise ValueError(f"the URL {path[:100]!r} has no host: give a base URL")
        return full_url(config.options.base_url, path, config.preset)

    def _with_write_cost(self, spec: JobSpec, config: LaneConfig, job_size: JobSize) -> JobSize:
        """Only for a preset that the user chose, since it changes what their rates count."""
        preset = config.preset
        if preset is None or preset.write_cost == 1 or not config.options.provider:
            return job_size
        if spec.url is None or spec.requests != 1 or preset.only_reads(spec):
            return job_size
        # Under a rate as small as 1/s, the full cost could never start.
        rates = (*self.settings.limits().rates, *config.rules.limits.rates)
        return job_size._replace(requests=min([preset.write_cost, *(r.amount for r in rates)]))

    def _pin(self, owner: str | None, lane: str, origin: Origin) -> bool:
        """As `may_have_credentials`, but raises ValueError where the job should be refused."""
        table = self.settings.lanes[owner] if owner is not None else self.settings
        base_url = None
        if table.base_url or table.provider:
            base_url = self.config(EVERY_LANE if owner is None else lane).options.base_url
        if base_url:
            if origin_of(base_url) == origin:
                return True
            if owner is not None:
                return False
            home = str(origin_of(base_url))
        else:
            is_named_after_a_host = owner is not None and ("." in owner or ":" in owner)
            if is_named_after_a_host and origin.authority != owner:
                return False
            home = self.pins.setdefault(owner or "", str(origin))
        if home not in (str(origin), ANY_ORIGIN):
            raise ValueError(
                f"a credential would go to both {home} and {origin}: give it to one lane "
                "that has a base_url, in a settings file"
            )
        return True
