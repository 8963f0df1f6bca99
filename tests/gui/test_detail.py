"""The detail pane: what it says, and that it stays small and quick however large the job."""

import sys
from collections import deque
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextOption
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gui.common.text_view import Passage, TextView
from gui.common.theme import theme
from gui.console.detail import Detail
from gui.console.full_view import FullView
from scheduler.api.commands import Resume
from scheduler.api.plan import Plan
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec
from scheduler.model.terminal_text import plain
from scheduler.session import details
from tests.support.outputs import COSTLY
from tests.support.programs import job_file
from tests.support.server import Reply
from tests.support.window import (
    carry_out,
    click,
    finished,
    load,
    press_pause,
    session,
    until,
)

HEX = "0123456789abcdef" * 2**15
ANYWHERE = QTextOption.WrapMode.WrapAnywhere


async def show(pane, job, words):
    pane.show_job(job)
    await until(lambda: pane.refresh() or (pane._detail and words in pane.toPlainText()))


def pane_of(view):
    pane = Detail(view.run)
    pane.resize(320, 150)
    pane.show()
    return pane


async def run_python(window, program, **settings):
    Path("program.py").write_text(program)
    jobs = Input.of(job_file([{"command": [sys.executable, "-Su", "program.py"]}]))
    settings["retries"] = 0
    await carry_out(window, Plan([jobs], ReadOptions(allow_commands=True), settings=settings))
    await window.view.run.apply(Resume())
    return pane_of(window.view)


def colour_of(view, word):
    found = view.document().find(word)
    at = found.selectionStart() - found.block().position()
    ranges = found.block().layout().formats()
    looks = [r.format for r in ranges if 0 <= at - r.start < r.length]
    inks = [look.foreground() for look in looks if look.foreground().style().value]
    return inks[-1].color() if inks else None


def top_line(view):
    return view.firstVisibleBlock().text()


def test_a_huge_job_is_shown_in_part_with_its_long_words_wrapped_anywhere(in_window, serve):
    replies = {
        "/hex": (HEX * 6).encode(),
        "/answer": {"choices": [{"message": {"content": HEX}}]},
        "/lines": b"a\n" * 100_000,
        "/prose": b"some words " * 10_000,
        "/ok": b"ok",
    }
    server = serve(lambda request: Reply(body=replies[request.path]))
    jobs = [{"url": server.url + path} for path in replies]
    jobs[-1]["body"] = HEX

    async def scene(window):
        view = await load(window, jobs)
        press_pause(window)
        await finished(view)
        run, pane, modes, fetched = session(view), Detail(view.run), [], []

        def measure(_, row):
            fetched.extend(len(cell) for cell in row if isinstance(cell, bytes))
            return row

        run.file.db.row_factory = measure
        for job in range(len(jobs)):
            await show(pane, job, "Done")
            click(pane.pages["request" if job == len(replies) - 1 else "reply"])
            await until(lambda: "bytes in all" in pane.toPlainText())
            assert pane.text.blockCount() < 1100
            modes.append(pane.text.wordWrapMode() == ANYWHERE)
        run.file.db.row_factory = None
        assert modes == [True, True, False, False, True]
        assert not any(fetched)

    in_window(scene)


