"""What a server can have billed for an attempt. How we judge the reply has no say in it."""

from scheduler.core.attempt import Verdict
from scheduler.core.budget import Billing
from scheduler.model.work import Outcome, Work

_NEVER_LEFT = ("connect", "tls", "request")
_REFUSALS = (401, 402, 407, 429)
# A 400 can follow generation, as when a model's JSON fails to validate, and so can a 303.
_BEFORE_ANY_WORK = (307, 308, 403, 404, 405, 410, 413, 414, 415, 431, 498, 503, 529)


def billing_of(work: Work, outcome: Outcome, *, was_sent: bool) -> Billing:
    if not was_sent:
        return Billing.UNSENT
    spec = work.spec
    if spec is not None and spec.url is not None:
        return _of_request(outcome)
    if outcome.verdict is Verdict.SUCCEEDED:
        return Billing.SERVED
    if outcome.kind == "spawn":
        return Billing.UNSENT
    return Billing.REFUSED if outcome.verdict is Verdict.THROTTLED else Billing.ANYTHING


def _of_request(outcome: Outcome) -> Billing:
    status = outcome.status
    if status is None:
        never_arrived = outcome.kind in _NEVER_LEFT or outcome.verdict is Verdict.RETRY
        return Billing.UNSENT if never_arrived else Billing.ANYTHING
    if outcome.usage is not None or outcome.verdict is Verdict.SUCCEEDED:
        return Billing.SERVED
    if status < 300:
        return Billing.SERVED if outcome.kind == "not_success" else Billing.ANYTHING
    if status in _REFUSALS or outcome.verdict in (Verdict.THROTTLED, Verdict.BLOCKED):
        return Billing.REFUSED
    return Billing.REQUEST if status in _BEFORE_ANY_WORK else Billing.ANYTHING
