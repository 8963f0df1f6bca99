"""The manual's window, by clicks and keys."""

import re

import pytest
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from gui.app import manual_pages
from gui.app.application import qt_application
from gui.app.manual import Manual, show_manual
from gui.common.preferences import Preferences
from gui.common.theme import theme
from scheduler.model.errors import InputError
from tests.support.programs import ROOT

LEFT = Qt.MouseButton.LeftButton
FILLER = "Nothing to see.\n\n" * 80


@pytest.fixture
def parent(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    qt_application(Preferences())
    (widget := QWidget()).show()
    yield widget
    widget.hide()


@pytest.fixture
def small_manual(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("# Start\n\n[W](docs/window.md) [L](docs/limits.md)")
    (tmp_path / "docs/window.md").write_text(
        "# The window\n\n[the heading](limits.md#whats-a-rate) [the web](https://example.com/a)"
        f" a *heron* <b>\n\n{FILLER}"
    )
    (tmp_path / "docs/limits.md").write_text(
        f"# Limits\n\n{FILLER}## What's a `rate`?\n\n{FILLER}a heron"
    )
    monkeypatch.setattr(manual_pages, "manual_folder", lambda: tmp_path)


def opened(parent, *page):
    show_manual(parent, *page)
    windows = QApplication.topLevelWidgets()
    [manual] = [each for each in windows if isinstance(each, Manual) and each.isVisible()]
    assert QTest.qWaitForWindowActive(manual)
    return manual


def place_of(view, text):
    cursor = view.document().find(text)
    cursor.setPosition(cursor.selectionStart() + 1)
    return view.cursorRect(cursor).center()


def listed(manual):
    return manual.contents.currentItem().text()


def test_links_lead_to_headings_and_to_the_browser_and_back_returns(
    parent, small_manual, monkeypatch
):
    monkeypatch.setattr(QDesktopServices, "openUrl", (browsed := []).append)
    manual = opened(parent, "window")
    view = manual.view
    assert listed(manual) == "The window" and not manual.isModal() and not manual.back.isEnabled()
    assert "<b>" in view.toPlainText()
    QTest.mouseClick(view.viewport(), LEFT, pos=place_of(view, "the web"))
    assert browsed == [QUrl("https://example.com/a")] and listed(manual) == "The window"
    QTest.mouseClick(view.viewport(), LEFT, pos=place_of(view, "the heading"))
    assert listed(manual) == "Limits" and 0 <= place_of(view, "What's a rate").y() < 60
    theme.apply("dark")
    assert 0 <= place_of(view, "What's a rate").y() < 60
    assert theme["window"].name() in view.toHtml()  # behind code
    QTest.mouseClick(manual.back, LEFT)
    assert listed(manual) == "The window" and view.toPlainText().startswith("The window")
    QTest.mouseClick(manual.contents.viewport(), LEFT, pos=QPoint(20, 10))
    assert view.toPlainText().startswith("Start")
    assert opened(parent, "limits") is manual and listed(manual) == "Limits"
    parent.hide()
    assert not manual.isVisible()


def test_find_goes_on_through_the_other_pages(parent, small_manual):
    manual = opened(parent, "README")
    QTest.keyClick(manual.view, Qt.Key.Key_F, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(QApplication.focusWidget(), "A Heron")
    for title in ("The window", "Limits", "The window"):
        assert (listed(manual), manual.view.textCursor().selectedText()) == (title, "a heron")
        assert manual.view.viewport().rect().contains(manual.view.cursorRect().center())
        QTest.keyClick(manual.search, Qt.Key.Key_Return)
    QTest.keyClicks(manual.search, "s")
    assert manual.verdict.text() == "Not in the manual"


def test_a_missing_manual_is_said(parent, tmp_path, monkeypatch):
    monkeypatch.setattr(manual_pages, "manual_folder", lambda: tmp_path)
    with pytest.raises(InputError, match=r"manual cannot be read .*README\.md"):
        show_manual(parent)


def test_every_page_fits_a_small_screen_and_its_links_and_pictures_are_there(parent):
    manual = opened(parent)
    view, pages = manual.view, manual_pages.pages()
    assert view.path == pages[0].path == ROOT / "docs/tutorial.md"
    assert {page.path for page in pages} == {ROOT / "README.md", *ROOT.glob("docs/*.md")}
    for page in pages:
        manual.resize(1400, 490)
        manual.open_page(page.path.stem)
        view.moveCursor(QTextCursor.MoveOperation.End)
        manual.resize(940, 490)
        view.moveCursor(QTextCursor.MoveOperation.End)
        assert (manual.width(), manual.height()) == (940, 490)
        assert view.document().size().width() <= view.viewport().width(), page.title
        for link in re.findall(r'(?:href|src)="(?!https?:)(.*?)"', manual_pages.html_of(page.path)):
            name, _, heading = link.partition("#")
            target = page.path.parent / (name or page.path.name)
            assert target.is_file(), (page.title, link)
            if heading:
                assert f'name="{heading}"' in manual_pages.html_of(target), (page.title, link)
