"""Clicks for the page of load tests."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from scheduler.model.inputs import ReadOptions, Recipe
from scheduler.model.load_profile import profile_from
from scheduler.model.load_test import LoadTest
from tests.support.window import CTRL, click, in_front, until


def load_test(url, name="", settings=None, **profile):
    options = ReadOptions(recipe=Recipe(url=url))
    return LoadTest("", profile_from(profile), options, settings or {}, name)


async def set_up(window, test):
    """The page, with the test in its form."""
    await in_front(window)
    QTest.keyClick(window, Qt.Key.Key_T, CTRL | Qt.KeyboardModifier.ShiftModifier)
    view = await until(lambda: window.load_view)
    await view.form.show_test(test)
    return view


async def start(window, test):
    view = await set_up(window, test)
    click(view.set_up.start)
    await until(lambda: view.records.going_on or not view.testing)
    assert not view.set_up.problem.text()
    return view


async def ended(view, number):
    """The record of that test, once the page shows it as over."""
    page = view.result
    await until(
        lambda: page.record and (page.record.number, page.record.going_on) == (number, False)
    )
    await until(lambda: not view.testing and not view.steering.isVisible())
    return page.record


def open_tab(page, title):
    bar = page.tabs.bar
    place = next(n for n in range(bar.count()) if bar.tabText(n) == title)
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(place).center())


def click_card(view, number, *, tick=False):
    listing = view.listing
    row = [test.number for test in listing.tests].index(number)
    card = listing.visualItemRect(listing.item(row))
    at = (listing.tick_box(card) if tick else card).center()
    QTest.mouseClick(listing.viewport(), Qt.MouseButton.LeftButton, pos=at)


async def every_load_page(window, url):
    """Gives a name for each state that the window is then in."""
    for number, profile in enumerate(({"rate": 40}, {"slots": 2}), 1):
        view = await set_up(window, load_test(url, "A long name " * 12, duration=600, **profile))
        yield "set up a load test"
        click(view.set_up.start)
        await until(lambda: view.records.going_on and view.records.going_on.sent > 3)  # noqa: B023
        yield "a load test going on"
        click(view.steering.stop)
        await ended(view, number)
    for place in range(view.result.tabs.bar.count()):
        view.result.tabs.bar.setCurrentIndex(place)
        yield view.result.tabs.bar.tabText(place)
    click(view.compare)
    await until(lambda: view.comparison.isVisible() and view.comparison.over_time.shown)
    yield "a comparison"
