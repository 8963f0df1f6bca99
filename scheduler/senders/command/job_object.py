"""Ending commands with their owner on Windows, where the system does it for a Job Object."""

import ctypes
import sys
from ctypes import c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("PerProcessUserTimeLimit", c_int64),
        ("PerJobUserTimeLimit", c_int64),
        ("LimitFlags", c_uint32),
        ("MinimumWorkingSetSize", c_size_t),
        ("MaximumWorkingSetSize", c_size_t),
        ("ActiveProcessLimit", c_uint32),
        ("Affinity", c_size_t),
        ("PriorityClass", c_uint32),
        ("SchedulingClass", c_uint32),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("BasicLimitInformation", _BasicLimits),
        ("IoInfo", c_uint64 * 6),
        ("ProcessMemoryLimit", c_size_t),
        ("JobMemoryLimit", c_size_t),
        ("PeakProcessMemoryUsed", c_size_t),
        ("PeakJobMemoryUsed", c_size_t),
    )


class JobObject:
    """A set of processes, with all that they start, which Windows kills when we end."""

    def __init__(self) -> None:
        self._kernel = _kernel32()
        self._handle = self._kernel.CreateJobObjectW(None, None)
        try:
            self._set_limits(_KILL_ON_JOB_CLOSE)
        except OSError:
            self.close()
            raise

    def add(self, pid: int) -> None:
        process = self._kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid)
        try:
            self._kernel.AssignProcessToJobObject(self._handle, process)
        finally:
            self._kernel.CloseHandle(process)

    def kill(self) -> None:
        self._kernel.TerminateJobObject(self._handle, 1)

    def spare(self) -> None:
        """Let what is still in it outlive its closing."""
        self._set_limits(0)

    def close(self) -> None:
        self._kernel.CloseHandle(self._handle)

    def _set_limits(self, flags: int) -> None:
        limits = _ExtendedLimits(_BasicLimits(LimitFlags=flags))
        self._kernel.SetInformationJobObject(
            self._handle, _EXTENDED_LIMIT_INFORMATION, ctypes.pointer(limits), ctypes.sizeof(limits)
        )


@cache
def _kernel32() -> Any:
    """Its functions raise OSError when they fail."""
    if sys.platform == "win32":

        def check(result: Any, *_: object) -> Any:
            if not result:
                raise ctypes.WinError(ctypes.get_last_error())
            return result

        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        signatures: dict[str, list[Any]] = {
            "CreateJobObjectW": [c_void_p, c_void_p, c_void_p],
            "SetInformationJobObject": [c_int, c_void_p, c_int, c_void_p, c_uint32],
            "OpenProcess": [c_void_p, c_uint32, c_int, c_uint32],
            "AssignProcessToJobObject": [c_int, c_void_p, c_void_p],
            "TerminateJobObject": [c_int, c_void_p, c_uint32],
            "CloseHandle": [c_int, c_void_p],
        }
        for name, (result, *arguments) in signatures.items():
            function = getattr(kernel, name)
            function.restype, function.argtypes, function.errcheck = result, arguments, check
        return kernel
    raise OSError("only Windows has Job Objects")
