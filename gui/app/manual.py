"""The manual, in a window of its own."""

from pathlib import Path
from string import Template

from PySide6.QtCore import QEvent, QMargins, QObject, QSize, Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QImage,
    QKeySequence,
    QResizeEvent,
    QShortcut,
    QTextCursor,
    QTextDocument,
)
from PySide6.QtWidgets import QApplication, QListWidget, QTextBrowser, QWidget

from gui.app.manual_pages import Page, html_of, pages
from gui.common.theme import theme
from gui.common.widgets import button, code_font, column, label, line, row, say
from scheduler.model.errors import InputError, describe_os_error

_PICTURE = QTextDocument.ResourceType.ImageResource.value
_MARGIN = 14
_SIZE = QSize(1000, 720)
_FRAME = QMargins(10, 40, 10, 10)  # room for the title bar on a small screen
_STYLE = Template("""
h2, h3 { margin-top: 20px; margin-bottom: 6px; }
p, li { line-height: 120%; }
p.picture { line-height: 100%; }
a[href] { color: $blue; }
table { border-collapse: collapse; margin-top: 6px; margin-bottom: 6px; }
th, td { border: 1px solid $line; }
th, td.code { background-color: $window; }
th { text-align: left; }
code, pre { font-family: "$code"; }
code { background-color: $window; }
pre { white-space: pre-wrap; margin: 0; }
""")


def show_manual(parent: QWidget, page: str = "tutorial") -> None:
    """`page` is a file's name without `.md`, and can name a heading: `limits#retries`.

    There is one such window. Raises InputError if the manual's files cannot be read.
    """
    windows = QApplication.topLevelWidgets()
    manual = next((w for w in windows if isinstance(w, Manual) and w.isVisible()), None)
    try:
        manual = manual or Manual(parent.window(), pages())
    except OSError as error:
        problem = f"{error.filename}: {describe_os_error(error)}"
        raise InputError(f"the manual cannot be read ({problem})") from None
    manual.setWindowState(manual.windowState() & ~Qt.WindowState.WindowMinimized)
    manual.show()
    manual.open_page(page)
    manual.raise_()
    manual.activateWindow()


class PageView(QTextBrowser):
    """Shows Markdown files in the theme's colours. Links to the web open in the browser."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Page")
        self._pictures: dict[str, QImage] = {}  # at full size, by URL
        self.setOpenLinks(False)
        self.document().setDocumentMargin(_MARGIN)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # for a steady width
        self.anchorClicked.connect(self.follow)
        self._restyle()
        theme.changed.connect(self._restyle)

    @property
    def path(self) -> Path:
        return Path(self.source().toLocalFile())

    def follow(self, link: QUrl) -> None:
        url = self.source().resolved(link)
        if url.isLocalFile():
            self.setSource(url, QTextDocument.ResourceType.HtmlResource)
        else:
            QDesktopServices.openUrl(url)

    def loadResource(self, kind: int, name: QUrl | str) -> object:
        path = QUrl(name).toLocalFile()
        if kind == _PICTURE:
            picture = self._pictures[QUrl(name).toString()] = QImage(path)
            return self._fitted(picture)
        try:
            return html_of(Path(path))
        except OSError:
            return "<p>This page is missing from this copy of the manual.</p>"

    def resizeEvent(self, event: QResizeEvent) -> None:
        for url, picture in self._pictures.items():
            self.document().addResource(_PICTURE, QUrl(url), self._fitted(picture))
        super().resizeEvent(event)

    def _fitted(self, picture: QImage) -> QImage:
        """Qt's own fitting drops pixels, which makes the text in a screenshot unreadable."""
        if picture.isNull():
            return picture
        width = min(self.viewport().width() - 2 * _MARGIN, picture.width())
        scale = self.devicePixelRatioF()
        fitted = picture.scaledToWidth(
            int(width * scale), Qt.TransformationMode.SmoothTransformation
        )
        fitted.setDevicePixelRatio(scale)
        return fitted

    def _restyle(self) -> None:
        colours = {name: theme[name].name() for name in ("blue", "line", "window")}
        self.document().setDefaultStyleSheet(_STYLE.substitute(colours, code=code_font().family()))
        if not self.source().isEmpty():
            place = self.verticalScrollBar().value()
            self.reload()
            self.verticalScrollBar().setValue(place)


class Manual(QWidget):
    """The list of pages, the page being read, Back and Find. It closes with its parent."""

    def __init__(self, parent: QWidget, pages: list[Page]) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Sluiceway manual")
        self._paths = [page.path for page in pages]
        self._pages = pages
        self.view = PageView()
        self.contents = QListWidget()
        self.contents.setAccessibleName("Pages")
        self.contents.setSpacing(2)
        self.contents.addItems([page.title for page in pages])
        self.contents.setFixedWidth(self.contents.sizeHintForColumn(0) + 36)
        self.back = button("Back", self.view.backward)
        self.back.setEnabled(False)
        self.search = line("Find", "Find in the manual")
        self.verdict = label()
        bar = row(self.back, None, self.verdict, self.search, button("Find next", self._find_next))
        self.setLayout(column(bar, (row(self.contents, (self.view, 1)), 1), margin=10))
        self.resize(self.screen().availableSize().shrunkBy(_FRAME).boundedTo(_SIZE))

        self.contents.currentRowChanged.connect(self._open_row)
        self.view.historyChanged.connect(self._mark_page)
        self.view.backwardAvailable.connect(self.back.setEnabled)
        self.search.textEdited.connect(self._find_as_typed)
        self.search.returnPressed.connect(self._find_next)
        keys = QKeySequence.StandardKey
        for key, action in (
            (keys.Find, self._begin_search),
            (keys.FindNext, self._find_next),
            (keys.Back, self.view.backward),
            (keys.Close, self.close),
            (keys.Cancel, self.close),
        ):
            QShortcut(key, self).activated.connect(action)
        self.view.setFocus()
        parent.installEventFilter(self)

    def open_page(self, page: str) -> None:
        """A name that is not known gives the first page."""
        name, _, heading = page.partition("#")
        self._open(next((p for p in self._paths if p.stem == name), self._paths[0]), heading)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() is QEvent.Type.HideToParent:
            self.close()
        return False

    def _open(self, path: Path, heading: str = "") -> None:
        url = QUrl.fromLocalFile(path)
        if heading:
            url.setFragment(heading)
        self.view.follow(url)

    def _open_row(self, number: int) -> None:
        if number >= 0 and self._paths[number] != self.view.path:
            self._open(self._paths[number])

    def _mark_page(self) -> None:
        path = self.view.path
        self.contents.setCurrentRow(self._paths.index(path) if path in self._paths else -1)

    def _begin_search(self) -> None:
        self.search.setFocus()
        self.search.selectAll()

    def _find_as_typed(self) -> None:
        cursor = self.view.textCursor()
        cursor.setPosition(cursor.selectionStart())
        self.view.setTextCursor(cursor)
        self._find_next()

    def _find_next(self) -> None:
        """In the rest of this page, then in the pages after it, and round to its own top."""
        say(self.verdict, "")
        if not (text := self.search.text()) or self.view.find(text):
            return
        after = self.contents.currentRow() + 1
        for page in self._pages[after:] + self._pages[:after]:
            if page.holds(text):
                self._open(page.path)
                self.view.moveCursor(QTextCursor.MoveOperation.Start)
                self.view.find(text)
                return
        say(self.verdict, "Not in the manual", bad=True)
