"""Remakes the manual's pictures. Run it on a display of 1920x1080, such as Xvfb's.

The names of some scenes, as in `screenshots.py tutorial`, leave the others out.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import openpyxl

from gui.app import application
from gui.app.window import MainWindow
from gui.batch.forms.model_form import ModelForm
from gui.batch.new_batch import NewBatch
from gui.common.theme import theme
from gui.common.widgets import choose
from scheduler.api.commands import AddJobs, Move, SetLimits
from scheduler.api.plan import Plan
from scheduler.api.queries import Stopped
from scheduler.api.selections import Filter
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.load_profile import Profile
from scheduler.model.load_stages import Stage
from scheduler.model.load_test import LoadTest
from scheduler.practice.demo import DemoServer

IMAGES = Path(__file__).parent / "images"
TICKETS = (
    ("Charged twice", "My card was billed twice for the March invoice."),
    ("Cannot log in", "The login page shows an error since the update."),
    ("Hello?", ""),
    ("Export stops halfway", "Large exports end early. Small ones work."),
    ("Add two more seats", "Please bill us from next month."),
    ("Dark mode", "It would be nice to have one."),
    ("Refund not received", "The refund was promised ten days ago."),
)
COLUMNS = [
    AnswerColumn("category", one_of=("bug", "billing", "other")),
    AnswerColumn("urgency", one_of=("low", "normal", "high")),
    AnswerColumn("summary", about="one sentence"),
]


async def save(window: MainWindow, name: str) -> None:
    await asyncio.sleep(1.5)
    window.grab().save(str(IMAGES / f"{name}.png"))


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.05)


async def tutorial(window: MainWindow) -> None:
    book, path = openpyxl.Workbook(), Path(os.environ["SLUICEWAY_HOME"], "tickets.xlsx")
    book.remove(book.worksheets[0])
    sheet = book.create_sheet("Tickets")
    sheet.append(["Ticket", "Subject", "Body"])
    for number in range(300):
        sheet.append([1001 + number, *TICKETS[number % len(TICKETS)]])
    book.save(path)
    window.resize(1280, 720)
    with closing(DemoServer(("--latency", "300ms-700ms"))) as server:
        await window.workspace.offer([Input(path.name, path)])
        page = window.batch.page
        assert isinstance(page, NewBatch)
        form = page.editor.form
        assert isinstance(form, ModelForm)
        await until(lambda: page.data.table)
        choose(form.server.provider, "openai-compatible")
        form.server.address.setText(server.url)
        form.model.setEditText("practice")
        page.editor.columns.show_columns(COLUMNS)
        page.editor.limits.edits["budget"].setText("$2")
        page.editor.prices.edits["input_per_million"].setText("$1")
        page.editor.prices.edits["output_per_million"].setText("$4")
        for name, prompt in {
            "try": "Classify this support ticket.\n\n{{Body}}\n{{Subject}}",
            "again": "Classify this support ticket. Sum it up\nin the customer's own words.\n\n"
            "{{Subject}}\n{{Body}}",
        }.items():
            form.prompt.setPlainText(prompt)
            page.try_button.click()
            await asyncio.sleep(1)
            await save(window, f"tutorial-{name}")
        page.start.click()
        await until(lambda: window.view)
        await page.run.query(Stopped())
        window.refresh()  # Rows hold still if the pointer happens to be over them.
        await save(window, "tutorial-done")
        await window.workspace.close()


async def demo(window: MainWindow) -> None:
    await window.workspace.start_demo()
    assert window.view is not None
    run = window.view.run
    window.resize(1280, 800)
    await asyncio.sleep(48)
    await run.apply(SetLimits({"rates": ["900/min"]}, "tickets"))
    await asyncio.sleep(56)
    await run.apply(Move(Filter("waiting", search="acme"), to_front=True))
    await asyncio.sleep(8)
    await save(window, "window")
    theme.apply("dark")
    window.do("tab_1")
    await save(window, "timeline")
    theme.apply("light")
    await window.workspace.close(asking=False)


async def diagnosis(window: MainWindow) -> None:
    with closing(DemoServer(("--one-at-a-time", "--latency", "600ms"))) as server:
        run = await window.workspace.need_run("Ten queries")
        urls = "\n".join(f"{server.url}/query/{n}" for n in range(10))
        await run.apply(AddJobs([Input("queries", data=urls.encode())]))
        await run.query(Stopped())
        window.do("tab_3")
        await save(window, "diagnosis")
        await window.workspace.close()


async def load(window: MainWindow) -> None:
    window.resize(1280, 720)
    view = window.load.show()
    stages = [Stage("ramp", 240, 30)]
    for workers in ("4", "8"):
        with closing(DemoServer(("--capacity", workers, "--latency", "35ms-65ms"))) as server:
            options = ReadOptions(recipe=Recipe(url=f"{server.url}/search"))
            test = LoadTest("", Profile(stages=stages), options, name=f"{workers} workers")
            testing = view.begin(test, asks=False)
            if workers == "8":
                await asyncio.sleep(25)
                await save(window, "load-live")
            await testing
    await save(window, "load")
    view.compare.click()
    await save(window, "load-compare")
    await window.workspace.close()


class Tour(application.Launch):
    async def _carry_out(self) -> None:
        for scene in (tutorial, demo, diagnosis, load):
            if scene.__name__ in sys.argv[1:] or not sys.argv[1:]:
                await scene(self.window)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["SLUICEWAY_HOME"] = home
        application.Launch = Tour  # type: ignore[misc]
        application.run_application(Plan(quit_when_done=True))
