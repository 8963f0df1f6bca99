"""What each plot of a load test draws of a `Series`. It knows nothing of Qt."""

from gui.common.plots.drawings import (
    OF_MODELS,
    Choices,
    Curve,
    Drawing,
    drawing_of,
    failure_lines,
    has_token_times,
    pace,
    unit_of,
    whole,
)
from scheduler.api.plots import Series
from scheduler.model.wording import duration

TITLES = ("Throughput", "Failures", "In flight", "Waiting", "Latency", *OF_MODELS)
BY_IMPORTANCE = ("Failures", *OF_MODELS[:1], "Latency", *OF_MODELS[1:], "In flight", "Waiting")


def plots_with_news(series: Series) -> set[str]:
    curves = series.curves
    has_news = {
        "Latency": True,
        "In flight": True,
        "Failures": any((line.values > 0).any() for line in failure_lines(curves, 1)),
        "Waiting": curves["waiting"].any(),
        **dict.fromkeys(OF_MODELS, has_token_times(series)),
        "Output tokens": curves["output_tokens"].any(),
    }
    return {title for title, has in has_news.items() if has}


def load_drawing_of(title: str, series: Series, choices: Choices) -> Drawing:
    curves, period = series.curves, choices.period or 1.0
    match title:
        case "Throughput":
            achieved = Curve("succeeded", "blue", curves["succeeded"] * period)
            offered = Curve("offered", "text", curves["rate"] * period)
            lines = [*failure_lines(curves, period), offered]
            legend = [offered, *lines[:-1]]
            note = (
                f"Requests that succeeded, averaged over up to {duration(series.window)}\n"
                "and within each step of the load."
            )
            unit = unit_of(period)
            return Drawing(achieved.values, [achieved], lines, None, unit, pace, legend, note)
        case "Failures":
            areas = [
                Curve(name, colour, curves[name] * period)
                for name, colour in (("failed", "red"), ("throttled", "amber"))
                if name == "failed" or curves[name].any()
            ]
            total = (curves["failed"] + curves["throttled"]) * period
            return Drawing(total, areas, unit=unit_of(period), show=pace, legend=areas[1:])
        case "In flight":
            drawing = drawing_of("Active slots", series, choices)
            return drawing._replace(areas=[Curve("in flight", "blue", curves["active"])])
        case "Waiting":
            waiting = Curve("waiting for a slot", "amber", curves["waiting"])
            note = "Requests that are due, and have no slot."
            return Drawing(waiting.values, [waiting], show=whole, note=note)
    return drawing_of(title, series, choices)
