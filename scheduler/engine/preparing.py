"""What the settings say of an attempt before it starts."""

from collections.abc import Iterable
from functools import partial

from scheduler.config.lanes import DEFAULT_COMMAND_TIMEOUT, DEFAULT_TIMEOUT
from scheduler.config.routing import Router
from scheduler.core.attempt import Attempt, Verdict
from scheduler.core.limits import parse_rate
from scheduler.model.errors import MissingSecrets
from scheduler.model.settings import RATE_FIELDS, Settings, Temporary
from scheduler.model.work import Hop, Outcome, Work, failure
from scheduler.senders.credentials import NO_CREDENTIALS, credentials_for
from scheduler.senders.sender import Prepared

# A longer window outlasts a restart, so each start against it is recorded before it is sent.
_QUOTA_PERIOD = 1.0


def has_quota(settings: Settings, temporaries: Iterable[Temporary]) -> bool:
    return longest_period(settings, temporaries) > _QUOTA_PERIOD


def longest_period(settings: Settings, temporaries: Iterable[Temporary]) -> float:
    """Of all the rates that are in force, or will be."""
    texts = {text for each in temporaries if each.field in RATE_FIELDS for text in each.value}
    for rules in (settings, *settings.lanes.values()):
        texts.update(rules.rates, rules.tokens, rules.input_tokens, rules.output_tokens)
    for entry in settings.schedule:
        texts.update(entry.rates, entry.tokens)
    return max((parse_rate(text).period for text in texts), default=0.0)


def prepare(
    attempt: Attempt, work: Work, hop: Hop | None, tries: int, router: Router, run_id: str
) -> Prepared:
    """All but its credentials. It also sets `attempt.repeatable`."""
    lane, spec = attempt.lane.name, work.spec
    config, usual_timeout = router.config(lane), DEFAULT_TIMEOUT
    if spec is None:
        repeatable = config.options.repeatable if work.repeatable is None else work.repeatable
        attempt.repeatable = bool(repeatable)
    else:
        became_a_get = hop is not None and hop.method == "GET"
        attempt.repeatable = router.is_repeatable(spec, config) or became_a_get
        if spec.command:
            usual_timeout = DEFAULT_COMMAND_TIMEOUT
    timeout = work.timeout or config.timeout or usual_timeout
    return Prepared(
        work,
        config,
        NO_CREDENTIALS,
        hop,
        timeout,
        lane,
        attempt.slot,
        tries,
        attempt.cost.tokens > 0,
        run_id,
        attempt.serial,
    )


def add_credentials(prepared: Prepared, router: Router) -> Outcome | None:
    """None if all is well. Otherwise the outcome of an attempt that cannot be sent."""
    try:
        prepared.credentials = credentials_for(
            router, prepared.lane, prepared.config, prepared.spec, prepared.hop
        )
    except MissingSecrets as error:
        return failure("auth", str(error), Verdict.BLOCKED)
    return None


def unreadable_work(job: int, error: Exception) -> Work:
    """Stands in for a job that cannot be read. It fails like any other, so the rest go on."""
    return Work(str(job), call=partial(_fail_to_read, error))


def _fail_to_read(error: Exception) -> None:
    raise RuntimeError(f"the job cannot be read from the run file ({error})")
