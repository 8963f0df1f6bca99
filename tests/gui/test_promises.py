"""Nothing lost, nothing paid for twice and no key astray, as the window's user meets them."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QUrl
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from gui.app.recent import RecentRuns
from gui.common.async_dialogs import FormDialog, spawn
from gui.console.export import ExportDialog
from scheduler.api.commands import AddJobs as AddJobsCommand
from scheduler.api.commands import Pause
from scheduler.model.inputs import Input
from scheduler.system.clock import monotonic
from tests.support.batch import JOBS, SLOTS, Batch
from tests.support.batch_page import ask_a_model, leave_by, new_batch, shown_page
from tests.support.programs import job_file, sluiceway
from tests.support.server import RESET, Reply
from tests.support.window import (
    answer,
    click,
    dialog,
    enter,
    finished,
    load,
    offered,
    press_pause,
    session,
    until,
)


async def fill_in_prompt(window, name, address, key, provider):
    Path(name).write_text(f"prompt\nWhat is in {name}?\n")
    page = await new_batch(window, name)
    ask_a_model(page, address, "{{prompt}}", key, provider)
    await until(lambda: page.found.jobs and address in page.found.jobs[0].spec.url)
    return page


@pytest.mark.skipif(sys.platform == "win32", reason="only POSIX locks can be dropped by a close")
def test_recent_runs_and_export_leave_the_owners_locks_alone(in_window, serve):
    server = serve()
    another_reader = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA quick_check')"
    )

    async def scene(window):
        path = (await load(window, [server.url] * 3)).run.snapshot.path
        window.do("recent")
        await until(
            lambda: any(runs.isVisible() and runs.runs for runs in window.findChildren(RecentRuns))
        )
        (await dialog(window)).reject()
        window.do("export")
        click((await dialog(window, ExportDialog)).ok)
        await until(Path("jobs-results.jsonl").exists)
        log = Path(f"{path}-wal").stat().st_ino
        subprocess.run([sys.executable, "-c", another_reader, path], check=True)
        assert Path(f"{path}-wal").stat().st_ino == log

    in_window(scene)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be removed there")
def test_a_removed_run_file_holds_the_run_which_then_goes_on_in_its_copy(in_window, serve):
    server = serve(lambda _: Reply(delay=0.05))

    async def scene(window):
        view = await load(
            window, [{"url": f"{server.url}/{n}", "method": "POST"} for n in range(30)], slots=2
        )
        press_pause(window)
        await until(lambda: len(server.log) > 3)
        view.run.snapshot.path.unlink()
        await until(
            lambda: (
                view.banner.headline.text() == "Needs you" and not session(view).engine.in_flight
            )
        )
        assert "removed" in view.banner.text.text() and len(server.log) < 30
        click(view.banner.buttons[1])
        await finished(view)
        assert view.run.snapshot.path.exists() and len(set(server.paths)) == len(server.log) == 30

    in_window(scene)


def test_pause_and_resume_keep_the_servers_time_even_across_a_reopening(in_window, serve):
    server = serve(
        lambda _: Reply(429, headers={"retry-after": 120}) if len(server.log) == 1 else Reply()
    )

    def wait_left(window):
        return session(window.view).engine.core.run_wait(monotonic()).until - monotonic()

    async def scene(window):
        view = await load(window, [server.url])
        press_pause(window)
        await until(lambda: "is throttled" in view.banner.text.text())
        press_pause(window)
        await until(lambda: view.banner.headline.text() == "Paused")
        press_pause(window)
        await until(lambda: not session(view).engine.core.limiter.paused)
        assert len(server.log) == 1 and 60 < wait_left(window) < 121
        path = view.run.snapshot.path
        await window.workspace.close(asking=False)
        await window.workspace.open(path)
        await until(lambda: window.view.banner.headline.text() == "Paused")
        click(window.view.banner.buttons[1])
        await until(lambda: not session(window.view).engine.core.limiter.paused)
        assert len(server.log) == 1 and 60 < wait_left(window) < 121
        window.commands["lift_holds"].trigger()
        await finished(window.view)

    in_window(scene)


def test_a_mistyped_token_limit_fails_nothing(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [{"url": server.url, "tokens": 500}] * 20, tokens=["90000/min"])
        await until(lambda: None in view.limits.cards)
        enter(view.limits.cards[None].fields["tokens"], "90/min")
        press_pause(window)
        await until(lambda: "more than the whole limit of 90/min" in view.banner.text.text())
        assert not server.log and not view.run.snapshot.counts.active
        path = view.run.snapshot.path
        await window.workspace.close(asking=False)
        assert (
            "Raise the limit" in (await asyncio.to_thread(sluiceway, "resume", path, status=3)).said
        )
        await asyncio.to_thread(sluiceway, "resume", path, "--tokens", "90000/min")
        assert len(server.log) == 20

    in_window(scene)


@pytest.mark.parametrize("button", ["start", "try_button"])
def test_sending_the_input_of_an_unfinished_run_offers_that_run(in_window, serve, button):
    (batch := Batch(serve)).crash(None)

    async def scene(window):
        click(getattr(await new_batch(window, batch.file), button))
        assert "40 of 60" in await answer(window, "Open that run")
        await until(lambda: window.view and window.view.run.snapshot.counts.total == JOBS)
        press_pause(window)
        await until(lambda: not session(window.view).engine.core.unfinished)
        batch.assert_sent_once_each()

    in_window(scene)


def test_a_run_without_its_log_opens_only_after_a_warning(in_window, serve):
    batch = Batch(serve)
    sluiceway("run", batch.file, "--trial", SLOTS, "--run-file", "r", status=3)

    async def scene(window):
        await window.workspace.open(Path("r"))
        await asyncio.to_thread(subprocess.run, ["cp", "r", "copy"], check=True)
        await window.workspace.close(asking=False)
        opening = spawn(window.workspace.open(Path("copy")))
        assert "copy-wal" in await answer(window, "Open it as it is")
        await opening
        await until(lambda: f"{JOBS - SLOTS} jobs" in window.view.banner.text.text())
        await offered(window, "Send them again")

    in_window(scene)


def test_cancelling_during_its_commit_keeps_the_jobs_with_their_settings(in_window, serve):
    server = serve()

    async def scene(window):
        writer = (run := (await window.workspace.need_run()).control.session).recorder.writer
        page = await new_batch(window, job_file([server.url] * 5))
        page.editor.form.headers.setPlainText("X-Batch: one")
        put_sources = writer.put_sources

        def cancel_at_the_commit(rows):
            put_sources(rows)
            page.findChild(FormDialog).reject()

        writer.put_sources = cancel_at_the_commit
        await leave_by(window, page.add_paused)
        await until(lambda: run.total == 5)
        await until(lambda: any("too late to cancel" in each.text for each in run.recorder.events))
        assert run.engine.settings.headers == {"X-Batch": "one"}

    in_window(scene)


@pytest.mark.parametrize("provider", ["openai-compatible", "azure"])
def test_two_batches_for_two_addresses_each_send_their_own_key(in_window, serve, provider):
    servers = {"first key": serve(), "second key": serve()}

    async def scene(window):
        for number, (key, server) in enumerate(servers.items(), 1):
            page = await fill_in_prompt(window, f"{number}.csv", server.url, key, provider)
            await leave_by(window, page.add_paused)
        press_pause(window)
        await finished(window.view)

    in_window(scene)
    for key, server in servers.items():
        [request] = server.log
        assert (request.headers.get("api-key") or request.headers["authorization"]).endswith(key)


def test_a_try_and_a_new_base_url_do_not_take_the_runs_key_elsewhere(in_window, serve):
    home, elsewhere = serve(), serve()

    async def scene(window):
        await load(window, [home.url], headers={"Authorization": "Bearer abc"})
        page = await new_batch(window, job_file([elsewhere.url], "more.jsonl"))
        click(page.try_button)
        await until(lambda: "would go to both" in page.footer.problem.text())
        page.editor.form.base_url.setText(elsewhere.url)
        click(page.start)
        await until(lambda: "belongs to" in page.footer.problem.text())
        assert not elsewhere.log

    in_window(scene)


def test_a_try_is_paid_from_the_budget(in_window, serve):
    server = serve()

    async def scene(window):
        run = (await load(window, [server.url] * 9, budget=2, prices={"per_request": 1})).run
        page = await new_batch(window, job_file([f"{server.url}/{n}" for n in range(3)], "more"))
        click(page.try_button)
        await until(lambda: "2 of 3 are back. Held back by the budget" in page.frame.status.text())
        await window.workspace.close(asking=False)
        await asyncio.to_thread(sluiceway, "resume", run.snapshot.path, status=3)
        assert len(server.log) == 2

    in_window(scene)


def test_the_demos_file_is_kept_once_it_holds_the_users_jobs(in_window, serve):
    async def scene(window):
        await window.workspace.start_demo()
        await (run := window.workspace.run).apply(Pause())
        await run.apply(AddJobsCommand([Input.of(job_file([serve().url]))]))
        await window.workspace.close(asking=False)
        assert run.snapshot.path.exists()

    in_window(scene)


def test_a_file_opened_from_finder_is_offered(in_window, serve):
    async def scene(window):
        app, path = QApplication.instance(), Path(job_file([serve().url])).absolute()
        app.sendEvent(
            app, QFileOpenEvent(QUrl.fromLocalFile(str(path)))
        )  # before the window listens
        app.open_files_with(window.offer_files)
        try:
            page = await shown_page(window)
            await until(lambda: page.found.good == 1)
        finally:
            app.open_files_with(None)

    in_window(scene)


@pytest.mark.parametrize("first_key", ["", "Authorization: Bearer first"])
def test_a_second_batchs_key_never_goes_with_the_first_batchs_jobs(in_window, serve, first_key):
    server = serve()

    async def add(window, name, key):
        page = await new_batch(window, job_file([f"{server.url}/{name}"], name))
        page.editor.form.headers.setPlainText(key)
        click(page.add_paused)
        return page

    async def scene(window):
        await add(window, "first", first_key)
        await until(lambda: not window.batch.page)
        page = await add(window, "second", "Authorization: Bearer second")
        await until(lambda: "a lane of their own" in page.footer.problem.text())
        page.editor.options.lane.setText("second account")
        await leave_by(window, page.add_paused)
        press_pause(window)
        await finished(window.view)

    in_window(scene)
    assert {request.path: request.headers.get("authorization", "") for request in server.log} == {
        "/first": first_key.partition(": ")[2],
        "/second": "Bearer second",
    }


def test_a_second_address_needs_a_key_of_its_own(in_window, serve):
    async def scene(window):
        page = await fill_in_prompt(window, "1.csv", serve().url, "first key", "azure")
        await leave_by(window, page.add_paused)
        page = await fill_in_prompt(window, "2.csv", serve().url, "second key", "azure")
        page.editor.form.server.key.clear()
        click(page.start)
        await until(lambda: "API key for this address" in page.footer.problem.text())

    in_window(scene)


def test_retrying_a_group_of_unknown_jobs_asks_first(in_window, serve):
    server = serve(lambda _: RESET)

    async def scene(window):
        view = await load(window, [{"url": server.url, "method": "POST"}])
        press_pause(window)
        await offered(window, "Send them again")
        window.do("tab_2")
        failures = view.tabs.current
        await until(lambda: failures.listing.topLevelItemCount() and failures.retry.isEnabled())
        click(failures.retry)
        assert "may already have taken effect" in await answer(window, "Cancel")
        await until(
            lambda: (
                not window.findChildren(QMessageBox)
                or not window.findChild(QMessageBox).isVisible()
            )
        )
        assert len(server.log) == 1 and not session(view).engine.core.unfinished

    in_window(scene)
