"""Build installers into `dist/`: deb, archive, nsis or dmg. Each is built on its own system.

`nsis-check` compiles the Windows script around whatever this system froze, to test the script.
"""

import platform
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD, DIST = ROOT / "build", ROOT / "dist"
FROZEN = BUILD / "frozen" / "sluiceway"
VERSION = runpy.run_path(str(ROOT / "scheduler" / "__init__.py"))["__version__"]
SYSTEM_OF = {
    "deb": "linux",
    "archive": "linux",
    "nsis": "win32",
    "dmg": "darwin",
    "nsis-check": "linux",
}
# Before this, the clock behind asyncio's timers steps by 15.6 ms on Windows.
OLDEST_FOR_WINDOWS = (3, 13)
# Not every library: Qt must stay unmodified, and stripping breaks those that numpy carries.
WITH_DEBUG_SYMBOLS = (
    *("libpython*", "python3*/lib-dynload/*.so", "_brotli*.so", "aiohttp/**/*.so"),
    *("multidict/*.so", "frozenlist/*.so", "propcache/*.so", "uvloop/*.so"),
)


def freeze() -> None:
    import assets

    for folder in (BUILD, DIST):
        folder.mkdir(exist_ok=True)
    (BUILD / "sluiceway.ico").write_bytes(assets.ico())
    (BUILD / "sluiceway.icns").write_bytes(assets.icns())
    (BUILD / "THIRD-PARTY.txt").write_text(assets.third_party_notices(), "utf-8")
    folders = ["--distpath", str(FROZEN.parent), "--workpath", str(BUILD / "work")]
    spec = str(ROOT / "packaging" / "sluiceway.spec")
    subprocess.check_call(
        [sys.executable, "-m", "PyInstaller", "-y", "--log-level=ERROR", *folders, spec]
    )
    if sys.platform == "linux":
        files = [path for name in WITH_DEBUG_SYMBOLS for path in (FROZEN / "_internal").glob(name)]
        subprocess.check_call(["strip", "--strip-debug", *files])


def nsis(out: Path) -> Path:
    makensis = shutil.which("makensis") or r"C:\Program Files (x86)\NSIS\makensis.exe"
    values = {"VERSION": VERSION, "FOLDER": FROZEN, "OUT": out, "ICON": BUILD / "sluiceway.ico"}
    values["LICENCE"] = ROOT / "LICENSE"
    defines = [f"-D{name}={value}" for name, value in values.items()]
    subprocess.check_call(
        [makensis, "-V2", "-WX", *defines, ROOT / "packaging/windows/installer.nsi"]
    )
    return out


def dmg() -> Path:
    stage, out = BUILD / "dmg", DIST / f"Sluiceway-{VERSION}-{platform.machine()}.dmg"
    shutil.rmtree(stage, ignore_errors=True)
    shutil.copytree(FROZEN.parent / "Sluiceway.app", stage / "Sluiceway.app", symlinks=True)
    (stage / "Applications").symlink_to("/Applications")
    subprocess.check_call(
        ["hdiutil", "create", "-ov", "-volname", "Sluiceway", "-srcfolder", stage, out]
    )
    return out


def make(target: str) -> Path:
    if target == "deb":
        from debian import build_deb

        return build_deb(FROZEN, VERSION, DIST)
    if target == "archive":
        name = DIST / f"sluiceway-{VERSION}-linux-{platform.machine()}"
        return Path(shutil.make_archive(str(name), "gztar", FROZEN.parent, FROZEN.name))
    if target == "dmg":
        return dmg()
    return nsis(
        DIST / f"Sluiceway-{VERSION}-setup.exe" if target == "nsis" else BUILD / "check.exe"
    )


def main() -> int:
    targets = sys.argv[1:]
    if not targets or any(SYSTEM_OF.get(target) != sys.platform for target in targets):
        print(__doc__)
        return 2
    if "nsis" in targets and sys.version_info < OLDEST_FOR_WINDOWS:
        print(
            "The Windows installer needs Python {}.{} or later".format(*OLDEST_FOR_WINDOWS),
            f"for its finer clock, and {sys.executable} is older.",
            "If that is in .venv, delete the folder and run this with a newer Python.",
        )
        return 2
    if not all(map(find_spec, ("PyInstaller", "PySide6", "redis"))):
        from bootstrap import PYTHON

        subprocess.check_call([sys.executable, ROOT / "packaging" / "bootstrap.py", "setup"])
        return subprocess.call([PYTHON, __file__, *targets])
    freeze()
    for target in targets:
        print(make(target).relative_to(ROOT))
    return 0


if __name__ == "__main__":
    sys.exit(main())
