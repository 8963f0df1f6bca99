"""Tables against Python's `csv`, which is the reference."""

import csv
import io
import random

import pytest

from scheduler.model.inputs import Recipe
from tests.support.reading import URL, meta_of, notes_of, read

PIECES = [
    *"ab é東,;|\t\"'\\#\n\r\ufeff\x1a\x0b\x0c\x85\u2028",
    "\r\n",
    '""',
    '" ',
    ' "',
    "\n\n",
    "sep=;",
]


def random_cell(rng):
    """Spaces around a cell are dropped, so its ends are not spaces."""
    ends = ["x", '"', "\n", "\r", ",", "é"]
    inner = "".join(rng.choices(PIECES, k=rng.randrange(6)))
    return rng.choice(["", "x", rng.choice(ends) + inner + rng.choice(ends)] + 3 * [f"x{inner}y"])


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_what_python_writes_is_read_as_python_reads_it(separator, quoting):
    rng = random.Random(f"{separator}{quoting}")
    for _ in range(40):
        names = [f"c{n}" for n in range(rng.randint(1, 4))]
        rows = [[URL, *(random_cell(rng) for _ in names)] for _ in range(rng.randint(1, 8))]
        file = io.StringIO(newline="")
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([["url", *names], *rows])
        file.seek(0)
        _, *expected = csv.reader(file, delimiter=separator)
        jobs = read(file.getvalue())
        assert [[job.url, *meta_of(job).values()] for job in jobs] == expected == rows


def test_a_line_break_in_a_cell_reaches_the_body_as_it_was_written():
    recipe = Recipe(url=URL, body="{{a}}")
    jobs = read('a\r\n"1\r\n2"\r\n"3\r4"\r\n"5\n\ufeff6"\r\n', recipe=recipe)
    assert [job.body for job in jobs] == ["1\r\n2", "3\r4", "5\n\ufeff6"]


def test_rows_that_make_no_job_are_named():
    text = f'My jobs\n\nurl,a\n{URL},1\n\ufeff"url",a\n{URL},2\n'
    assert len(read(text)) == 2
    assert notes_of(text) == [
        "f: the header is on line 3, and 1 row above it made no job.",
        "f: rows that repeat the header make no job, as on line 5.",
    ]
