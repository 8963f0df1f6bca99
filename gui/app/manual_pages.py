"""The manual's pages: where they are, and each as the HTML that Qt's rich text can show."""

import html
import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from PySide6.QtGui import QTextDocumentFragment

_TABLE = '<table width="100%" cellspacing="0" cellpadding="6">'


class Page(NamedTuple):
    """One Markdown file of the manual."""

    title: str
    path: Path
    markdown: str

    def holds(self, text: str) -> bool:
        """In what the reader sees, whatever its case."""
        text, source = text.lower(), self.markdown.lower()
        # Rendering every page at once would stall the loop, and with it the run.
        might = all(word in source for word in re.findall(r"\w+", text))
        return might and text in _shown_text(self.markdown)


def manual_folder() -> Path:
    """A build copies the README and `docs/` among the resources. A checkout has the originals."""
    resources = Path(str(files("resources")))
    return resources / "manual" if (resources / "manual").is_dir() else resources.parent


def pages() -> list[Page]:
    """The tutorial, the README, and the rest in the order of its closing table. Raises OSError."""
    folder = manual_folder()
    readme = Page(
        "Getting started", folder / "README.md", (folder / "README.md").read_text("utf-8")
    )
    others = []
    for path in folder.glob("docs/*.md"):
        markdown = path.read_text("utf-8")
        others.append(Page(markdown.partition("\n")[0].lstrip("# "), path, markdown))
    others.sort(key=lambda page: readme.markdown.rfind(f"/{page.path.name}"))
    return sorted([readme, *others], key=lambda page: page.path.stem != "tutorial")


def html_of(path: Path) -> str:
    """A file that is not Markdown, such as the licence, stays plain. Raises OSError."""
    text = path.read_text("utf-8")
    return _rendered(text) if path.suffix == ".md" else f"<pre>{html.escape(text)}</pre>"


@cache
def _rendered(markdown: str) -> str:
    page: str = MarkdownIt("commonmark", {"html": False}).enable("table").render(markdown)
    page = re.sub(r"(<h\d>)(.*)(</h\d>)", _with_anchor, page).replace("<table>", _TABLE)
    page = page.replace("<p><img", '<p class="picture"><img')
    # Only a table's cell can have padding.
    block = rf'{_TABLE}<tr><td class="code"><pre>\1</pre></td></tr></table>'
    return re.sub(r"<pre><code[^>]*>(.*?)\n?</code></pre>", block, page, flags=re.DOTALL)


@cache
def _shown_text(markdown: str) -> str:
    return QTextDocumentFragment.fromHtml(_rendered(markdown)).toPlainText().lower()


def _with_anchor(heading: re.Match[str]) -> str:
    """Its name is the one that GitHub gives, so the same links work in both places."""
    words = html.unescape(re.sub(r"<.*?>", "", heading[2])).lower()
    name = re.sub(r"[^\w -]", "", words).replace(" ", "-")
    return f'{heading[1]}<a name="{name}">{heading[2]}</a>{heading[3]}'
