"""Loading a handler by file path, with one instance of a class for each slot."""

import hashlib
import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from scheduler.model.errors import InputError
from scheduler.model.inputs import split_handler
from scheduler.senders.exceptions import describe


def as_body(value: Any) -> bytes:
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        raise TypeError("a handler must return its result, not yield it")
    if value is None or isinstance(value, bytes):
        return value or b""
    if isinstance(value, str):
        return value.encode(errors="replace")
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except (TypeError, ValueError, RecursionError, OverflowError):
        return repr(value).encode(errors="replace")


class Handlers:
    """Its methods run the user's code, so they may block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._modules: dict[Path, ModuleType] = {}
        self._callables: dict[tuple[str, int], Callable[[Any], Any]] = {}

    def target(self, name: str) -> Any:
        path, attribute = split_handler(name)
        with self._lock:
            if path not in self._modules:
                self._modules[path] = _import(path)
        target = getattr(self._modules[path], attribute, None)
        if not (callable(target) or callable(getattr(target, "run", None))):
            raise InputError(f"{path}: it has no function, class or agent named {attribute!r}")
        return target

    def forget(self, name: str) -> None:
        """Its file has been edited, and is imported anew when it is next needed."""
        path = split_handler(name)[0]
        with self._lock:
            self._modules.pop(path, None)
            self._callables = {key: call for key, call in self._callables.items() if key[0] != name}

    def callable_for(self, name: str, slot: int) -> Callable[[Any], Any]:
        if (name, slot) not in self._callables:
            target = self.target(name)
            if inspect.isclass(target):
                try:
                    target = target()
                except BaseException as error:
                    raise InputError(_describe(error, split_handler(name)[0])) from None
            call = getattr(target, "run", target)
            if not callable(call):
                raise InputError(f"{name}: the class has no run() method")
            self._callables[name, slot] = call
        return self._callables[name, slot]


def _import(path: Path) -> ModuleType:
    name = f"sluiceway_handler_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path}: a handler must be a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Last on the path, so that its neighbours can be imported but cannot hide our modules.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        raise InputError(_describe(error, path)) from None
    return module


def _describe(error: BaseException, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    line = error.lineno if isinstance(error, SyntaxError) else (lines[-1] if lines else None)
    return f"{path}{f':{line}' if line else ''}: {describe(error)}"
