"""The limits and pauses of the console, by clicks and keys, judged by the server's log."""

import asyncio
import time

import pytest
import shiboken6
from PySide6.QtCore import Qt, QTime
from PySide6.QtTest import QTest

from gui.console.limit_field import stepped
from gui.settings.lane_settings import LaneSettingsDialog
from gui.settings.schedule import ScheduleDialog
from gui.settings.timed import LimitFor, PauseFor, next_occurrence
from scheduler.model.events import Event
from tests.support.forms import tick, type_in
from tests.support.server import ARRIVAL_MARGIN, Reply, fullest
from tests.support.window import (
    CTRL,
    click,
    dialog,
    enter,
    finished,
    from_the_menu_bar,
    headline,
    in_front,
    load,
    offered,
    pick_from_menu,
    press_pause,
    session,
    until,
)

STARTS = {
    "toolbar": press_pause,
    "banner": lambda window: click(window.view.banner.buttons[1]),
    "keys": lambda window: QTest.keyClick(window, Qt.Key.Key_P, CTRL),
    "menu": lambda window: from_the_menu_bar(window, "Run", "Start"),
}


async def has_stopped_at(view, server, count):
    """Nothing is in flight, and the dispatcher has a reason to start no more."""
    await until(lambda: view.run.snapshot.counts.ended >= count)
    await until(lambda: not session(view).engine.in_flight and view.run.snapshot.waiting_for)
    assert len(server.log) == count


@pytest.mark.parametrize(
    ("way", "typed"),
    [("toolbar", "5/min"), ("banner", "5 per minute"), ("keys", "5 rpm"), ("menu", "5 an hour")],
)
def test_a_rate_that_is_shown_binds_at_any_start(in_window, serve, way, typed):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 30)
        await offered(window, "Start")
        field = view.limits.cards[None].fields["rates"]
        click(field)
        QTest.keyClicks(field, typed)
        STARTS[way](window)
        await has_stopped_at(view, server, 5)
        await until(lambda: view.banner.text.text().startswith("At the run's limit of 5/"))
        assert headline(window) == "Running"

    in_window(scene)


def test_a_bad_entry_stops_start_and_leaving_a_field_applies_it(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 9)
        card = view.limits.cards[None]
        click(card.fields["rates"])
        QTest.keyClicks(card.fields["rates"], "50 per fortnite")
        press_pause(window)
        await until(lambda: "Nothing was started" in window.statusBar().currentMessage())
        assert card.fields["rates"].property("bad") and "No limit is set" in card.hint.text()
        assert view.run.snapshot.is_paused and not server.log
        type_in(card.fields["rates"], "3/h")
        await until(lambda: "Up to 3 can start at once" in card.hint.text())
        QTest.keyClick(card.fields["rates"], Qt.Key.Key_Tab)
        await until(lambda: view.run.snapshot.limits.limits.rates == ["3/h"])
        press_pause(window)
        await has_stopped_at(view, server, 3)
        QTest.keyClick(card.fields["rates"], Qt.Key.Key_Up)
        await has_stopped_at(view, server, 4)
        QTest.keyClick(window, Qt.Key.Key_Z, CTRL)
        await until(lambda: card.fields["rates"].text() == "3/h")
        assert "1 request was sent at the higher rate" in window.statusBar().currentMessage()
        from_the_menu_bar(window, "Edit", "Redo the run's rate")
        await until(lambda: card.fields["rates"].text() == "4/h")
        await in_front(window)
        QTest.keyClick(window, Qt.Key.Key_L, CTRL)
        assert window.focusWidget() is card.fields["slots"]
        enter(card.fields["rates"], "no limit")
        await finished(view)

    in_window(scene)


@pytest.mark.parametrize(
    ("text", "steps", "then"),
    [
        ("600/min", 1, "610/min"),
        ("100/min", -1, "99/min"),
        ("1", -10, "1"),
        ("$0.004", 1, "$0.005"),
        ("90k/min", 10, "100k/min"),
        ("none", 1, "none"),
    ],
)
def test_arrow_keys_step_the_second_digit(text, steps, then):
    assert stepped(text, steps) == then


@pytest.mark.repeat_after_stall(ARRIVAL_MARGIN)
def test_spreading_evenly_paces_the_requests_and_the_status_is_steady(in_window, serve):
    server, said = serve(), set()

    async def scene(window):
        view = await load(window, [server.url] * 50, rates=["20/s"])
        tick(view.limits.cards[None].spread)
        await until(lambda: view.run.snapshot.limits.limits.burst == 1)
        press_pause(window)
        await until(lambda: "20/s" in view.banner.text.text())
        await until(lambda: said.add(view.banner.text.text()) or len(server.log) > 40)

    in_window(scene)
    assert said == {"At the run's limit of 20/s."} and fullest(server.times, 0.25) <= 6