@pytest.mark.parametrize("offset", [19_990, 31_990])
def test_only_the_start_of_a_huge_request_is_masked_and_no_secret_is_cut(monkeypatch, offset):
    masker, sizes, secret = Masker(), [], "s3cr3t-" + "v" * 40
    masker.learn(secret)
    mask = masker.credentials
    monkeypatch.setattr(masker, "credentials", lambda text: sizes.append(len(text)) or mask(text))
    body = (f"{secret} " * 1000)[: offset // 48 * 48].ljust(offset) + secret + HEX
    text = details.request_text(JobSpec(url="http://localhost/", body=body), masker)
    assert text.startswith("POST http://localhost/") and "s3c" not in text
    assert max(sizes) < 50_000


def test_only_the_end_of_live_output_is_joined():
    pieces = deque([HEX] * 1000 + ["a\n" * 5000 + "end"])
    text = details._arriving(pieces, Masker())
    assert text.endswith("end") and text.count("\n") < 1000
    assert len(pieces) > 990


def test_a_summary_comes_first_and_the_rest_on_request(in_window, serve):
    document = {"name": "\N{WATER WAVE} weir", "height": 2.5, "open": True}
    server = serve(
        lambda request: (
            Reply(400, {"message": "<b>no</b>"})
            if request.path == "/bad"
            else Reply(body=document, headers={"x-gauge": "7"})
        )
    )

    async def scene(window):
        bad = {"url": f"{server.url}/bad", "headers": {"api-key": "typed123"}}
        view = await load(window, [server.url, bad])
        pane, closings = pane_of(view), []
        await show(pane, 1, "1 job ahead of it")
        assert pane.toPlainText().startswith("1:2: Waiting\nWhy it waits\n")
        click(pane.pages["reply"])
        assert "Nothing has come back" in pane.toPlainText()
        click(pane.pages["summary"])
        press_pause(window)
        await show(pane, 1, "Failed")
        _, facts, *problem = pane.toPlainText().splitlines()
        assert facts.startswith("Status 400 · took ") and facts.endswith(" · 1 try")
        assert problem == ["Problem", "400 Bad Request: <b>no</b>"]
        click(pane.pages["request"])
        assert "api-key: ***" in pane.toPlainText()
        click(pane.pages["summary"])
        await show(pane, 0, "Done")
        assert "x-gauge" not in pane.toPlainText()
        for mode in ("dark", "light"):
            theme.apply(mode)
            inks = {'"name"': "blue", 'r"': "green", "2.5": "amber", "true": "purple"}
            for word, ink in inks.items():
                await until(lambda word=word, ink=ink: colour_of(pane.text, word) == theme[ink])
        for page, words in (("headers", "x-gauge: 7"), ("attempts", "succeeded 200")):
            click(pane.pages[page])
            assert words in pane.toPlainText() and not pane.text.textCursor().hasSelection()
        assert pane.height() == 150 and pane.minimumSizeHint().width() < 360
        pane.closed.connect(lambda: closings.append(pane.job))
        click(pane.close_button)
        assert closings == [0]
        pane.show_job(None)
        assert pane.toPlainText() == ""

    in_window(scene)


def test_a_commands_output_is_followed_at_full_size_in_colour(in_window):
    program = r"""
import os, sys, time
def wait(name):
    while not os.path.exists(name):
        time.sleep(0.01)
print("\x1b]0;title\x07\x1b[32mPASSED\x1b[0m")
print(os.environ["API_KEY"].replace("-", "\x1b[1m-\x1b[m"))
print(*(f"line {n}" for n in range(200)), sep="\n")
wait("more")
print(*(f"\r\x1b[K{n}%" for n in range(101)), sep="")
wait("end")
print(*(f"filler {n}" for n in range(6000)), "the last word", sep="\n")
sys.exit("\x1b[1;31mboom\x1b[0m")
"""

    async def scene(window):
        pane = await run_python(window, program, env={"API_KEY": "s3cr3t-v4lu3-0f-a-k3y"})
        await show(pane, 0, "line 199")
        click(pane.enlarge)
        click(pane.enlarge)
        [full] = pane.findChildren(FullView)
        text, bar = full.text, full.text.verticalScrollBar()
        assert not full.isModal() and "\nPASSED\n***\n" in text.toPlainText()
        await until(lambda: colour_of(text, "PASSED") == theme["green"])
        Path("more").touch()
        await until(lambda: "line 199\n100%" in text.toPlainText())
        assert bar.value() == bar.maximum() > 0
        QTest.keyClicks(full.sought, "LINE 19")
        assert (full.found.text(), text.textCursor().selectedText()) == ("1 of 11", "line 19")
        click(full.previous)
        assert full.found.text() == "11 of 11"
        for _ in range(2):
            QTest.keyClick(full.sought, Qt.Key.Key_Return)
        assert full.found.text() == "2 of 11" and full.isVisible()
        top = top_line(text)
        # A look during the flood would show only the live tail, which has lost that line.
        full._timer.stop()
        full._fetcher.stop()
        Path("end").touch()
        await finished(window.view)
        full._timer.start()
        await until(lambda: text.toPlainText().endswith("the last word\n\nError output\nboom"))
        assert top_line(text) == top and "bytes in all" in text.toPlainText()
        click(full.copy)
        assert QApplication.clipboard().text() == "line 19"
        QTest.keyClicks(full.sought, "x")
        assert full.found.text() == "Not found"
        click(full.copy)
        assert QApplication.clipboard().text() == text.toPlainText()
        assert "s3cr3t" not in text.toPlainText()
        await show(pane, 0, "Problem\nexit code 1: boom")
        click(pane.pages["attempts"])
        click(pane.enlarge)
        [attempts] = (each for each in pane.findChildren(FullView) if each is not full)
        assert attempts.text.toPlainText() == pane.text.toPlainText() != ""
        pane.stop()
        assert not full.isVisible()

    in_window(scene)


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\x1b[32mok\x1b[0m\r\nnext\r\n", "ok\nnext\n"),
        ("10%\r50%\r100%\r", "100%"),
        ("working\r\x1b[K\ndone", "\ndone"),
        ("a\x1b[2K\x1b[1Gb", "b"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\nend", "a 2\nb 2\nend"),
        ("a 1\nb 1\n\x1b[2Aa 2\x1b[2Bend", "a 2\nb 1\nend"),
        ("\x1b]0;title\x07\x1b]8;;http://a/\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b[?25l\x1b(B\x1b7\x1b[4:3mtext\x1b[?25h\a", "text"),
        ("|\b/\b-\bdone\tN\bN", "done\tN"),
        ("cut short \x1b[38;5", "cut short "),
    ],
)
def test_output_is_shown_as_a_terminal_would_leave_it(output, shown):
    assert plain(output) == shown


def test_a_selection_and_the_scroll_position_outlast_changes_around_them(in_window):
    def lines(first, last, clock):
        numbered = (f"\N{WATER WAVE} line {n}" for n in range(first, last))
        return [Passage(f"{clock} s so far"), Passage("\n".join(numbered))]

    async def scene(window):
        view = TextView("Output")
        view.show()
        view.show_passages(lines(0, 1000, 1), "job")
        assert view.find("line 999")
        view.verticalScrollBar().setValue(500)
        top = top_line(view)
        view.show_passages(lines(300, 1300, 10), "job", follow=True)
        assert view.toPlainText() == "\n".join(each.text for each in lines(300, 1300, 10))
        assert (top_line(view), view.textCursor().selectedText()) == (top, "line 999")
        view.show_passages(lines(0, 1000, 1), "another job")
        assert top_line(view) == "1 s so far" and not view.textCursor().hasSelection()

    in_window(scene)


def test_the_work_of_showing_any_output_is_bounded(in_window, monkeypatch):
    read, settled = [], details.settled
    monkeypatch.setattr(details, "settled", lambda text: read.append(len(text)) or settled(text))

    async def scene(window):
        view = TextView("Output")
        for name, output in COSTLY.items():
            for data in (output.encode(), output[999:].encode()):
                read.clear()
                text = details._output(data, len(data), Masker())
                view.show_passages([Passage(text)], name, follow=True)
                await until(lambda: not view._next_slice.isActive())
                blocks = map(view.document().findBlockByNumber, range(view.blockCount()))
                assert 0 < sum(read) <= 80_000 < len(data), name
                assert len(text) < 20_100 and view.blockCount() <= 1001, name
                assert max(len(block.layout().formats()) for block in blocks) <= 200, name

    in_window(scene)
