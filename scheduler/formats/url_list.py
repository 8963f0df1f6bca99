"""One URL to a line, with `#` comments."""

from collections.abc import Iterator

from scheduler.formats.source import BadRow, Item, ParsedJob
from scheduler.formats.text import Text
from scheduler.model.spec import JobSpec


def url_lines(text: Text) -> Iterator[tuple[int, str]]:
    for number, line in text.lines():
        if (url := line.strip()) and not url.startswith("#"):
            yield number, url.partition(" #")[0].rstrip()


def read_urls(text: Text) -> Iterator[Item]:
    for number, url in url_lines(text):
        if " " in url:
            yield BadRow(number, f"bad URL {url[:100]!r}: write a space as %20, one URL to a line")
        else:
            yield ParsedJob(number, JobSpec(url=url))
