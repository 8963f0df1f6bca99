"""How much of a reply is read, and whether it goes to memory or to a file."""

from collections.abc import Callable
from typing import Protocol

import httpx

from scheduler.config.lanes import LaneConfig
from scheduler.core.attempt import NOT_SAVED, Verdict
from scheduler.model.work import Outcome
from scheduler.senders.http.bodies import TooLarge, read_body
from scheduler.senders.http.downloads import Download, file_name
from scheduler.senders.http.uploads import FileFault
from scheduler.senders.judging.success import has_good_status
from scheduler.senders.sender import Prepared

# Enough to find an error in a reply that does not say that it is JSON.
_KEPT_OF_A_FILE = 2**18


class Sink(Protocol):
    """Takes a body of any size, of which only enough to judge it is then held in memory."""

    size: int  # so far

    async def write(self, part: bytes, /) -> None: ...


async def receive(
    config: LaneConfig,
    response: httpx.Response,
    headers: dict[str, str],
    download: Sink | None,
    on_part: Callable[[bytes], None] | None,
) -> list[bytes]:
    """What there is to judge of the body. It raises as `read_body` and `Download.write` do."""
    options, most = config.options, config.max_reply_bytes
    if not has_good_status(options.success, response.status_code) and not (
        response.has_redirect_location and options.follow_redirects is False
    ):  # Its status says what it is, however long it goes on.
        return await read_body(response, headers, most, on_part, may_cut=True)
    if download is None:
        return await read_body(response, headers, most, on_part)
    has_rule = bool(options.success and (options.success.text or options.success.json_field))
    if not (has_rule or on_part or _is_json(headers)):
        most = min(most, _KEPT_OF_A_FILE)
    parts = await read_body(response, headers, most, on_part, save=download.write)
    if has_rule and download.size > most:
        raise TooLarge(f"the reply is larger than {most:,} bytes, so its rule cannot be tested")
    return parts


async def keep(download: Download, prepared: Prepared, url: str, outcome: Outcome) -> None:
    """Give a good reply's file its name, and put that in the outcome."""
    headers = outcome.headers or {}
    name = file_name(prepared.work.id, httpx.URL(url), headers)
    try:
        outcome.file = str(await download.keep(name))
    except FileFault as fault:
        outcome.verdict, outcome.kind, outcome.message = Verdict.CUT_OFF, NOT_SAVED, str(fault)
        return
    # JSON stays in the run too, so that its fields can be picked.
    if not _is_json(headers) and outcome.usage is None:
        outcome.body = b""


def _is_json(headers: dict[str, str]) -> bool:
    return headers.get("content-type", "").partition(";")[0].strip().lower().endswith("json")
