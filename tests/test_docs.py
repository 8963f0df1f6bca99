"""Runs the manual's examples against the practice server.

A block whose language is followed by a file name is written to that file. Every `sh` block and
every unnamed `python` block is run. Commands that cannot run here are in `text` blocks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, practice_server

BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    page for page in PAGES if re.search("^```(sh|python)$", page.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "practice")
    with practice_server("--latency", "5ms") as url:
        for language, name, text in BLOCK.findall(
            page.read_text().replace("http://127.0.0.1:8000", url)
        ):
            if name:
                Path(name).write_text(text)
            elif language in ("sh", "python"):
                command = (
                    ["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
                )
                done = subprocess.run(command, capture_output=True, text=True)
                assert done.returncode == 0, text + done.stderr


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert links and not [link for page, link in links if not (page.parent / link).exists()]
