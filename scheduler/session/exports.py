"""Writing a run's results to a file."""

import contextlib
import json
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from scheduler.analysis.report import report
from scheduler.api.selections import Jobs
from scheduler.core.states import ENDED, FAILED, UNKNOWN
from scheduler.formats.openai_batch import openai_output
from scheduler.formats.result_lines import as_line, rerunnable_line, result_fields
from scheduler.formats.result_tables import Layout, write_csv, write_xlsx
from scheduler.formats.text import Unreadable, decode_all
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.exporting import LINE_FORMATS, STDOUT, Export
from scheduler.model.inputs import Recipe
from scheduler.model.masking import Masker
from scheduler.session.studies import study, study_file
from scheduler.store import meta
from scheduler.store.file import RunFile, is_part_of_a_run
from scheduler.store.results import Result, features_of, results
from scheduler.store.status import count_in

_LEFT_OUT = "Credentials typed into jobs are left out of this file."


def check_export(export: Export, inputs: Iterable[Path | Recipe]) -> None:
    """Raises InputError unless the file can be written without harm."""
    path = export.path
    if path == STDOUT:
        return
    try:
        if is_part_of_a_run(path):
            raise InputError(f"{path}: results would overwrite a run file")
        if path.is_file():
            if any(_is_input(path, each) for each in inputs):
                raise InputError(f"{path}: results would overwrite an input of the run")
            path.open("ab").close()
        elif path.is_dir():
            raise InputError(f"{path}: it is a folder")
        if not export.is_stream:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"{path}: it cannot be written: {describe_os_error(error)}") from None


def result_line(export: Export, result: Result) -> bytes:
    is_batch = export.format == "openai-batch"
    return as_line(openai_output(result) if is_batch else result_fields(result, export.picks))


def saved_export(file: RunFile) -> Export | None:
    """Where the run's results were last asked for."""
    saved = file.meta(meta.EXPORT)
    return Export(Path(saved.out), saved.out_format, saved.picks) if saved else None


def inputs_of(file: RunFile) -> list[Path | Recipe]:
    """What the run was made from. A template's path is not kept, so its recipe stands for it."""
    found: list[Path | Recipe] = [file.path]
    for source in file.sources():
        if source.path:
            found.append(Path(source.path))
        if source.recipe:
            found.append(msgspec.json.decode(source.recipe, type=Recipe))
    settings = file.meta(meta.SETTINGS)
    for rules in (settings, *settings.get("lanes", {}).values()):
        if handler := rules.get("handler"):
            found.append(Path(handler.rpartition(":")[0]))
    return found


def _is_input(path: Path, used: Path | Recipe) -> bool:
    if isinstance(used, Path):
        return used.exists() and path.samefile(used)
    # No encoding, with any line ending, takes more than eight bytes for a character.
    if not used.body or path.stat().st_size > 8 * (len(used.body) + 1):
        return False
    try:
        return decode_all(path.read_bytes()) == used.body
    except Unreadable:
        return False


def write_export(
    run_path: Path, export: Export, masker: Masker | None = None, jobs: Jobs | None = None
) -> list[str]:
    """May block. Gives back what the user should be told about the file."""
    with contextlib.closing(RunFile.read(run_path, check=False, even_in_part=True)) as file:
        check_export(export, inputs_of(file))
        try:
            with _replacing(export) as draft:
                return _write(file, export, draft, masker or Masker())
        except OSError as error:
            raise InputError(f"{export.path}: {describe_os_error(error)}") from None


def write_lines(file: RunFile, export: Export, out: BinaryIO) -> None:
    out.writelines(result_line(export, result) for result in results(file, ENDED))


@contextlib.contextmanager
def _replacing(export: Export) -> Iterator[Path]:
    """Where to write. An earlier file stays as it was until the new one is whole."""
    if export.is_stream:
        yield export.path
        return
    target = export.path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write(file: RunFile, export: Export, path: Path, masker: Masker) -> list[str]:
    if export.format == "html":
        studies = [study(file)]
        if export.compare_with is not None:
            studies.append(study_file(export.compare_with))
        path.write_text(report(studies), "utf-8")
        return []
    if export.format in LINE_FORMATS:
        with path.open("wb") as out:
            write_lines(file, export, out)
        return []
    if export.format == "failures":
        return _write_failures(file, path, masker)
    return _write_table(file, export, path, masker)


def _write_failures(file: RunFile, path: Path, masker: Masker) -> list[str]:
    left_out = False
    with path.open("wb") as out:
        for result in results(file, frozenset({FAILED})):
            line, stripped = rerunnable_line(result, masker)
            out.write(line)
            left_out |= stripped
    notes = []
    if left_out:
        notes.append(f"{_LEFT_OUT} Give headers again with -H, and put back whatever is now ***.")
    if count := count_in(file, UNKNOWN):
        notes.append(f"{count:,} unknown jobs are not included: they may have taken effect.")
    return notes


def _write_table(file: RunFile, export: Export, path: Path, masker: Masker) -> list[str]:
    columns = [json.loads(source.columns) or ["request"] for source in file.sources()]
    inputs = list(dict.fromkeys(name for names in columns for name in names)) or ["request"]
    layout = Layout(inputs, export.picks, features_of(file))
    rows = layout.rows(results(file), masker)
    if export.format == "xlsx":
        notes = write_xlsx(path, layout.header, rows)
    else:
        notes = write_csv(path, layout.header, rows, "\t" if export.format == "tsv" else ",")
    if skipped := file.meta(meta.SKIPPED_ROWS):
        notes.append(f"Rows that were skipped as bad ({skipped:,}) are not included.")
    if layout.left_out_credentials:
        notes.append(_LEFT_OUT)
    return notes
