"""Remakes the manual's pictures. Run it on a display of 1920x1080, such as Xvfb's."""

import asyncio
import os
import tempfile
from contextlib import closing
from pathlib import Path

from gui.app import application
from gui.app.window import MainWindow
from gui.common.theme import theme
from gui.common.widgets import choose
from scheduler.api.commands import AddJobs, Move, SetLimits
from scheduler.api.plan import Plan
from scheduler.api.queries import Stopped
from scheduler.api.selections import Filter
from scheduler.model.inputs import Input, ReadOptions
from scheduler.practice.demo import DemoServer

IMAGES = Path(__file__).parent / "images"


async def save(window: MainWindow, name: str) -> None:
    await asyncio.sleep(1.5)
    window.grab().save(str(IMAGES / f"{name}.png"))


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


async def sweep(window: MainWindow) -> None:
    with closing(DemoServer(("--capacity", "8", "--latency", "45ms-55ms"))) as server:
        view = window.show_load_view()
        view.form.target.setText(server.url)
        choose(view.form.model, "slots")
        view.form.edits["duration"].setText("2s")
        await view.begin(ReadOptions(), confirm=False)
        await save(window, "load")


class Tour(application.Launch):
    async def _carry_out(self) -> None:
        for scene in (demo, diagnosis, sweep):
            await scene(self.window)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["SLUICEWAY_HOME"] = home
        application.Launch = Tour  # type: ignore[misc]
        application.run_application(Plan(quit_when_done=True))
