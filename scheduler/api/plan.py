"""What a command line asks for, whether the window or the terminal is to carry it out."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scheduler.model.exporting import Export
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.load_test import LoadTest as LoadTest

# Exit statuses. An InputError gives 2.
ALL_SUCCEEDED, SOME_FAILED, NEEDS_DECISION, INTERRUPTED = 0, 1, 3, 130


@dataclass(slots=True)
class Plan:
    """Which run to open, what to do with it, and where its results go."""

    inputs: list[Input] = field(default_factory=list)
    options: ReadOptions = field(default_factory=ReadOptions)
    settings: dict[str, Any] = field(default_factory=dict)
    title: str = ""  # by default, the names of the inputs
    run_file: Path | None = None
    reopen: bool = False
    even_in_part: bool = False  # reopen it although its latest records are missing
    resend_unknown: bool = False
    resend_unfit: bool = False
    update: Input | None = None  # a corrected file for a reopened run, read by `options`
    start: bool = False  # otherwise the run waits, paused, for the operator
    trial: int | None = None
    probe: bool = False
    export: Export | None = None
    in_window: bool = False
    quit_when_done: bool = False
    demo: bool = False
    load_test: LoadTest | None = None

    @property
    def is_attended(self) -> bool:
        """Whether somebody is there to wait for, so that the run need never give up."""
        return self.in_window and not self.quit_when_done

    def reopen_instead(self, run_file: Path) -> None:
        self.inputs, self.run_file, self.reopen = [], run_file, True
