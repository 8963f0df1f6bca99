"""Rates and durations as people write them."""

import pytest

from scheduler.core.limits import Rate, parse_duration, parse_rate
from scheduler.model.settings import SettingError, settings_from

SPELLINGS = {
    Rate(50, 60): ["50/m", "50 per minute", "50 a minute", "50 Requests per Minute", "50 RPM"],
    Rate(50, 1): ["50 req/s", "50r/s", "50 rps", "50qps", " 50  calls / sec ", "50 each second"],
    Rate(90_000, 60): ["90k/min", "90k tpm", "90 K tokens a minute", "90,000/min", "90000tpm"],
    Rate(1_500_000, 86400): ["1.5M tokens/day", "1.5 million a day", "1,500,000 rpd"],
    Rate(100, 5): ["100 per 5 seconds", "100 every 5 s", "100/5s", "100 in 5 secs"],
    Rate(1000, 3600): ["1 000/h", "1\u202f000 an hour", "1k/hr", "1_000 rph"],
    Rate(1100, 5400): ["1.1k/1h30m", "1100 every 1 h 30 min"],
}


@pytest.mark.parametrize(("rate", "texts"), SPELLINGS.items())
def test_a_rate_is_read_however_it_is_spelled(rate, texts):
    assert {text: parse_rate(text) for text in texts} == dict.fromkeys(texts, rate)


@pytest.mark.parametrize(
    ("field", "text", "says"),
    [
        ("rates", "50", "does not say in how long: write 50/s or 50/min"),
        ("rates", "50m", "does not say in how long: write 50/s or 50/min"),
        ("rates", "50 requests", "does not say in how long"),
        ("rates", "50m/s", "minutes or millions"),
        ("rates", "90k tpm", "counts tokens"),
        ("tokens", "50 rpm", "counts requests"),
        ("rates", "1,5k/min", "is not a rate"),
        ("rates", "50 60/min", "is not a rate"),
        ("rates", "50 a month", "is not a rate"),
        ("rates", "50/5", "is not a rate"),
        ("rates", "", "is not a rate"),
        ("rates", "1.2345k/s", "whole count"),
    ],
)
def test_a_rate_that_could_mean_two_things_is_refused_with_the_reason(field, text, says):
    with pytest.raises(SettingError, match=says):
        settings_from({field: [text]})


def test_settings_keep_the_text_that_was_typed():
    settings = settings_from({"rates": "50 a minute"})
    assert (settings.rates, settings.limits().rates) == (["50 a minute"], (Rate(50, 60),))


@pytest.mark.parametrize("text", ["1h30m", "1 h 30 min", "1 hour and 30 minutes", "90min", "5400"])
def test_a_duration_can_have_several_parts(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize("text", ["1h30", "30m1h", "1h 1h", "h", "", "1h and", "0s", "-1s"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|more than zero"):
        parse_duration(text)
