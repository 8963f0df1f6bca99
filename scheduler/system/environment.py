"""The environment for programs that we start."""

import os
import sys


def outside_environment() -> dict[str, str]:
    """Ours, without what a frozen build added to find its own libraries."""
    env = dict(os.environ)
    if getattr(sys, "frozen", False):
        for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
            env.pop(name, None)
            if original := env.pop(f"{name}_ORIG", None):
                env[name] = original
        bundle = getattr(sys, "_MEIPASS", sys.prefix)
        if "PATH" in env:
            folders = env["PATH"].split(os.pathsep)
            env["PATH"] = os.pathsep.join(f for f in folders if not f.startswith(bundle))
        for name in list(env):
            if name.startswith("_PYI") or (name.startswith(("QT_", "QML")) and bundle in env[name]):
                del env[name]
    return env
