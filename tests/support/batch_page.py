"""The New batch page for the window's tests: opening it, a model to ask, and counted clicks."""

import asyncio
import json
from pathlib import Path

import openpyxl
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.batch.new_batch import NewBatch
from gui.common.widgets import choose
from scheduler.api.answers import State
from scheduler.model.inputs import Input
from tests.support.server import Reply
from tests.support.window import click, until

SUBJECTS = ("Charged twice", "Export stops halfway", "Add two more seats", "Hello?")


class Hand:
    """Types into whatever has the keyboard, and counts every press of a mouse button."""

    def __init__(self):
        self.clicks, self.typed = 0, ""

    def click(self, widget):
        assert widget.isEnabled() and not widget.visibleRegion().isEmpty()
        self.clicks += 1
        click(widget.viewport() if hasattr(widget, "viewport") else widget)

    def choose(self, listing, index):
        self.clicks += 1
        at = listing.visualRect(index).center()
        QTest.mouseMove(listing.viewport(), at)
        QTest.mouseClick(listing.viewport(), Qt.MouseButton.LeftButton, pos=at)

    def type(self, text):
        self.typed += text
        for letter in text:
            key = {"\t": Qt.Key.Key_Tab, "\n": Qt.Key.Key_Return}.get(letter, letter)
            QTest.keyClick(QApplication.focusWidget(), key)


def tickets(name, count, first=1001):
    book = openpyxl.Workbook()
    book.active.title = "Tickets"
    book.active.append(["Ticket", "Region", "Subject", "Body"])
    for number in range(first, first + count):
        book.active.append([number, "eu", SUBJECTS[number % 4], f"About order {number}."])
    book.create_sheet("Notes").append(["Made-up data."])
    book.save(name)
    return Path(name)


def prompts_in(server):
    bodies = (json.loads(each.body) for each in server.log if each.method == "POST")
    return [body["messages"][-1]["content"] for body in bodies]


def model(request):
    """It cannot classify a greeting, unless the prompt says what to do with one."""
    if request.method == "GET":
        return Reply(body={"data": [{"id": "small-chat"}]})
    prompt = json.loads(request.body)["messages"][-1]["content"]
    category = "billing" if "Charged" in prompt else "other" if "Hello" in prompt else "bug"
    text = json.dumps({"category": category, "urgency": "low", "summary": "A ticket."})
    if "Hello" in prompt and "greeting" not in prompt:
        text = "Sorry, I cannot classify this."
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return Reply(
        body={"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 20}}
    )


async def shown_page(window, kind=NewBatch):
    await until(lambda: isinstance(window.pages.currentWidget(), kind))
    return window.batch.page


async def new_batch(window, *names):
    await window.workspace.offer([Input.of(str(name)) for name in names])
    page = await shown_page(window)
    await until(lambda: not names or page.found.format or page.found.error)
    return page


def form_for(page, kind):
    click(page.editor.kinds.chips[kind])
    return page.editor.form


def ask_a_model(page, address, prompt, key="", provider="openai-compatible"):
    form = form_for(page, "model")
    choose(form.server.provider, provider)
    form.server.address.setText(address)
    form.server.key.setText(key)
    form.model.setEditText("small-chat")
    form.prompt.setPlainText(prompt)
    return form


def items(name="items.csv", count=12, first=1):
    rows = "".join(f"{n},item {n}\n" for n in range(first, first + count))
    Path(name).write_text(f"sku,title\n{rows}")
    return name


async def calling(window, server, name="items.csv", path="/a/{{sku}}"):
    page = await new_batch(window, name)
    await until(lambda: page.data.table)
    form_for(page, "request").url.setText(server.url + path)
    return page


async def moved(window, page):
    """The page that has taken this one's place, for another run."""
    await until(lambda: window.batch.page not in (None, page) and window.batch.page.data.table)
    await until(lambda: not window.workspace.pages._opening.locked())
    return window.batch.page


async def acted(page):
    """Once what was clicked has been done, or refused."""
    await asyncio.wait_for(asyncio.gather(*page._acting.values()), 40)


async def tried(page, press=click):
    """Press Try, and give the page's verdict once the rows are back."""
    await until(page.try_button.isEnabled)
    press(page.try_button)
    await acted(page)
    trials, going = page.trials, (State.QUEUED, State.RUNNING, State.BACKOFF)
    await until(lambda: all(row.state not in going for row in trials.rows.values()))
    return page.frame.status.text()


async def leave_by(window, button, press=click):
    press(button)
    await until(lambda: window.batch.page is None)
    return window.view
