"""Hands the command line to the terminal commands, along with the means to open the window."""

import os
import sys
from typing import TYPE_CHECKING

from scheduler.cli.app import cli

if TYPE_CHECKING:
    from gui.app.application import OnLoadResult
    from scheduler.api.plan import Plan


def _open_window(plan: "Plan", on_load_result: "OnLoadResult | None" = None) -> int:
    from gui.app.display import require_display

    require_display()
    from gui.app.application import run_application

    return run_application(plan, on_load_result)


def main() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # A windowed program on Windows has none.
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: SIM115
        elif hasattr(stream := getattr(sys, name), "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    cli(obj=_open_window, prog_name="sluiceway")


if __name__ == "__main__":
    main()
