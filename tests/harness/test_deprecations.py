import subprocess
import sys
import warnings

import pytest

CALLERS = pytest.mark.parametrize(
    ("module", "ours"),
    [
        ("sluiceway", True),
        ("scheduler.store.file", True),
        ("gui.app.loop", True),
        ("distributed.scheduler", False),
        ("guidance", False),
    ],
)
WARN = "import warnings; warnings.warn_explicit('old', DeprecationWarning, 'f.py', 1, {!r})"


@CALLERS
def test_only_our_deprecations_are_errors_in_a_test(module, ours):
    with warnings.catch_warnings(record=True):
        try:
            exec(WARN.format(module))
        except DeprecationWarning:
            assert ours
        else:
            assert not ours


@CALLERS
def test_only_our_deprecations_are_errors_in_a_process_that_a_test_starts(module, ours):
    done = subprocess.run([sys.executable, "-c", WARN.format(module)], capture_output=True)
    assert (done.returncode, b"DeprecationWarning: old" in done.stderr) == (ours, ours)
