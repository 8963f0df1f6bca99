"""Judging by a profile's thresholds."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import Check
from scheduler.model.load_thresholds import METRICS, Metric, Threshold
from scheduler.model.load_wording import metric_in_words, share_in_words

_NOT_MEASURED = "not measured"


class Thresholds:
    """All the thresholds of one profile."""

    def __init__(self, profile: Profile) -> None:
        self.percentiles, self.are_stated = profile.percentile_thresholds, profile.has_thresholds
        self._errors_under = profile.errors_under

    def are_met_by(self, values: Mapping[Metric, Floats]) -> NDArray[np.bool_]:
        """For each success, whether its own figures are within every limit."""
        is_met = np.ones(len(values["latency"]), np.bool_)
        for each in self.percentiles:
            own = values[each.metric]
            is_within = own >= each.limit if each.is_floor else own <= each.limit
            if each.metric == "between_tokens":  # An answer of one token has no gap to be long.
                is_within |= np.isnan(own) & ~np.isnan(values["first_token"])
            is_met &= is_within
        return is_met

    def judge(
        self, measured: Callable[[Threshold], float | None], error_share: float | None
    ) -> tuple[list[Check], list[str]]:
        """A check for each threshold, and a phrase for each that is broken."""
        judged = [_judge_percentile(each, measured(each)) for each in self.percentiles]
        if self._errors_under is not None:
            judged.append(_judge_errors(self._errors_under, error_share))
        return [check for check, _ in judged], [why for check, why in judged if not check.is_met]


def _judge_percentile(threshold: Threshold, value: float | None) -> tuple[Check, str]:
    metric, limit, percentile = threshold.metric, threshold.limit, f"p{threshold.percentile:g}"
    name = percentile if metric == "latency" else f"{percentile} of {METRICS[metric]}"
    bound = f"{'over' if threshold.is_floor else 'under'} {metric_in_words(metric, limit)}"
    if value is None:
        why = "no request succeeded"
        if metric not in ("latency", "service"):
            why = "no request succeeded with a model's answer in a stream"
        return Check(f"{name} {bound}", _NOT_MEASURED, False), f"{name} was not measured, as {why}"
    is_met = value >= limit if threshold.is_floor else value <= limit
    text = metric_in_words(metric, value)
    if not is_met and text == metric_in_words(metric, limit):
        text = f"just {'under' if threshold.is_floor else 'over'} {text}"
    return Check(f"{name} {bound}", text, is_met), f"{name} is {text}, not {bound}"


def _judge_errors(limit: float, share: float | None) -> tuple[Check, str]:
    bound = f"under {share_in_words(limit)}" if limit else "none"
    title = f"errors {bound}" if limit else "no errors"
    if share is None:
        return Check(title, _NOT_MEASURED, False), "errors were not measured, as nothing was sent"
    text = share_in_words(share)
    if share > limit and text == share_in_words(limit):
        text = f"just over {text}"
    return Check(title, text, share <= limit), f"errors are {text}, not {bound}"
