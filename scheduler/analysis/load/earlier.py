"""Results that earlier releases stored, with as much of a record as they allow."""

from collections import Counter

from scheduler.analysis.load.curve import Finding, read_curve
from scheduler.analysis.load.outcomes import Ending, outcomes_of
from scheduler.analysis.load.parts import REFUSED, point_of
from scheduler.analysis.load.verdict import Circumstances, verdict_on
from scheduler.model.load_record import Detail, LoadRecord, Part
from scheduler.model.load_result import LoadResult, LoadStep
from scheduler.model.load_samples import Cause
from scheduler.model.load_wording import load_in_words

_BEHIND = 0.1  # of the rate. Their throughput was counted with its edges.


def record_of_result(number: int, result: LoadResult) -> LoadRecord:
    """Its figures stay as they were. It has no evidence of a bottleneck, so none is claimed."""
    profile, endings = result.profile, Counter[Ending]()
    for step in result.steps or [result]:
        for key, count in step.statuses.items():
            endings[_ending(key, step)] += count
        endings[Ending(0, Cause.DROPPED)] += step.dropped
    findings = [_finding(result, step, step.setting or 0) for step in result.steps]
    if not result.steps and len(legs := profile.legs()) == 1 and legs[0].first == legs[0].last:
        findings = [] if "by the dial" in result.title else [_finding(result, result, legs[0].last)]
    detail = Detail(
        curve=[each.point for each in findings if each.point.requests],
        stages=[
            Part(load_in_words(s.setting or 0, profile.is_open), s, None, REFUSED * (not s.valid))
            for s in result.steps
        ],
        outcomes=outcomes_of(+endings, {}),
    )
    verdict = verdict_on(result, detail, findings, read_curve(findings, profile), Circumstances())
    return LoadRecord(number=number, result=result, verdict=verdict, detail=detail)


def _ending(key: str, step: LoadStep) -> Ending:
    """A success rule may have accepted any status."""
    ending = Ending.named(key)
    is_accepted = ending.cause == Cause.STATUS and step.statuses[key] > step.failed
    return ending._replace(cause=Cause.OK) if is_accepted else ending


def _finding(result: LoadResult, step: LoadStep, load: float) -> Finding:
    ended = (step.sent + step.dropped) / max(step.seconds, 1e-6)
    is_behind = result.profile.is_open and step.seconds > (1 + _BEHIND) * result.profile.duration
    is_broken = result.profile.has_thresholds and load > (result.capacity or 0)
    breaches = ["it broke the thresholds"] * is_broken
    shortfall = 1 - ended / load if is_behind and load else 0
    return Finding(point_of(step, load, True), step.valid, breaches, shortfall, is_behind)
