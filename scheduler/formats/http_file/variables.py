"""Filling in `{{name}}`.

Variables can use one another, so a few lines could expand without end. Each request therefore has
a limit on the depth and on the size of its filling.
"""

import random
import re
import uuid
from urllib.parse import quote

from scheduler.formats.captured import Reading
from scheduler.formats.http_file.dates import DATE_VARIABLES, date_value
from scheduler.formats.text import MAX_LINE

_USE = re.compile(r"\{\{([^{}\n]{1,200})\}\}")
_OF_A_REQUEST = re.compile(r"[\w-]+\.(request|response)\.(body|headers)\b")
_RANDOM_INT = re.compile(r"\$randomInt\s+(-?\d+)\s+(-?\d+)")
_ENVIRONMENT = re.compile(r"\$(?:processEnv|dotenv|env)[\s.]*%?(.*)")
_DEEPEST = 10
_COST_OF_A_USE = 1000  # in characters, so that empty variables cannot multiply without end either


class Variables:
    """A file's variables, under those that the user gave. Each has one value in one request."""

    def __init__(self, values: dict[str, str], reading: Reading) -> None:
        self.values = values
        self._reading = reading
        self._filled: dict[str, str] = {}
        self._room = MAX_LINE

    def begin_request(self) -> None:
        self._filled, self._room = {}, MAX_LINE

    def fill(self, text: str, depth: int = 0) -> str:
        self._spend(len(text), depth)
        return _USE.sub(lambda use: self._used(use[1].strip(), depth), text)

    def _spend(self, size: int, depth: int) -> None:
        self._room -= size + (_COST_OF_A_USE if depth else 0)
        if depth > _DEEPEST or self._room < 0:
            raise ValueError("its variables refer to each other without end, or make over 32 MB")

    def _used(self, name: str, depth: int) -> str:
        if name.startswith("%"):
            return quote(self._used(name.lstrip("%"), depth), safe="!'()*")
        if name in self._filled:
            self._spend(len(self._filled[name]), 0)
            return self._filled[name]
        value = self._reading.options.variables.get(name, self.values.get(name))
        if value is not None:
            self._filled[name] = self.fill(value, depth + 1)
            return self._filled[name]
        if name.startswith("$"):
            return self._system_value(name)
        if _OF_A_REQUEST.match(name):
            raise ValueError(
                f"{{{{{name}}}}} comes from another request, and jobs do not wait for one another: "
                "put a variable of your own in its place"
            )
        raise ValueError(f"{{{{{name}}}}} is not defined: give it as a variable")

    def _system_value(self, name: str) -> str:
        kind, shown = name.split()[0], f"{{{{{name}}}}}"
        if kind in ("$guid", "$uuid", "$random.uuid"):
            return str(uuid.uuid4())
        if kind in DATE_VARIABLES:
            self._reading.note("A time such as {{$timestamp}} is that of reading, not of sending.")
            return date_value(name)
        if kind == "$randomInt":
            bounds = _RANDOM_INT.fullmatch(name)
            if not bounds or int(bounds[1]) >= int(bounds[2]):
                raise ValueError(f"{shown} needs a lower and a higher number, as in $randomInt 1 9")
            return str(random.randrange(int(bounds[1]), int(bounds[2])))
        if wanted := _ENVIRONMENT.match(name):
            if wanted[1] in self._reading.options.variables:
                return self._reading.options.variables[wanted[1]]
            raise ValueError(
                f"{shown}: a job file cannot read the environment; give {wanted[1]} as a variable"
            )
        if kind.startswith(("$aad", "$oidc")):
            raise ValueError(f"{shown} would sign in through a browser: put a token in its place")
        raise ValueError(f"{shown} is not a known system variable")
