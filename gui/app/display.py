"""Finding out whether a window can open. Qt would abort the process instead of saying."""

import ctypes
import os
import sys

from gui.app.system_libraries import SYSTEM_LIBRARIES
from scheduler.model.errors import NoDisplay


def require_display() -> None:
    platform = os.environ.get("QT_QPA_PLATFORM", "xcb")
    if sys.platform != "linux" or platform != "xcb" or os.environ.get("WAYLAND_DISPLAY"):
        return
    if not os.environ.get("DISPLAY"):
        raise NoDisplay("There is no display")
    if absent := [package for name, package in SYSTEM_LIBRARIES.items() if not _loads(name)]:
        raise NoDisplay(f"Qt lacks system libraries (sudo apt-get install {' '.join(absent)})")
    if not _x_server_answers():
        raise NoDisplay(f"The display {os.environ['DISPLAY']} does not answer")


def _loads(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def _x_server_answers() -> bool:
    """The connection stays open: a server resets when its last client leaves."""
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    return not xcb.xcb_connection_has_error(ctypes.c_void_p(xcb.xcb_connect(None, None)))
