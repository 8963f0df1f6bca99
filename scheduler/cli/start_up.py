"""Making a command quick to start and to exit. Most of that time goes on imports."""

import gc
import os
import sys
from importlib import import_module


def before_imports() -> None:
    gc.disable()
    # httpx's own command would bring in rich and pygments. httpx does without it if it is absent.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # numpy's linear algebra is never used here, and would start a spinning thread on every core.
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import_module("numpy")
        del os.environ["OPENBLAS_NUM_THREADS"]


def after_imports() -> None:
    """Modules are never garbage, so the collector need not walk them, now or at the exit."""
    gc.freeze()
    gc.enable()
