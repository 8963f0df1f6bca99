"""People's spellings of settings are read, and what is unclear is refused with the reason."""

import pytest

from gui.common.settings_fields import parse_field, show_field
from gui.common.settings_pages import FIELDS
from scheduler.model.settings import Rules


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("budget", "$0.004", 0.004),
        ("budget", "$ 1,250.50", 1250.5),
        ("budget", "2k", 2000),
        ("prices.per_request", "4e-7", 0.0000004),
        ("slots", "1,000", 1000),
        ("slots", " ", None),
        ("burst", "3", 3),
        ("max_job_tokens", "10k", 10_000),
        ("max_job_tokens", "1.5M", 1_500_000),
        ("use_at_most", "50%", 50),
        ("max_reply_bytes", "64 MB", 64 * 2**20),
        ("max_reply_bytes", "0.1mb", 104_857),
        ("rates", "50/min,1,000/day", ["50/min", "1,000/day"]),
        ("shares", "a:8000,100b", ["a:8000", "100b"]),
        ("success.statuses", "200,404 410", [200, 404, 410]),
        ("success.equals", "true", True),
        ("success.equals", '"7"', "7"),
        ("success.equals", "fine", "fine"),
        ("token_command", "get 'a token'", ["get", "a token"]),
        ("headers", "A: b: c\n\nD: e", {"A": "b: c", "D": "e"}),
        ("proxy", "None", ""),
    ],
)
def test_a_spelling_is_read_and_is_shown_so_that_it_reads_the_same(name, text, value):
    assert parse_field(name, text) == value
    assert parse_field(name, show_field(name, value)) == value


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("budget", "0,5", "comma in '0,5' is unclear"),
        ("budget", "0,500", "comma in '0,500' is unclear"),
        ("rates", "1,5/s", "comma in '1,5' is unclear"),
        ("slots", "1.000", "could mean 1 or 1000"),
        ("slots", "2.5", "not a whole number"),
        ("slots", "$5", "not a whole number"),
        ("use_at_most", "0.5", "such as 50%"),
        ("budget", "nan", "not an amount of dollars"),
        ("budget", "5%", "not an amount of dollars"),
        ("budget", "-1", "below zero"),
        ("retry_codes", "75, x", "not a list of whole numbers"),
        ("headers", "A: b\nsecret", "^write line 2 as Name: value$"),
    ],
)
def test_what_is_unclear_is_refused(name, text, why):
    with pytest.raises(ValueError, match=why):
        parse_field(name, text)


def test_every_setting_of_a_lane_has_a_field():
    assert {name.partition(".")[0] for name in FIELDS} >= set(Rules.__struct_fields__)
