"""Two ways to send a thing twice by mistake: rows that another run has, and a forgotten blank."""

from contextlib import suppress
from dataclasses import replace

from gui.common.open_run import OpenRun
from scheduler.api import queries
from scheduler.api.answers import Comparison
from scheduler.api.commands import AddJobs
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe

_BATCHES_COMPARED = 8


async def rows_known_to(run: OpenRun, batch: AddJobs) -> Comparison | None:
    """How the first input compares of which the run has rows. Nothing is sent or run."""
    options = replace(batch.options, allow_commands=True, allow_outside_files=True)
    earlier = (await run.query(queries.Batches()))[::-1][:_BATCHES_COMPARED]
    for origin in batch.inputs:
        try:
            asked = AddJobs([origin], options, batch.settings, batch.keys)
            if (found := await run.query(queries.CompareRows(asked))).batch:
                return found
        except (
            InputError
        ):  # The run would refuse this recipe, so its own are used to read the rows.
            for each in earlier:
                own = replace(options, recipe=each.recipe.recipe if each.recipe else Recipe())
                with suppress(InputError):
                    asked = AddJobs([origin], own, updates=each.number)
                    if (found := await run.query(queries.CompareRows(asked))).batch:
                        return found
    return None


def method_of(recipe: Recipe) -> str:
    return (recipe.method or ("POST" if recipe.has_body else "GET")).upper()


def may_write(recipe: Recipe) -> bool:
    """Whether it makes requests that can change something on a server."""
    is_a_request = recipe.is_set and not (recipe.model or recipe.command or recipe.handler)
    return is_a_request and method_of(recipe) not in ("GET", "HEAD", "OPTIONS")


def sameness(recipe: Recipe) -> str:
    """A warning if the rows would not differ where they most likely should."""
    if recipe.handler or not (recipe.url or recipe.command):
        return ""
    texts = [recipe.url, recipe.body, recipe.upload, recipe.command, *recipe.form]
    if not any("{{" in (text or "") for text in (*texts, *recipe.headers.values())):
        what = "run the same command" if recipe.command else "send the same request"
        return f"Every row would {what}: is a {{{{column}}}} missing?"
    if method_of(recipe) in ("PUT", "PATCH", "DELETE") and "{{" not in (recipe.url or ""):
        return (
            f"Every row would {method_of(recipe)} the same address: is a {{{{column}}}} missing "
            "from the URL?"
        )
    return ""
