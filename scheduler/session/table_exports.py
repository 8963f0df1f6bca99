"""Exporting a table: each job's row, with its results beside it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from scheduler.api.selections import Jobs
from scheduler.formats.result_columns import Layout
from scheduler.formats.result_picks import Picks
from scheduler.formats.result_tables import write_csv
from scheduler.model.exporting import Export
from scheduler.model.masking import Masker
from scheduler.store import meta
from scheduler.store.batches import StoredBatch, batches_of, recipe_of
from scheduler.store.file import RunFile
from scheduler.store.results import batches_holding, columns_answered, features_of, results

LEFT_OUT = "Credentials typed into jobs are left out of this file."


def write_table(
    file: RunFile, export: Export, path: Path, masker: Masker, jobs: Jobs | None
) -> list[str]:
    batches = _batches_with(file, jobs)
    answers = _answer_columns(file, batches)
    names = (name for batch in batches for name in batch.columns or ["request"])
    inputs = list(dict.fromkeys(names)) or ["request"]
    has_versions = any(batch.versions > 1 for batch in batches)
    lay_out = partial(
        Layout, inputs, answers, Picks(export.picks), features_of(file), has_versions, masker
    )
    if export.table_format == "xlsx":
        from scheduler.session.workbook_exports import WorkbookExport  # It brings in openpyxl.

        added = [*_ever_asked(batches), *export.picks, *file.meta(meta.PICKS)]
        writer = WorkbookExport(file, batches, lay_out, masker, added)
        notes = writer.write(path, jobs, may_copy=not export.is_stream)
        layout, is_copy = writer.layout, writer.is_copy
    else:
        layout, is_copy = lay_out(), False
        rows = (
            [*layout.given(layout.cells_of(each)), *layout.results(each)]
            for each in results(file, jobs=jobs)
        )
        notes = write_csv(path, layout.header, rows, "\t" if export.table_format == "tsv" else ",")
    if (skipped := file.meta(meta.SKIPPED_ROWS)) and jobs is None and not is_copy:
        notes.append(f"Rows that were skipped as bad ({skipped:,}) are not included.")
    if layout.left_out_credentials:
        notes.append(LEFT_OUT)
    return [*layout.picks.notes(), *notes]


def _batches_with(file: RunFile, jobs: Jobs | None) -> list[StoredBatch]:
    """The columns of the others would be empty."""
    every = batches_of(file)
    wanted = batches_holding(file, jobs) if jobs is not None and len(every) > 1 else set()
    return [batch for number, batch in every.items() if number in wanted or not wanted]


def _ever_asked(batches: Iterable[StoredBatch]) -> list[str]:
    recipes = (recipe_of(source) for batch in batches for source in batch.sources)
    return list(dict.fromkeys(column.name for each in recipes if each for column in each.columns))


def _answer_columns(file: RunFile, batches: list[StoredBatch]) -> list[str]:
    """Those of the recipes in force, and then any that only answers to other versions have."""
    names = [name for batch in batches for name in batch.answer_columns]
    if others := [name for name in _ever_asked(batches) if name not in names]:
        answered = columns_answered(file)
        names += [name for name in others if name in answered]
    return list(dict.fromkeys(names))
