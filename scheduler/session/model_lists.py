"""Asking a server which models it has. The run keeps nothing of it, and is charged nothing."""

import asyncio
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from scheduler.api.queries import Models
from scheduler.config.routing import Router
from scheduler.core.attempt import Verdict
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError
from scheduler.model.json_fields import json_or_none, pick
from scheduler.model.settings import EVERY_LANE, LIMIT_FIELDS, Rules, Settings
from scheduler.model.spec import JobSpec
from scheduler.model.work import Outcome, work_for
from scheduler.providers.presets import ModelList
from scheduler.session.batch_settings import router_with
from scheduler.session.session import Session

TIMEOUT = 10.0  # for all the pages
LARGEST_PAGE = 8 * 2**20
MOST_PAGES, MOST_MODELS = 20, 5000
_LONGEST_NAME = 300
# These are about the run's jobs. How a server is reached is left as the lane has it.
_FOR_JOBS = (*LIMIT_FIELDS, "success", "save_to", "prices", "handler")
_FOR_A_LIST: dict[str, Any] = {
    **{name: getattr(Rules(), name) for name in _FOR_JOBS},
    "retries": 0,
    "learn_limits": False,
    "max_reply_bytes": LARGEST_PAGE,
}


async def list_models(run: Session, query: Models) -> list[str]:
    """In alphabetical order. Raises InputError, which is MissingSecrets if a key is needed."""
    router = await router_with(run, query.settings, query.lane, query.keys)
    lane = query.lane or EVERY_LANE
    config = router.config(lane)
    if not config.options.base_url:
        raise InputError("give the server's address to list its models")
    router.require_secrets([lane])
    shape = config.preset.models if config.preset else ModelList()
    engine = _engine_for(router)
    try:
        async with asyncio.timeout(TIMEOUT):
            return await _all_pages(engine, None if lane == EVERY_LANE else lane, shape)
    except TimeoutError:
        raise InputError(f"the server listed no models within {TIMEOUT:g} s") from None
    except ValueError as error:
        cause = router.secrets.masker.known(str(error))
        raise InputError(f"the models could not be listed: {cause}") from None
    finally:
        engine.suspend("it is over")
        engine.abort()
        await engine.close()


def _engine_for(router: Router) -> Engine:
    stated = router.settings
    lanes = {name: replace(table, **_FOR_A_LIST, shares=[]) for name, table in stated.lanes.items()}
    own = {name: getattr(stated, name) for name in Rules.__struct_fields__}
    engine = Engine(Settings(**own | _FOR_A_LIST, lanes=lanes), router.secrets)
    engine.router.pins.update(router.pins)
    return engine


async def _all_pages(engine: Engine, lane: str | None, shape: ModelList) -> list[str]:
    names: set[str] = set()
    path = shape.path
    for _ in range(MOST_PAGES):
        page = json_or_none(await _get(engine, JobSpec(url=path, lane=lane)))
        before = len(names)
        names.update(_names_in(page, shape))
        cursor = shape.more and shape.cursor and pick(page, shape.more) and pick(page, shape.cursor)
        if not isinstance(cursor, str) or not before < len(names) < MOST_MODELS:
            break
        joint = "&" if "?" in shape.path else "?"
        path = f"{shape.path}{joint}{shape.cursor_parameter}={quote(cursor, safe='')}"
    known = engine.secrets.masker.known
    return sorted(map(known, names), key=str.casefold)[:MOST_MODELS]


def _names_in(page: Any, shape: ModelList) -> list[str]:
    """Some servers that copy OpenAI's API give the bare list, and an empty one may be null."""
    items = page if isinstance(page, list) else pick(page, shape.items, absent=False)
    if not isinstance(items, list | None):
        raise ValueError("the server's reply is not a list of models. Check the address")
    names = (pick(item, shape.name) for item in (items or [])[:MOST_MODELS])
    return [
        name.removeprefix(shape.prefix)
        for name in names
        if isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()
    ]


async def _get(engine: Engine, spec: JobSpec) -> bytes:
    """One attempt and its redirects. Raises ValueError."""
    answered: asyncio.Future[Outcome] = engine.loop.create_future()

    def settled(outcome: Outcome) -> None:
        if outcome.verdict is not Verdict.REDIRECTED and not answered.done():
            answered.set_result(outcome)
            if outcome.kind:
                engine.suspend("it has failed")

    lane, job_size = engine.router.admit(spec)
    ours = engine.add(work_for(spec, "models"), lane, 0, job_size)
    engine.on_outcome[:] = [settled]
    engine.on_end[:] = [lambda job, _state, outcome: settled(outcome) if job == ours else None]
    if (outcome := await answered).kind:
        raise ValueError(outcome.message or outcome.kind)
    return outcome.body
