"""Selected cells as tab-separated text, which a spreadsheet pastes as a table."""

import asyncio
import csv
import io

import numpy as np
from PySide6.QtWidgets import QApplication

from gui.common.open_run import OpenRun
from gui.console.cell_ranges import Block
from gui.console.job_model import Cells, Column, title_of
from scheduler.api.answers import MOST_IN_A_WHOLE_CELL, JobLine
from scheduler.api.queries import PAGE_SIZE, JobPage
from scheduler.api.selections import Jobs
from scheduler.formats.result_tables import never_a_formula
from scheduler.model.errors import InputError
from scheduler.model.wording import counted

MOST_ROWS, MOST_CELLS, MOST_CHARACTERS = 50_000, 500_000, 10_000_000
_CELLS_AT_ONCE, _CHARACTERS_AT_ONCE = 2000, 500_000


async def copy_cells(
    run: OpenRun, jobs: Jobs, blocks: list[Block], shown: dict[int, Column], *, headers: bool
) -> str:
    """Gives what to tell the user. A cell between the selected ones is left empty."""
    if len(jobs) > MOST_ROWS:
        raise _too_much(f"{MOST_ROWS:,} rows")
    chosen = [
        (np.isin(jobs, block.jobs), {n for a, b in block.columns for n in range(a, b + 1)})
        for block in blocks
    ]
    columns = {n: each for n, each in shown.items() if any(n in own for _, own in chosen)}
    if not columns:
        return "Nothing was copied: the selected columns are hidden"
    if len(jobs) * len(columns) > MOST_CELLS:
        raise _too_much(f"{MOST_CELLS:,} cells")
    titles = [title_of(c) if isinstance(c, str) else c.title for c in columns.values()]
    data = [column for column in columns.values() if not isinstance(column, str)]
    pages, size, cut, done, at_once = [_as_table([titles] * headers)], 0, 0, 0, 1
    while done < len(jobs):
        page, rows = jobs[done : done + at_once].tolist(), []
        for place, line in enumerate(await run.query(JobPage(page, True, data)), done):
            own = set().union(*(numbers for is_in, numbers in chosen if is_in[place]))
            rows.append([_whole(line, column) if n in own else "" for n, column in columns.items()])
        cut += sum(len(cell) > MOST_IN_A_WHOLE_CELL for row in rows for cell in row)
        pages.append(_as_table(rows))
        done, size = done + len(page), size + len(pages[-1])
        if size > MOST_CHARACTERS:
            raise _too_much(f"{MOST_CHARACTERS:,} characters")
        by_size = _CHARACTERS_AT_ONCE * len(page) // len(pages[-1])
        at_once = max(min(PAGE_SIZE, 4 * at_once, by_size, _CELLS_AT_ONCE // len(titles)), 1)
        await asyncio.sleep(0)
    pages[-1] = pages[-1].removesuffix("\r\n")
    QApplication.clipboard().setText("".join(pages))
    said = f"Copied {counted(len(jobs), 'row')} of {counted(len(columns), 'column')}"
    if cut:
        said += f", with {counted(cut, 'cell')} cut at {MOST_IN_A_WHOLE_CELL:,} characters"
    return said


def _as_table(rows: list[list[str]]) -> str:
    writer = csv.writer(text := io.StringIO(), csv.excel_tab)
    for row in rows:
        writer.writerow([] if row == [""] else map(never_a_formula, row))  # It would quote that.
    return text.getvalue()


def _whole(line: JobLine, column: Column) -> str:
    if not isinstance(column, str):
        return line.cell(column)
    if column in ("id", "priority", "lane", "request"):
        return str(getattr(line, column))
    text = Cells.of(line).text(column)
    return text.partition(" ")[2] if column == "state" else text


def _too_much(limit: str) -> InputError:
    return InputError(
        f"at most {limit} can be copied at once. Select fewer, or use Export for the selection."
    )
