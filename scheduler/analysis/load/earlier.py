"""Results that earlier releases stored, with as much of a record as they allow."""

from collections import Counter

from msgspec.structs import replace

from scheduler.analysis.load.checks import Thresholds
from scheduler.analysis.load.curve import Finding, read_curve
from scheduler.analysis.load.outcomes import Ending, outcomes_of
from scheduler.analysis.load.parts import REFUSED
from scheduler.analysis.load.verdict import Circumstances, verdict_on
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Check, Detail, LoadRecord, Part, Point
from scheduler.model.load_result import LoadResult, LoadStep
from scheduler.model.load_samples import Cause
from scheduler.model.load_wording import load_in_words

_BEHIND = 0.1  # of the rate


def record_of_result(number: int, result: LoadResult) -> LoadRecord:
    """Its figures stay as they were. It has no evidence of a bottleneck, so none is claimed."""
    profile, endings = result.profile, Counter[Ending]()
    for step in result.steps or [result]:
        for key, count in step.statuses.items():
            endings[_ending(key, step)] += count
        endings[Ending(0, Cause.DROPPED)] += step.dropped
    findings = [_finding(profile, step, step.setting or 0) for step in result.steps]
    if not result.steps and len(legs := profile.legs()) == 1 and legs[0].first == legs[0].last:
        findings = (
            [] if "by the dial" in result.title else [_finding(profile, result, legs[0].last)]
        )
    detail = Detail(
        curve=[each.point for each in findings if each.point.requests],
        stages=[
            Part(load_in_words(s.setting or 0, profile.is_open), s, None, REFUSED * (not s.valid))
            for s in result.steps
        ],
        outcomes=outcomes_of(+endings, {}),
        checks=_judged(profile, result)[0],
    )
    _, breaches = _judged(profile, (result.steps or [result])[0])
    reworded = replace(result, breaches=breaches if result.breaches else [])
    verdict = verdict_on(reworded, detail, findings, read_curve(findings, profile), Circumstances())
    return LoadRecord(number=number, result=result, verdict=verdict, detail=detail)


def _ending(key: str, step: LoadStep) -> Ending:
    """A success rule may have accepted any status."""
    ending = Ending.named(key)
    is_accepted = ending.cause == Cause.STATUS and step.statuses[key] > step.failed
    return ending._replace(cause=Cause.OK) if is_accepted else ending


def _judged(profile: Profile, step: LoadStep) -> tuple[list[Check], list[str]]:
    """Their only threshold on a percentile was on p95."""
    errors = step.error_share if step.sent or step.dropped else None
    return Thresholds(profile).judge(lambda _: step.latency.p95, errors)


def _finding(profile: Profile, step: LoadStep, load: float) -> Finding:
    """Their `seconds` went on until a backlog had drained."""
    shortfall = 1 - profile.duration / max(step.seconds, profile.duration)
    is_behind = profile.is_open and shortfall > _BEHIND
    point, (_, breaches) = Point.of(step, load), _judged(profile, step)
    return Finding(point, step.error_share, step.valid, breaches, shortfall * is_behind, is_behind)
