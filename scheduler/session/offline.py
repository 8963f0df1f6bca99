"""All that a face may do with files that are not open as a run. Most of it may block."""

from scheduler.analysis.study import Study
from scheduler.config.secrets import keyring_backend
from scheduler.session.checking import check
from scheduler.session.estimates import Estimate, estimate
from scheduler.session.exports import check_export
from scheduler.session.first_look import FirstLook, first_look
from scheduler.session.load_exports import baseline_first, of_two_runs
from scheduler.session.preview import Preview, needs_an_encoding, preview, request_for
from scheduler.session.saved_runs import (
    ListedRun,
    compare,
    export_run,
    is_live,
    list_runs,
    saved_choices,
    status_of_saved,
)
from scheduler.session.table_rows import RowTable
from scheduler.session.unfinished import Batch, batch_of, digest_of, find_unfinished, resuming
from scheduler.store.file import is_run_file, remove_run

__all__ = [
    "Batch",
    "Estimate",
    "FirstLook",
    "ListedRun",
    "Preview",
    "RowTable",
    "Study",
    "baseline_first",
    "batch_of",
    "check",
    "check_export",
    "compare",
    "digest_of",
    "estimate",
    "export_run",
    "find_unfinished",
    "first_look",
    "is_live",
    "is_run_file",
    "keyring_backend",
    "list_runs",
    "needs_an_encoding",
    "of_two_runs",
    "preview",
    "remove_run",
    "request_for",
    "resuming",
    "saved_choices",
    "status_of_saved",
]
