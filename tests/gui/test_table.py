"""The job table and the list of lanes, by clicks and keys, judged by the server's log."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from scheduler.api.commands import AddJobs, Move, Pause
from scheduler.api.selections import Ids
from scheduler.model.inputs import Input
from scheduler.model.wording import duration
from tests.support.programs import job_file
from tests.support.server import Reply
from tests.support.window import (
    CTRL,
    answer,
    click,
    drag,
    enter,
    finished,
    from_the_menu_bar,
    in_front,
    load,
    point_at,
    press_pause,
    select,
    until,
)


def numbered(server, count):
    return [{"id": f"j{n}", "url": f"{server.url}/{n}"} for n in range(count)]


async def shows(view, jobs):
    await until(lambda: view.table.model.jobs.tolist() == list(jobs))


def cell(view, row, column):
    return view.table.model.index(row, column).data()


def test_rows_are_dragged_marked_undone_and_redone(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, numbered(server, 5), slots=1)
        table = view.table.view
        height = table.rowHeight(0)
        await until(lambda: cell(view, 3, 0))
        drag(table.viewport(), QPoint(20, 3 * height + 9), QPoint(20, height))
        await shows(view, [0, 3, 1, 2, 4])
        await until(lambda: "▲" in cell(view, 1, 2))
        assert window.commands["undo"].text() == "&Undo move of 1 job"
        click(window.toolbar.widgetForAction(window.commands["undo"]))
        await shows(view, range(5))
        await until(lambda: cell(view, 3, 2) == "10")
        QTest.keyClick(window, Qt.Key.Key_Y, CTRL)
        await shows(view, [0, 3, 1, 2, 4])
        QTest.keyClick(table, Qt.Key.Key_Escape)
        drag(table.viewport(), QPoint(20, 9), QPoint(20, 9 * height))
        await shows(view, [3, 1, 2, 4, 0])
        select(view, 1)
        QTest.keyClick(window, Qt.Key.Key_Down, CTRL)
        await shows(view, [3, 2, 4, 0, 1])
        header = table.horizontalHeader()
        QTest.mouseClick(header.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(20, 5))
        await shows(view, range(5))
        drag(table.viewport(), QPoint(20, 3 * height + 9), QPoint(20, 0))
        assert "take the sort off" in await answer(window, "OK")
        click(view.filters.active["sort"])
        press_pause(window)
        await finished(view)

    in_window(scene)
    assert server.paths == ["/3", "/2", "/4", "/0", "/1"]


def test_under_the_pointer_rows_keep_their_places_until_the_operator_adds_jobs(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, numbered(server, 3))
        await point_at(view.table.view.viewport())
        urgent = [Input.of(job_file([{"url": server.url, "priority": 1}], "urgent.jsonl"))]
        await window.workspace.add(AddJobs(urgent), window)
        await shows(view, [3, 0, 1, 2])
        await view.run.apply(Move(Ids(["j2"]), to_front=True))  # as a terminal might
        view.table._find_again_at = 0
        view.table.catch_up()
        assert view.table._finding is None and view.table.model.jobs.tolist() == [3, 0, 1, 2]
        await point_at(view.banner)
        await shows(view, [2, 3, 0, 1])

    in_window(scene)


def test_a_customer_goes_to_the_front_and_undo_says_what_was_already_sent(in_window, serve):
    server = serve()

    async def scene(window):
        jobs = [f"{server.url}/{name}/{n}" for n in range(10) for name in ("bolt", "acme")]
        view = await load(window, jobs, slots=1, rates=["3/h"])
        QTest.keyClick(window, Qt.Key.Key_F, CTRL)
        enter(view.filters.search, "acme")
        await until(lambda: len(view.table.selected()) == 10)
        await until(lambda: view.filters.states["waiting"].text() == "Waiting 10")
        from_the_menu_bar(window, "Job", "Move to the front")
        press_pause(window)
        await until(lambda: view.run.snapshot.counts.succeeded == 3)
        from_the_menu_bar(window, "Edit", "Undo move of 10 jobs")
        await until(lambda: "3 had already" in window.statusBar().currentMessage())
        enter(view.limits.cards[None].fields["rates"], "none")
        await finished(view)

    in_window(scene)
    assert server.paths[:8] == [
        *(f"/acme/{n}" for n in range(3)),
        *(f"/bolt/{n}" for n in range(4)),
        "/acme/3",
    ]


def test_cancelling_counts_only_unfinished_jobs_and_is_undone(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, numbered(server, 50), slots=1, rates=["20/h"])
        press_pause(window)
        await until(lambda: view.filters.states["succeeded"].text() == "Done 20")
        QTest.keyClick(view.table.view, Qt.Key.Key_A, CTRL)
        QTest.keyClick(view.table.view, Qt.Key.Key_Delete)
        assert "Cancel 30 jobs?" in await answer(window, "Cancel them")
        await until(view.filters.states["cancelled"].isVisible)
        click(view.filters.states["cancelled"])
        await until(lambda: sorted(view.table.model.jobs) == list(range(20, 50)))
        await in_front(window)
        QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
        await shows(view, [])
        enter(view.limits.cards[None].fields["rates"], "none")
        await until(lambda: view.run.snapshot.counts.succeeded == 50)

    in_window(scene)
    assert server.paths == [f"/{n}" for n in range(50)]


def test_the_filter_of_a_failure_stays_visible_after_a_retry(in_window, serve):
    server = serve(lambda _: Reply(400 if len(server.log) < 3 else 200))

    async def scene(window):
        view = await load(window, numbered(server, 4), slots=1)
        press_pause(window)
        await finished(view)
        QTest.keyClick(window, Qt.Key.Key_3, CTRL)
        await until(view.failures.retry.isEnabled)
        click(view.failures._show)
        await until(lambda: len(view.table.model.jobs) == 2)
        from_the_menu_bar(window, "Run", "Retry the failures")
        await shows(view, [])
        chip = view.filters.active["failure_group"]
        assert chip.isVisible() and "400" in chip.text()
        assert view.table.view.empty_text == "No job matches the filters above."
        click(chip)
        await until(lambda: len(view.table.model.jobs) == 4)

    in_window(scene)


def test_times_fit_their_columns_and_the_tokens_field_keeps_its_place(in_window, serve):
    server, seen = serve(), set()

    async def scene(window):
        view = await load(window, [{"url": server.url, "tokens": 5}] * 3)
        table, field = view.table.view, view.limits.cards[None].fields["tokens"]
        assert table.columnWidth(5) > table.fontMetrics().horizontalAdvance(duration(3599)) + 8
        await until(field.isVisible)
        press_pause(window)
        await until(lambda: seen.add(field.isVisible()) or view.run.snapshot.state == "finished")
        await finished(view)
        view.limits.refresh()
        assert seen == {True} and field.isVisible()

    in_window(scene)


def test_choosing_a_lane_narrows_the_table_and_the_plots(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [{"url": server.url, "lane": name} for name in "abb" * 2])
        card = await until(lambda: view.limits.cards.get("b"))
        QTest.mouseClick(card, Qt.MouseButton.LeftButton, pos=QPoint(40, 14))
        await shows(view, [1, 2, 4, 5])
        await until(lambda: view.plots.plots["Queue depth"].gutter.value == "4")
        assert view.filters.active["lane"].isVisible()
        QTest.keyClick(card, Qt.Key.Key_Space)
        await shows(view, range(6))
        await until(lambda: view.plots.plots["Queue depth"].gutter.value == "6")

    in_window(scene)


def test_many_lanes_are_listed_with_those_in_trouble_first(in_window, serve):
    server = serve()

    async def scene(window):
        jobs = [{"url": f"{server.url}/{n}", "lane": f"host-{n}"} for n in range(300)]
        view = await load(window, jobs)
        lanes = view.limits.list
        await view.run.apply(Pause("host-250"))
        await until(lambda: lanes.page.lanes and lanes.page.lanes[0].name == "host-250")
        assert len(lanes.page.lanes) < 40 and len(view.limits.cards) == 1
        window.grab()
        QTest.keyClicks(lanes.search, "HOST-299")
        await until(lambda: lanes.page.total == 1)
        QTest.mouseClick(lanes.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(30, 8))
        await shows(view, [299])
        click((await until(lambda: view.limits.cards.get("host-299"))).pause)
        press_pause(window)
        await until(lambda: view.run.snapshot.counts.succeeded == 298)

    in_window(scene)
    assert {f"/{n}" for n in range(300)} - set(server.paths) == {"/250", "/299"}


def test_arrow_keys_go_through_a_long_list_of_lanes(in_window, serve):
    url = serve().url

    def in_view(lanes):
        return [lane.name for lane in lanes.page.lanes[: lanes.verticalScrollBar().pageStep()]]

    async def scene(window):
        view = await load(window, [{"url": url, "lane": f"host-{n:02}"} for n in range(30)])
        lanes = view.limits.list
        await until(lambda: lanes.page.total == 30)
        for key, rows in ((Qt.Key.Key_Down, range(10)), (Qt.Key.Key_Up, [*range(8, -1, -1), 0])):
            for row in rows:
                QTest.keyClick(lanes, key)
                assert view.limits.chosen == f"host-{row:02}"
                await shows(view, [row])
                await until(lambda: lanes.chosen in in_view(lanes))

    in_window(scene)