def test_the_budgets_button_opens_on_the_budget(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 9, budget=0.002, prices={"per_request": 0.001})
        press_pause(window)
        click(await offered(window, "Change the budget…"))
        assert headline(window) == "Needs you" and len(server.log) == 2
        await until(lambda: "budget" in [each.binding for each in view.plots.strip.stretches])
        opened = await dialog(window, LaneSettingsDialog)
        assert opened.focusWidget() is opened.editors["budget"].widget
        enter(opened.focusWidget(), "$0.004")
        await has_stopped_at(view, server, 4)
        await until(lambda: view.limits.cards[None].fields["budget"].text() == "$0.004")

    in_window(scene)


def test_a_pause_for_a_while_counts_down_and_ends_by_itself(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [server.url] * 3)
        click(window.toolbar.pause_for)
        pick_from_menu("Pause for 10 minutes")
        await until(lambda: "9 min 5" in view.banner.text.text())
        click(window.toolbar.pause_for)
        pick_from_menu("Pause for a while…")
        opened = await dialog(window, PauseFor)
        QTest.keyClicks(opened.when.amount, "1")
        QTest.keyClick(opened.when.unit, Qt.Key.Key_Up)
        began = time.time()
        click(opened.ok)
        await finished(view)
        assert server.times[0] >= began + 1

    in_window(scene)


def test_a_lanes_limit_for_a_while_says_so_and_goes_back(in_window, serve):
    server = serve()

    async def scene(window):
        jobs = [{"url": server.url, "lane": "crm"}] * 20
        view = await load(window, jobs, lanes={"crm": {"rates": ["2/h"]}})
        card = await until(lambda: view.limits.cards.get("crm"))
        press_pause(window)
        await has_stopped_at(view, server, 2)
        click(card.more)
        pick_from_menu("Change a limit for a while…")
        opened = await dialog(window, LimitFor)
        click(opened.ok)
        await until(lambda: "the limits already" in opened.problem.text())
        type_in(opened.fields["rates"], "5/h")
        opened.when.time.setTime(QTime.currentTime().addSecs(7200))
        click(opened.ok)
        await has_stopped_at(view, server, 5)
        await until(lambda: "2/h" in card.timed.text() and card.fields["rates"].text() == "5/h")
        click(card.more)
        pick_from_menu("Go back to the usual limits now")
        await until(lambda: card.fields["rates"].text() == "2/h" and not card.timed.isVisible())

    in_window(scene)


