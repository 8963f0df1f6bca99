"""Saving results, failures or a report."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from gui.common.async_dialogs import ask, shown
from gui.common.entries import Entry, entries
from gui.common.open_run import OpenRun
from gui.common.saving import SavingDialog
from gui.common.widgets import choice, choose, line
from gui.console.batch_members import batches_among
from scheduler.api import queries
from scheduler.api.answers import Source
from scheduler.api.commands import ExportResults
from scheduler.api.selections import Filter, Jobs, Ranges, Selection
from scheduler.model.exporting import FORMAT_OF_SUFFIX, TABLE_FORMATS, Export

_KINDS = {
    "xlsx": ("Excel workbook: your rows, with the results beside them", "-results.xlsx"),
    "csv": ("CSV: your rows, with the results beside them", "-results.csv"),
    "jsonl": ("JSON Lines: every reply, whole", "-results.jsonl"),
    "openai-batch": ("OpenAI batch output", "-batch-output.jsonl"),
    "failures": ("Failures alone, to correct and run again", "-failures.jsonl"),
    "html": ("Report: plots, diagnosis and an audit of the limits", "-report.html"),
}
_SUBSETS = {"shown": "The rows shown", "selected": "The selected rows"}
_PICKS_HELP = (
    "Optional. Fields of JSON replies or answers, or headers, with commas between, "
    "as in data.id, total, header:ETag."
)

# What the table has on offer: its name in the dialog, its number of jobs, and how to ask for them.
Subset = tuple[str, int, Selection]
# The inputs that have rows in an export, by its subset's name and whether it is of failures alone.
OwnSources = Mapping[tuple[str, bool], list[Source]]


async def export_results(
    parent: QWidget,
    run: OpenRun,
    folder: str,
    kind: str,
    shown: Filter,
    selected: Jobs,
    *,
    all_rows: bool = False,
) -> str:
    """Gives a line that says what was done, or nothing if the user cancelled.

    The rows shown are chosen at first, unless `all_rows` is set.
    """
    subsets: list[Subset] = []
    members = {"selected": selected}
    if replace(shown, sort="", descending=False) != Filter():
        # The table's own order puts what is running first, which means nothing in a file.
        in_order = shown if shown.sort else replace(shown, sort="none", descending=False)
        members["shown"] = await run.query(queries.FindJobs(in_order))
        subsets.append(("shown", len(members["shown"]), in_order))
    if len(selected):
        subsets.append(("selected", len(selected), Ranges.of(selected)))
    sources = await run.query(queries.Sources())
    own = await _own_sources(run, sources, members) if len(sources) > 1 else {}
    dialog = ExportDialog(parent, run, sources, folder, kind, subsets, own)
    choose(dialog.rows, "" if all_rows else "shown")
    return await dialog.carry_out()


async def _own_sources(run: OpenRun, sources: list[Source], members: dict[str, Jobs]) -> OwnSources:
    batches = await run.query(queries.Batches())
    source_of = dict(zip((batch.number for batch in batches), sources, strict=False))
    failed = await run.query(queries.FindJobs(Filter("failed", sort="none")))
    parts = {("", True): failed}
    for name, jobs in members.items():
        parts |= {(name, False): jobs, (name, True): failed[np.isin(failed, jobs, kind="table")]}
    found = {}
    for part, jobs in parts.items():
        among = await batches_among(batches, jobs)
        found[part] = [source_of[each.number] for each in among if each.number in source_of]
    return found


class ExportDialog(SavingDialog):
    """Asks what to export and where, and writes it."""

    def __init__(
        self,
        parent: QWidget,
        run: OpenRun,
        sources: list[Source],
        folder: str,
        kind: str = "",
        subsets: list[Subset] | None = None,
        own: OwnSources | None = None,
    ) -> None:
        super().__init__(parent, run, "Export")
        self._subsets = {name: jobs for name, count, jobs in subsets or () if count}
        self._every_source, self._own, self._folder = sources, own or {}, folder
        self.kind = choice("What to export", [(name, text) for name, (text, _) in _KINDS.items()])
        has_table = any(each.format in TABLE_FORMATS for each in sources)
        choose(self.kind, kind or ("xlsx" if has_table else "jsonl"))
        offered = [(name, f"{_SUBSETS[name]} ({n:,})") for name, n, _ in subsets or () if n]
        self.rows = choice("Rows", [("", f"All rows ({run.snapshot.counts.total:,})"), *offered])
        self.picks = line("Extra columns")
        self._what = Entry(self.kind)
        fields = entries(
            ("&What", self._what),
            ("&Rows", Entry(self.rows)),
            ("&File", self.path_entry),
            ("&Extra columns", Entry(self.picks, _PICKS_HELP)),
        )
        self.lay_out(fields, (self.progress, 10))
        self.kind.currentIndexChanged.connect(self._follow_choices)
        self.rows.currentIndexChanged.connect(self._follow_choices)
        self.path.textChanged.connect(self._follow_name)
        self._follow_choices()

    async def carry_out(self) -> str:
        """Show it, and then whatever the user should know of the file."""
        parent = self.parentWidget()
        if await shown(self) and self.receipt.notes:
            await ask(parent, self.receipt.text, "\n\n".join(self.receipt.notes), ["OK"])
        return self.receipt.text

    async def apply(self) -> None:
        path, kind = self.chosen_path(Path(self._ending()).suffix), self.kind.currentData()
        picks = [part.strip() for part in self.picks.text().split(",") if part.strip()]
        by_name = Export(path).format
        export = Export(path, by_name if (kind, by_name) == ("csv", "tsv") else kind, picks)
        await self.write(ExportResults(export, self._subsets.get(self._rows)))

    @property
    def _rows(self) -> str:
        """The name of the chosen subset, or nothing for all rows."""
        return "" if self.kind.currentData() == "html" else str(self.rows.currentData())

    @property
    def _sources(self) -> list[Source]:
        part = (self._rows, self.kind.currentData() == "failures")
        return self._own.get(part) or self._every_source

    @property
    def _table(self) -> Source | None:
        return next((each for each in self._sources if each.format in TABLE_FORMATS), None)

    @property
    def _stem(self) -> Path:
        first = self._sources[0].path if self._sources else None
        return first.with_suffix("") if first else Path(self._folder or Path.home(), "sluiceway")

    def _ending(self) -> str:
        kind = self.kind.currentData()
        if kind == "failures" and self._table:
            return f"-failures.{self._table.format}"
        ending = _KINDS[kind][1]
        if kind != "failures" and (jobs := self._subsets.get(self._rows)):
            name = jobs.show if isinstance(jobs, Filter) and jobs.show != "all" else self._rows
            return ending.replace("results", name)
        return ending

    def _follow_choices(self) -> None:
        """A name of the user's own is kept, with an extension that suits."""
        typed, ending = self.path.text().strip(), self._ending()
        if (
            not self.suggest(self._stem, ending)
            and self._kind_for(typed) != self.kind.currentData()
        ):
            self.path.setText(os.path.splitext(typed)[0] + Path(ending).suffix)
        self._explain()

    def _follow_name(self, name: str) -> None:
        blocked = self.kind.blockSignals(True)
        choose(self.kind, self._kind_for(name.strip()))
        self.kind.blockSignals(blocked)
        self._explain()

    def _kind_for(self, name: str) -> str:
        """The chosen kind, unless the name's extension belongs to another."""
        kind = str(self.kind.currentData())
        by_name = FORMAT_OF_SUFFIX.get(os.path.splitext(name)[1].lower(), kind)
        suits = {"openai-batch": ("jsonl",), "failures": ("jsonl", *TABLE_FORMATS)}.get(kind, ())
        return kind if by_name in suits else "csv" if by_name == "tsv" else by_name

    def _explain(self) -> None:
        kind, table = self.kind.currentData(), self._table
        self.rows.setEnabled(kind != "html" and self.rows.count() > 1)
        self.picks.setEnabled(kind not in ("html", "openai-batch"))
        if kind == "xlsx" and table and table.path and table.format == "xlsx" and not self._rows:
            text = f"A copy of {table.path.name}, with the new columns added."
        elif kind == "failures":
            text = "As .xlsx or .csv, a table with the reasons. As .jsonl, the jobs themselves."
        else:
            text = "The format follows the file's extension."
        self._what.explain(text)
