"""A load test's result in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.analysis.load.curve import Finding, Reading
from scheduler.analysis.load.flow import LastSuccess
from scheduler.analysis.load.load_sentences import (
    LoadSentences,
    Said,
    of_present_overload,
    overloaded_at,
)
from scheduler.analysis.load.outage import outage_in
from scheduler.analysis.load.outcomes import CUT_OFF, NOT_SENT, STALE, causes_in_words
from scheduler.model.load_record import Detail, Look, Outcome, Point, Verdict
from scheduler.model.load_result import LoadResult
from scheduler.model.load_wording import amount, load_in_words, share_in_words, time_in_words
from scheduler.model.wording import counted, duration

_LOOKS: list[Look] = ["good", "doubtful", "bad"]
_LONGEST_QUOTE = 200
_MOVED = ("301", "302", "303", "307", "308")
_STANDSTILL = 0.5  # seconds
_FEW_STALE, _RARELY = 3, 0.001  # requests, or as a share of them
_BY_CHANCE = "a healthy server may close a kept-alive connection just as it is used again"


class Circumstances(NamedTuple):
    """What bears on a verdict, apart from the figures."""

    going_on: bool = False
    stopped: bool = False
    ended_early: str | None = None
    bottleneck: str | None = None  # the evidence that it was this machine
    standstill: float = 0.0  # the most seconds for which a sender did not run
    silence: float = 0.0  # as `Flow.longest_silence` gives it
    last_success: LastSuccess | None = None
    dialled_to: float | None = None  # the latest load that was set by hand


def verdict_on(
    result: LoadResult,
    detail: Detail,
    findings: Sequence[Finding],
    reading: Reading,
    circumstances: Circumstances,
) -> Verdict:
    """What matters most is the headline, and the worst thing said gives the look."""
    going_on, evidence = circumstances.going_on, circumstances.bottleneck
    failures = [each for each in detail.outcomes if not each.is_success]
    ended, failed = (sum(each.count for each in some) for some in (detail.outcomes, failures))
    if going_on and not ended:
        return Verdict("doubtful", "No request has ended yet.")
    # Only a cap on the slots lets a slow server be the reason that a request was not sent.
    ours = (CUT_OFF,) if result.profile.slots and not evidence else (CUT_OFF, NOT_SENT)
    stale = sum(each.count for each in failures if each.title == STALE)
    outage = (
        outage_in(circumstances.last_success, failures, result, reading) if ended > failed else None
    )
    by_chance = stale if stale <= max(_FEW_STALE, _RARELY * ended) and not outage else 0
    theirs = sum(each.count for each in failures if each.title not in ours) - by_chance
    look = _look_of_failures(theirs, ended, result, findings, reading)
    has_failed = bool(failed) and (failed == ended or look == "bad")
    load = LoadSentences(result, findings, reading, going_on, has_failed, bool(evidence))
    topics: dict[str, list[tuple[Look, str]]] = {
        "load": [*load, *_of_tokens(result, reading)] if ended > failed and not outage else [],
        "failures": [*_of_failures(failures, ended, look), *_of_credentials(result)],
        "chance": [("doubtful", _BY_CHANCE)] if by_chance else [],
        "redirects": [*_of_redirects(detail.outcomes, ended)],
        "thresholds": [*_of_thresholds(result, detail, reading)],
        "cap": [*_of_the_cap(result, findings)] if not evidence else [],
        "machine": [
            *_of_this_machine(evidence),
            *_of_stalls(result, reading, circumstances, bool(outage)),
        ],
        "ending": [*_of_ending(result, reading, circumstances, ended)],
    }
    said: list[tuple[Look, str]] = [] if ended else [("doubtful", "nothing was sent")]
    is_explained = has_failed and failures[0].title not in (CUT_OFF, NOT_SENT)
    present = overloaded_at(circumstances.dialled_to, findings, reading.beyond)
    if not going_on or outage or has_failed or evidence or not topics["load"]:
        present = None
    if outage:
        said += [*outage.sentences(result, reading), *topics.pop("failures")]
    elif present:
        said += of_present_overload(present, result.profile.is_open)
    elif result.aborted and not (is_explained or (reading.kept and reading.beyond)):
        said += topics.pop("ending")
    elif has_failed:
        said += topics.pop("failures")
    elif evidence and result.profile.is_open and (reading.beyond or not reading.kept):
        said += topics.pop("machine")
    elif result.breaches and not reading.within:
        said += topics.pop("thresholds")
    said += [each for topic in topics.values() for each in topic]
    texts = [text for _, text in said]
    if going_on and not outage:
        texts[bool(present)] = f"so far, {texts[bool(present)]}"
    headline, *rest = (f"{text[0].upper()}{text[1:].rstrip('.')}." for text in texts)
    named = present or reading.named
    worst = max((look for look, _ in said), key=_LOOKS.index)
    ceiling = None if present or (reading.within and reading.broke) else reading.ceiling
    return Verdict(worst, headline, rest, named.point.load if named else None, ceiling)


def _look_of_failures(
    failed: int, ended: int, result: LoadResult, findings: Sequence[Finding], reading: Reading
) -> Look:
    """Those that the user allowed for, or went looking for above the knee, are no alarm."""
    allowed = result.profile.errors_under or 0
    if failed <= allowed * ended and failed < ended:
        return "doubtful"
    if not (reading.kept and reading.beyond):
        return "bad"
    below = [each for each in findings if each.point.load <= reading.kept.point.load]
    errors = sum(each.errors * each.point.requests for each in below)
    is_clean = errors <= max(allowed, 0.01) * sum(each.point.requests for each in below)
    return "doubtful" if is_clean else "bad"


def _of_failures(failures: Sequence[Outcome], ended: int, look: Look) -> Said:
    if not failures:
        return
    failed, (title, example) = sum(each.count for each in failures), _commonest(failures)
    verb = "failed or were dropped" if any(f.title == NOT_SENT for f in failures) else "failed"
    how_many = f"{failed:,} of {ended:,} requests {verb} ({share_in_words(failed / ended)})"
    if failed == ended:
        how_many = f"all {ended:,} requests {verb}" if ended > 1 else "the one request failed"
    yield look, f"{how_many}: {causes_in_words(failures)}"
    if title.startswith("429"):
        yield look, "a 429 comes from a rate limit, so the server itself may take more"
    elif example and not title.startswith(("4", "5", CUT_OFF, NOT_SENT, STALE)):
        yield look, f"the first said: {example[:_LONGEST_QUOTE]}"


def _commonest(failures: Sequence[Outcome]) -> tuple[str, str]:
    example = failures[0].example
    return failures[0].title, " ".join(example.message.split()) if example else ""


def _of_redirects(outcomes: Sequence[Outcome], ended: int) -> Said:
    moved = sum(each.count for each in outcomes if each.is_success and each.title[:3] in _MOVED)
    if moved > ended / 2:
        yield "good", f"{share_in_words(moved / ended)} were redirects, which are not followed"


def _of_credentials(result: LoadResult) -> Said:
    why, invalid = "the server refused the credentials", sum(not s.valid for s in result.steps)
    if 0 < invalid < len(result.steps):
        left_out = f"{counted(invalid, 'step')} {'is' if invalid == 1 else 'are'} left out"
        yield "bad", f"{left_out}, because {why}"
    elif not result.valid:
        yield "bad", f"{why}, so these figures do not show what it can do"


def _of_tokens(result: LoadResult, reading: Reading) -> Said:
    """At the load that the headline names, if there is one."""
    parts, load = [], reading.named.point.load if reading.named else result.setting
    point = reading.named.point if reading.named else Point.of(result, 0)
    first_token, tokens = point.first_token_p95, point.output_tokens_per_second
    if first_token is not None:
        parts.append(f"the first token takes {time_in_words(first_token)} at p95")
    if tokens:
        parts.append(f"it writes {amount(tokens)} tokens a second")
    if parts:
        at = f"at {load_in_words(load, result.profile.is_open)}, " if load else ""
        yield "good", f"{at}{', and '.join(parts)}"


def _of_thresholds(result: LoadResult, detail: Detail, reading: Reading) -> Said:
    is_all_met = bool(detail.checks) and all(each.is_met for each in detail.checks)
    if result.breaches:
        where = (
            " from the first step"
            if result.steps
            else " over the whole test" * bool(reading.within)
        )
        yield "bad", f"out of bounds{where}: {'; '.join(result.breaches)}"
    elif is_all_met and not (reading.within and reading.broke):
        yield "good", f"every threshold is met{' over the whole test' * bool(reading.broke)}"


def _of_this_machine(evidence: str | None) -> Said:
    if evidence:
        yield "doubtful", "this machine was the bottleneck, so the server may take more"
        yield "doubtful", evidence


def _of_the_cap(result: LoadResult, findings: Sequence[Finding]) -> Said:
    """A rate with too few slots falls behind, whatever the server could do."""
    slots, steps = result.profile.slots, result.steps or [result]
    has_waited = any((s.latency.p95 or 0) > 2 * (s.service.p95 or 0) for s in steps)
    if slots and has_waited and any(each.is_behind for each in findings):
        cap = counted(slots, "slot")
        yield "doubtful", f"requests waited here for the cap of {cap}: with more, it may serve more"


def _of_stalls(result: LoadResult, reading: Reading, story: Circumstances, is_down: bool) -> Said:
    """Slots send nothing while they wait, so their percentiles hardly show one."""
    steps = result.steps or [result]
    slowest = max(times.max or 0 for s in steps for times in (s.latency, s.failure_latency))
    silence = min(story.silence, slowest)  # Beyond that, nothing was waiting.
    if story.standstill >= _STANDSTILL and not story.bottleneck:
        stood = duration(story.standstill)
        yield "doubtful", f"the sender stood still for {stood}, and the figures include that"
    elif silence >= 2 * _STANDSTILL and not (reading.beyond or story.bottleneck or is_down):
        yield "doubtful", f"at one point nothing succeeded for {duration(silence)}"


def _of_ending(result: LoadResult, reading: Reading, story: Circumstances, ended: int) -> Said:
    steps = f"{len(result.steps)} of {len(result.profile.sweep_values)}"
    when = f" in step {steps}" if result.steps else f" after {duration(result.seconds)}"
    if result.aborted:
        look: Look = "doubtful" if reading.kept and reading.beyond else "bad"
        yield look, f"it was aborted{when * bool(ended)}: {result.aborted}"
    elif story.ended_early:
        yield "good", f"the sweep ended after {steps} steps, because {story.ended_early}"
    elif story.stopped and not story.going_on:
        # A stop is the usual end of a test by hand. Only a shape or a sweep is cut short by one.
        loads = {load for leg in result.profile.legs() for load in (leg.first, leg.last)}
        is_whole = story.dialled_to is not None or len(loads) == 1
        yield "good" if is_whole else "doubtful", f"it was stopped{when * bool(ended)}"