def test_until_a_time_of_day_allows_for_daylight_saving(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be set")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        evening = time.mktime((2027, 3, 27, 22, 0, 0, 0, 0, -1))
        hours = (next_occurrence(7, 0, evening) - evening) / 3600
    time.tzset()
    assert hours == 8


def test_an_event_that_arrives_late_does_not_replace_the_answer_to_a_command(in_window):
    async def scene(window):
        window.messages.show_answer("Nothing was started")
        window.messages.show_event(Event(time.time() - 1, "operator", "Added 9 jobs"))
        assert window.messages.currentMessage() == "Nothing was started"
        window.messages.show_event(Event(time.time() + 1, "system", "a: Answering again"))
        assert window.messages.currentMessage() == "a: Answering again"

    in_window(scene)


def test_the_schedule_is_edited_and_the_lane_says_that_it_is_in_force(in_window, serve):
    server = serve()

    async def scene(window):
        view = await load(window, [{"url": server.url, "lane": "crm"}] * 9)
        click(view.limits.edit_schedule)
        opened = await dialog(window, ScheduleDialog)
        click(opened.add)
        entry, spare = opened.entries
        click(spare.remove)
        click(opened.ok)
        await until(lambda: "Entry 1: give it a limit" in opened.problem.text())
        for box, hours in ((entry.start, -1), (entry.end, 2)):
            box.setTime(QTime.currentTime().addSecs(3600 * hours))
        QTest.keyClick(entry.lane, Qt.Key.Key_Down)
        type_in(entry.fields["slots"], "0")
        click(opened.ok)
        await until(lambda: "at least 1" in opened.problem.text())
        type_in(entry.fields["slots"], "")
        type_in(entry.fields["rates"], "4 per hour")
        click(opened.ok)
        await until(lambda: "chedule" in view.limits.cards["crm"].timed.text())
        assert view.limits.schedule.text().startswith("Until ")
        press_pause(window)
        await has_stopped_at(view, server, 4)
        from_the_menu_bar(window, "Run", "Schedule…")
        opened = await dialog(window, ScheduleDialog)
        click(opened.entries[0].remove)
        click(opened.ok)
        await finished(view)

    in_window(scene)


def two_lanes(good, bad, count=200):
    return [{"url": good.url, "lane": "good"}, {"url": bad.url, "lane": "bad"}] * count


def test_a_lane_held_on_a_401_leads_and_a_new_key_lifts_it(in_window, serve):
    good = serve()
    bad = serve(lambda request: Reply(200 if "new" in request.headers["authorization"] else 401))

    async def scene(window):
        lanes = {
            "good": {"rates": ["20/s"], "burst": 1},
            "bad": {"slots": 1, "headers": {"Authorization": "Bearer old"}},
        }
        view = await load(window, two_lanes(good, bad), lanes=lanes)
        press_pause(window)
        new_key = await offered(window, "New key…")
        assert headline(window) == "Needs you" and view.banner.text.text().startswith("bad is held")
        await until(lambda: len(good.log) > 20)
        assert "ends" not in window.toolbar.progress_text.text()
        assert view.limits.cards["bad"].y() < view.limits.cards["good"].y()
        click(new_key)
        [edit] = (await dialog(window)).edits.values()
        enter(edit, "Bearer new")
        await until(lambda: sum(each.status == 200 for each in bad.log) == 200)

    in_window(scene)


def test_a_paused_lane_leads_and_promises_no_finish(in_window, serve):
    good, bad = serve(), serve()

    async def scene(window):
        view = await load(window, two_lanes(good, bad), lanes={"good": {"rates": ["20/s"]}})
        click((await until(lambda: view.limits.cards.get("bad"))).pause)
        press_pause(window)
        resume = await offered(window, "Resume the lane")
        await until(lambda: len(good.log) > 20)
        assert headline(window) == "Paused" and "bad is paused" in view.banner.text.text()
        assert "ends" not in window.toolbar.progress_text.text() and not bad.log
        click(resume)
        await until(lambda: len(bad.log) == 200)

    in_window(scene)


@pytest.mark.parametrize(
    ("refusal", "words"),
    [(Reply(503), "not answering"), (Reply(429, headers={"retry-after": 600}), "throttled")],
)
def test_pausing_a_troubled_lane_and_lifting_its_hold_are_separate(
    in_window, serve, refusal, words
):
    good, replies = serve(), [refusal]
    bad = serve(lambda _: replies[-1])

    async def scene(window):
        lanes = {"good": {"rates": ["20/s"], "burst": 1}, "bad": {"slots": 1}}
        view = await load(window, two_lanes(good, bad), lanes=lanes)
        press_pause(window)
        await until(lambda: f"bad is {words}" in view.banner.text.text())
        card = view.limits.cards["bad"]
        await until(lambda: words in card.state.text().lower())
        assert card.pause.text() == "Pause"
        if refusal.status == 503:
            assert headline(window) == "Needs you" and not view.run.snapshot.seconds_left
        click(card.pause)
        await until(lambda: card.pause.text() == "Resume" and not card._lane.counts.active)
        replies.append(Reply())
        sent = len(bad.log)
        click(card.more)
        pick_from_menu("Try again now")
        await until(lambda: words not in card.state.text().lower())
        await asyncio.sleep(0)
        assert len(bad.log) == sent
        click(card.pause)
        await until(lambda: len(bad.log) > sent + 20)

    in_window(scene)


def test_the_schedule_editor_keeps_what_it_was_not_asked_to_change(in_window, serve):
    async def scene(window):
        entry = {"from": "09:00:30", "to": "17:00:00", "days": ["Monday", "tue"], "slots": 2}
        view = await load(window, [serve().url], schedule=[entry])
        click(view.limits.edit_schedule)
        opened = await dialog(window, ScheduleDialog)
        assert opened.entries[0].stated() == entry | {"to": "17:00", "days": ["mon", "tue"]}

    in_window(scene)


def test_a_run_may_be_closed_while_a_bad_entry_is_being_judged(in_window, serve):
    async def scene(window):
        view = await load(window, [serve().url])
        field, apply = view.limits.cards[None].fields["rates"], view.run.apply

        async def answered_after_the_close(command):
            try:
                return await apply(command)
            finally:
                await window.workspace.close(asking=False)
                await until(lambda: not shiboken6.isValid(field))

        view.run.apply = answered_after_the_close
        QTest.keyClicks(field, "5 per fortnite")
        assert await view.limits.apply_what_is_typed()
        assert window.workspace.run is None

    in_window(scene)


def test_a_timed_pause_does_not_end_past_a_bad_entry(in_window, serve):
    async def scene(window):
        view = await load(window, [serve().url])
        QTest.keyClicks(view.limits.cards[None].fields["rates"], "5 per fortnite")
        window.commands["pause_1"].trigger()
        await until(lambda: view.limits.cards[None].fields["rates"].property("bad"))
        await until(lambda: not session(view).engine.timetable.pause_ends)
        assert view.run.snapshot.is_paused

    in_window(scene)
