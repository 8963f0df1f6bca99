"""Our private packages have common names, so a module of the user's can hide one."""

from importlib.util import find_spec
from pathlib import Path


def require_ours(*names: str) -> None:
    for name in names:
        spec = find_spec(name)
        origin = Path(spec.origin or "") if spec else None
        if origin and origin.parent.parent != Path(__file__).parent.parent:
            raise ImportError(
                f"{origin} hides Sluiceway's own {name!r} package: rename it, or move it into a "
                "package of your own"
            )
