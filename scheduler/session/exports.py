"""Writing a run's results to a file."""

import contextlib
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from scheduler.analysis.report import report
from scheduler.api.selections import Jobs
from scheduler.core.states import ENDED, FAILED, UNKNOWN
from scheduler.formats.openai_batch import openai_output
from scheduler.formats.result_lines import as_line, rerunnable_line, result_fields
from scheduler.formats.result_picks import Picks
from scheduler.formats.text import Unreadable, decode_all
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.exporting import LINE_FORMATS, STDOUT, Export
from scheduler.model.inputs import Recipe
from scheduler.model.masking import Masker
from scheduler.session.load_exports import (
    baseline_first,
    chosen_tests,
    files_of_load_tests,
    is_of_load_tests,
    of_two_runs,
    write_samples,
)
from scheduler.session.studies import study, study_file
from scheduler.session.table_exports import LEFT_OUT, write_table
from scheduler.store import meta
from scheduler.store.file import RunFile, is_part_of_a_run
from scheduler.store.results import Result, count_unfit, every_job, results
from scheduler.store.status import count_in
from scheduler.system.replacing import replacing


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


def result_line(export: Export, picks: Picks, result: Result) -> bytes:
    is_batch = export.format == "openai-batch"
    return as_line(openai_output(result) if is_batch else result_fields(result, picks))


def saved_export(file: RunFile) -> Export | None:
    """Where the run's results were last asked for."""
    saved = file.meta(meta.EXPORT)
    return Export(Path(saved.out), saved.out_format, saved.picks) if saved else None


def inputs_of(file: RunFile) -> list[Path | Recipe]:
    """What the run was made from. A template's path is not kept, so its recipe stands for it."""
    found: list[Path | Recipe] = [file.path, *files_of_load_tests(file)]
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
            place = contextlib.nullcontext if export.is_stream else replacing
            with place(export.path) as draft:
                return _write(file, export, draft, masker or Masker(), _in_order(file, jobs))
        except OSError as error:
            raise InputError(f"{export.path}: {describe_os_error(error)}") from None


def write_lines(
    file: RunFile, export: Export, out: BinaryIO, jobs: Jobs | None = None
) -> list[str]:
    picks, written = Picks(export.picks), 0
    for result in results(file, ENDED, jobs):
        out.write(result_line(export, picks, result))
        written += 1
    if jobs is None or written == len(jobs):
        return picks.notes()
    return [*picks.notes(), f"Jobs that have not ended ({len(jobs) - written:,}) have no line."]


def _in_order(file: RunFile, jobs: Jobs | None) -> Jobs | None:
    """Jobs that come by their numbers go in the order of their files. None stands for all."""
    if jobs is None or (np.diff(jobs) < 0).any():
        return jobs
    every = every_job(file)
    chosen = every[np.isin(every, jobs)]
    return None if len(chosen) == len(every) else chosen


def _write(
    file: RunFile, export: Export, path: Path, masker: Masker, jobs: Jobs | None
) -> list[str]:
    if export.format == "html":
        path.write_text(_report(file, export), "utf-8")
        return []
    if is_of_load_tests(file, export):
        with path.open("wb") as out:
            return write_samples(file, export, out)
    if export.format in LINE_FORMATS:
        with path.open("wb") as out:
            return write_lines(file, export, out, jobs)
    if export.format != "failures":
        return write_table(file, export, path, masker, jobs)
    failed = results(file, frozenset({FAILED}), jobs)
    if export.table_format:
        numbers = np.fromiter((result.job for result in failed), np.int32)
        notes = write_table(file, export, path, masker, numbers)
    else:
        notes = _write_job_lines(failed, path, masker)
    if count := count_in(file, UNKNOWN):
        notes.append(f"{count:,} unknown jobs are not included: they may have taken effect.")
    if count := count_unfit(file):
        notes.append(f"Answers that do not fit ({count:,}) are not failures, and are not included.")
    return notes


def _report(file: RunFile, export: Export) -> str:
    """Of the jobs of each run that has any, and then of the load tests of both."""
    from scheduler.analysis.load_report.layout import load_report, load_tests

    studies = [study(file)]
    tests = chosen_tests(studies[0].experiments, export.load_tests)
    tests = tests if export.load_tests else baseline_first(tests)
    if export.compare_with is not None:
        studies.append(study_file(export.compare_with))
        tests = of_two_runs(tests, studies[1].experiments, (file.path, export.compare_with))
    studies = [each for each in studies if each.counts or not each.experiments]
    return (
        report(studies, load_tests(tests))
        if studies and not export.load_tests
        else load_report(tests)
    )


def _write_job_lines(failed: Iterable[Result], path: Path, masker: Masker) -> list[str]:
    left_out = False
    with path.open("wb") as out:
        for result in failed:
            line, stripped = rerunnable_line(result, masker)
            out.write(line)
            left_out |= stripped
    advice = "Give its headers again, and put back whatever is now ***."
    return [f"{LEFT_OUT} {advice}"] if left_out else []
