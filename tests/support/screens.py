"""Every dialog and form of the window, shown in turn on a run that has something to show."""

import asyncio
from pathlib import Path

from PySide6.QtWidgets import QDialog

from gui.app import dialogs
from gui.app.recent import RecentRuns
from gui.batch.changing import ChangeRecipe
from gui.common.async_dialogs import FormDialog, ask, pick_files, show_error, shown, spawn
from gui.console.detail import Detail
from gui.console.editing import EditJob, OneRequest, SetPriority
from gui.console.export import ExportDialog
from gui.settings.keys import ask_for_keys
from gui.settings.lane_settings import LaneSettingsDialog
from scheduler.api import queries
from scheduler.api.plan import Plan
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from tests.support.batch_page import form_for, new_batch, shown_page
from tests.support.programs import job_file
from tests.support.window import carry_out, click, dialog, until


async def every_dialog(window, url):
    """Gives a name and a dialog that is on screen, and closes it when asked for the next."""
    Path("items.csv").write_text("sku,prompt\n007,What is a weir?\n008,And a sluice?\n")
    lanes = {"eu": {"base_url": url, "headers": {"Authorization": "Bearer abc123"}}}
    options = ReadOptions(recipe=Recipe(url="/items/{{sku}}", lane="eu"))
    plan = Plan([Input.of("items.csv")], options, settings={"lanes": lanes}, in_window=True)
    await carry_out(window, plan)
    run, preferences = window.view.run, window.preferences
    settings = await run.query(queries.CurrentSettings())
    text = await run.query(queries.JobText(0))
    recent, runs = FormDialog(window, "Recent runs", None), RecentRuns(preferences)
    recent.lay_out(runs)
    await runs.reload()
    many = "\n".join(f"items.csv:{n}: {'a long cause, ' * 9}" for n in range(40))
    openers = {
        "run settings": shown(LaneSettingsDialog(window, run, settings, None, preferences)),
        "lane settings": shown(LaneSettingsDialog(window, run, settings, "eu", preferences)),
        "new lane": shown(LaneSettingsDialog(window, run, settings, "", preferences)),
        "keys": ask_for_keys(window, run),
        "many keys": ask_for_keys(window, run, [f"KEY_{n}" for n in range(20)]),
        "one request": shown(OneRequest(window, window.workspace.add)),
        "edit a job": shown(EditJob(window, run, 0, text)),
        "priority": shown(SetPriority(window, 10)),
        "export": shown(ExportDialog(window, run, await run.query(queries.Sources()), "")),
        "preferences": shown(dialogs.PreferencesDialog(window, preferences)),
        "shortcuts": shown(dialogs.shortcuts(window, window.commands.values())),
        "about": shown(dialogs.about(window, None)),
        "recent": shown(recent),
        "error": show_error(window, InputError("out.csv: no such folder. Choose another")),
        "long question": ask(window, "40 bad rows " * 40, many, ["Add the other 2", "Cancel"]),
        "files": pick_files(window, "Choose job files", ""),
    }
    for name, opener in openers.items():
        showing = spawn(opener)
        opened = await dialog(window)
        async for page in _pages_of(opened):
            yield f"{name} {page}".strip(), opened
        opened.reject()
        await showing
    pane = Detail(run)
    pane.show_job(0)
    await until(pane.enlarge.isEnabled)
    click(pane.enlarge)
    yield "full view", await dialog(pane, QDialog)
    pane.stop()


async def every_batch_page(window, url):
    """After `every_dialog`. Gives a name for each state that the window is then in."""
    page = await new_batch(window)
    yield "no data"
    await new_batch(window, job_file([url] * 3))
    yield "requests"
    await new_batch(window, "items.csv")
    await until(lambda: page.data.table)
    for fold in (page.editor.more, page.editor.limits.more):
        fold.toggle.setChecked(True)
    for kind in ("model", "request", "command", "handler"):
        form_for(page, kind)
        yield kind
    page.recipes.clear()
    window.do("mend")
    await shown_page(window, ChangeRecipe)
    yield "change the recipe"
    await window.batch.vacate()


async def _pages_of(opened):
    await asyncio.sleep(0)
    if isinstance(opened, LaneSettingsDialog):
        for page in range(opened.tabs.count()):
            opened.tabs.setCurrentIndex(page)
            yield opened.tabs.tabText(page)
    else:
        yield ""
