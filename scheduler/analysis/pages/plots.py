"""Plots as inline SVG.

Places are in percent, so a plot fills any width while its text keeps its size. The values under
the pointer are shown by the style sheet.
"""

from collections.abc import Iterable, Sequence
from html import escape
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from scheduler.analysis.pages.axes import Axis
from scheduler.analysis.pages.markup import text
from scheduler.model.arrays import Floats

Style = Literal["plain", "dashed", "filled", "dots", "bars"]
_MOST_HOVERS = 60
_LONGEST_LABEL = 60
_STRETCHED = '<svg viewBox="0 0 100 100" preserveAspectRatio=none>{}</svg>'


class Line(NamedTuple):
    """Values by ascending `xs`, with NaN for a gap. Bars have one more of `xs`, their edges."""

    label: str
    colour: str  # a class of the style sheet
    xs: Floats
    ys: Floats
    style: Style = "plain"
    unsure: Sequence[bool] = ()  # which of its dots are hollow


class Mark(NamedTuple):
    """A labelled rule across a plot, at one value."""

    label: str
    colour: str
    value: float


def highest(arrays: Iterable[Floats]) -> float:
    return max((float(each[np.isfinite(each)].max(initial=0)) for each in arrays), default=0.0)


def plots(*figures: str) -> str:
    return f"<div class=plots>{''.join(figures)}</div>" if any(figures) else ""


def plot(
    title: str,
    unit: str,
    lines: Sequence[Line],
    x: Axis,
    y: Axis,
    *,
    x_title: str = "",
    uprights: Sequence[Mark] = (),
    levels: Sequence[Mark] = (),
) -> str:
    """Nothing, if no line has a value."""
    if not (lines := [line for line in lines if np.isfinite(line.ys).any()]):
        return ""
    drawn = [
        _grid(x, y),
        *(_upright(mark, x) for mark in uprights),
        *(_drawn(line, x, y) for line in lines),
        *(_level(mark, y) for mark in levels),
    ]
    keys = "".join(
        f'<span><i class="key {line.colour} {line.style}"></i>{text(_short(line.label))}</span>'
        for line in lines
    )
    # Inside the plot, these labels would hide the very points that they are about.
    marks = "".join(
        f'<span class={mark.colour}><i class="key upright"></i>{text(mark.label)}</span>'
        for mark in uprights
    )
    keys += marks and f"<p class=marks>{marks}</p>"
    below = f"<p class=along>{text(x_title)}</p>" if x_title else ""
    return (
        f"<figure><figcaption><span><b>{text(title)}</b> {text(unit)}</span>{keys}</figcaption>"
        f'<div class=plot><svg role=img aria-label="{text(title)}">{"".join(drawn)}</svg>'
        f"{_hovers(lines, x, y)}</div>{below}</figure>"
    )


def _short(label: str) -> str:
    """Titles that are alike differ at their ends."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[-half:]}"


def _grid(x: Axis, y: Axis) -> str:
    parts = ['<line class=base x2="100%" y1="100%" y2="100%"/>']
    for value, label in y.ticks:
        at = f"{100 - y.percents(value):.1f}%"
        parts.append(f'<line class=grid x2="100%" y1="{at}" y2="{at}"/>')
        parts.append(f'<text x="-7" y="{at}" dy="4" text-anchor=end>{label}</text>')
    for value, label in x.ticks:
        at = f"{x.percents(value):.1f}%"
        parts.append(f'<text x="{at}" y="100%" dy="17" text-anchor=middle>{label}</text>')
    return "".join(parts)


def _drawn(line: Line, x: Axis, y: Axis) -> str:
    xs, ys = x.percents(line.xs), 100 - y.percents(line.ys)
    if line.style == "bars":
        bars = zip(xs[:-1], np.diff(xs), np.minimum(ys, 99.2), line.ys, strict=True)
        path = "".join(f"M{a:.2f} 100V{b:.1f}h{w * 0.88:.2f}V100" for a, w, b, n in bars if n)
        return _STRETCHED.format(f'<path class="{line.colour} bar" d="{path}"/>')
    known = np.flatnonzero(np.isfinite(ys))
    stroke = fill = ""
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        points = " ".join(f"{xs[n]:.2f} {ys[n]:.1f}" for n in run)
        stroke += f"M{points}h0"  # so that a lone value shows as a dot
        fill += f"M{xs[run[0]]:.2f} 100 {points}V100"
    area = f'<path class="{line.colour} area" d="{fill}"/>' if line.style == "filled" else ""
    drawn = _STRETCHED.format(f'{area}<path class="{line.colour} line {line.style}" d="{stroke}"/>')
    for n in known.tolist() if line.style == "dots" else ():
        look = f"{line.colour} hollow" if line.unsure and line.unsure[n] else line.colour
        radius = 3.2 if len(known) <= 16 else 2.2
        drawn += f'<circle class="{look}" cx="{xs[n]:.2f}%" cy="{ys[n]:.1f}%" r="{radius}"/>'
    return drawn


def _upright(mark: Mark, x: Axis) -> str:
    at = f"{x.percents(mark.value):.2f}%"
    return f'<g class="mark {mark.colour}"><line x1="{at}" x2="{at}" y2="100%"/></g>'


def _level(mark: Mark, y: Axis) -> str:
    at = f"{100 - y.percents(mark.value):.1f}%"
    return (
        f'<g class="mark {mark.colour}"><line x2="100%" y1="{at}" y2="{at}"/>'
        f'<text x="4" y="{at}" dy="-5">{text(mark.label)}</text></g>'
    )


def _hovers(lines: Sequence[Line], x: Axis, y: Axis) -> str:
    """Strips side by side, each with the values of the lines at one place."""
    centres = [(e.xs[:-1] + e.xs[1:]) / 2 if e.style == "bars" else e.xs for e in lines]
    stops = np.unique(np.concatenate(centres))
    stops = stops[:: ceil(len(stops) / _MOST_HOVERS)]
    places = x.percents(stops)
    edges = np.concatenate([[0], (places[:-1] + places[1:]) / 2, [100]])
    labels, strips = [text(_short(line.label)) for line in lines], []
    for stop, place, left, right in zip(stops, places, edges[:-1], edges[1:], strict=True):
        said = [escape(x.words(stop))]
        for line, label, xs in zip(lines, labels, centres, strict=True):
            nearest = int(np.abs(xs - stop).argmin())
            if left <= x.percents(xs[nearest]) <= right and np.isfinite(line.ys[nearest]):
                said.append(f"{label}: {escape(y.words(line.ys[nearest]))}")
        side = " class=late" if place > 50 else ""
        at = 100 * (place - left) / max(right - left, 1e-9)
        tip = "\n".join(said)
        strips.append(
            f'<i{side} style="width:{right - left:.2f}%;--at:{at:.0f}%" data-tip="{tip}"></i>'
        )
    return f"<div class=hovers aria-hidden=true>{''.join(strips)}</div>"
