# The one-folder PyInstaller build. `packaging/build.py` runs it.
import plistlib
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

ROOT = Path(SPECPATH).parent
BUILD = ROOT / "build"
sys.path.insert(0, str(ROOT))
from scheduler import __version__

# Anything else of Qt is unused, and some of it is under the GPL alone.
QT_LIBRARIES = "Core|Gui|Widgets|Network|Svg|DBus|OpenGL|OpenGLWidgets|Test|XcbQpa|WaylandClient|WlShellIntegration"
QT_PLUGINS = r"platforms/(lib)?q(xcb|offscreen|windows|cocoa|wayland)|imageformats/(lib)?qsvg|styles/|platformthemes/libqxdg|platforminputcontexts/lib(compose|ibus)|wayland-(shell|decoration)"
# Python's own needs. The desktop's libraries must be the system's, to match its drivers and fonts.
SYSTEM_LIBRARIES_KEPT = r"lib(python|ssl|crypto|sqlite3|ffi|bz2|lzma|expat|uuid|mpdec)"
UNUSED = ["tkinter", "turtle", "turtledemo", "idlelib", "test", "lib2to3", "ensurepip", "venv", "curses", "readline", "dbm", "nis", "crypt", "antigravity", "this", "pydoc_data", "distutils"]
NOT_BUNDLED = ["dask", "distributed", "zstandard", "scheduler.senders.dask", "pandas", "scipy", "matplotlib", "PIL", "lxml", "yaml", "mypy", "pytest", "hypothesis", "setuptools", "jinja2", "IPython", "PySide6.QtQml", "PySide6.QtQuick", "PySide6.QtUiTools"]
# Handlers may import any of the standard library.
STANDARD = [n for n in sys.stdlib_module_names if not n.startswith("_") and n not in UNUSED and find_spec(n)]
MANUAL = [(str(source), str(place.parent)) for source, place in runpy.run_path(str(ROOT / "setup.py"))["manual_files"]()]


def is_wanted(destination, source, kind):
    path = destination.replace("\\", "/")
    if "PySide6" in path and "/plugins/" in path:
        return bool(re.search(QT_PLUGINS, path))
    if "PySide6" in path and "/translations/" in path:
        return False
    if library := re.search(r"(?:^|/)(?:lib)?Qt6?([A-Z]\w+)\.(so|dll|framework)", path):
        return bool(re.fullmatch(QT_LIBRARIES, library[1]))
    if sys.platform == "linux" and re.match(r"(/usr)?/lib(64)?/(\w+-linux-gnu/)?lib[^/]+$", source):
        return bool(re.match(SYSTEM_LIBRARIES_KEPT, path))
    return "opengl32sw" not in path and not path.startswith("pyqtgraph/icons/peegee")


found = Analysis(
    [str(ROOT / "main.py")],
    pathex=[str(ROOT)],
    datas=[*collect_data_files("resources"), *copy_metadata("genai-prices"), *MANUAL, (str(BUILD / "THIRD-PARTY.txt"), "resources/licences")],
    hiddenimports=["resources", *STANDARD, *collect_submodules("pyreqwest", lambda n: "pytest" not in n), "PySide6.QtOpenGL", "PySide6.QtOpenGLWidgets", "h2"],
    runtime_hooks=[str(ROOT / "packaging" / "sender_hook.py")],
    excludes=[*UNUSED, *(f"_{name}" for name in UNUSED), "_curses_panel", "_gdbm", *NOT_BUNDLED],
)
binaries, datas = ([entry for entry in group if is_wanted(*entry)] for group in (found.binaries, found.datas))
code = PYZ(found.pure)
icon = {"win32": str(BUILD / "sluiceway.ico"), "darwin": str(BUILD / "sluiceway.icns")}.get(sys.platform)
consoles = {"sluiceway": sys.platform != "darwin"}
if sys.platform == "win32":
    consoles["sluiceway-window"] = False
# No argv emulation on macOS: it would take Finder's first event before Qt could see it.
programs = [
    EXE(code, found.scripts, exclude_binaries=True, name=name, console=console, icon=icon, upx=False)
    for name, console in consoles.items()
]
folder = COLLECT(*programs, binaries, datas, name="sluiceway", upx=False)
if sys.platform == "darwin":
    BUNDLE(
        folder,
        name="Sluiceway.app",
        icon=icon,
        version=__version__,
        bundle_identifier="app.sluiceway.Sluiceway",
        info_plist=plistlib.loads((ROOT / "packaging/macos/Info.plist").read_bytes()),
    )
