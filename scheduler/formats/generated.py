"""The blanks that no column fills, and that differ for each request."""

import re
import uuid
from collections.abc import Callable

from scheduler.model.errors import InputError

_NAME = re.compile(r"\$uuid|\$seq|\$prompt(?:\s+(.*))?")


def is_generated(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def maker_of(name: str) -> Callable[[int], str | int]:
    """What fills such a blank, given the row's number. Raises InputError."""
    if name == "$seq":
        return lambda number: number
    if name == "$uuid":
        return lambda _: str(uuid.uuid4())
    from scheduler.formats.made_prompts import FEWEST_TOKENS, MOST_TOKENS, made_prompt

    written = re.sub("[,_]", "", name.removeprefix("$prompt").strip())
    tokens = int(written) if re.fullmatch("[0-9]{1,9}", written) else 0
    if not FEWEST_TOKENS <= tokens <= MOST_TOKENS:
        raise InputError(
            f"the template: {{{{{name[:40]}}}}} needs a length of {FEWEST_TOKENS} to "
            f"{MOST_TOKENS:,} tokens, as in {{{{$prompt 500}}}}"
        )
    return lambda _: made_prompt(tokens)
