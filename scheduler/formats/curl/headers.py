"""The headers that a command's options stand for. One that `-H` names replaces curl's own."""

import re
from email.utils import formatdate

from scheduler.formats.captured import basic_login
from scheduler.formats.curl.files import Files
from scheduler.formats.curl.options import Options
from scheduler.formats.shell_words import to_bytes, to_word
from scheduler.model.errors import NeedsConsent
from scheduler.providers.delays import timestamp

_CONDITIONS = {"-": "If-Unmodified-Since", "=": "Last-Modified"}
_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)\b")


class Headers:
    """Those to send, and the names of those to leave out although they are sent by default."""

    def __init__(self, options: Options, files: Files) -> None:
        self.pairs: list[tuple[str, str]] = []
        self._removed: dict[str, str] = {}
        self._first: dict[str, str] = {}
        self._options, self._files = options, files
        for value in options.values("header"):
            is_file = value.startswith("@")
            for line in re.split("[\r\n]", to_word(files.read(value[1:]))) if is_file else [value]:
                self._add_typed(line)
        if "host" in self._removed:
            raise ValueError("-H 'Host:' is not supported: every request names its host")
        self._add_implied()

    @property
    def omitted(self) -> list[str]:
        return [name for lower, name in self._removed.items() if lower not in self._first]

    def get(self, name: str) -> str | None:
        return self._first.get(name.lower())

    def is_settled(self, name: str) -> bool:
        """Whether it has been given or removed."""
        return name.lower() in self._first or name.lower() in self._removed

    def add_default(self, name: str, value: str | None) -> None:
        """None leaves it out."""
        if self.is_settled(name):
            return
        if value is None:
            self._removed[name.lower()] = name
        else:
            self._add(name, value)

    def replace(self, name: str, value: str) -> None:
        self.pairs = [pair for pair in self.pairs if pair[0].lower() != name.lower()]
        self._first.pop(name.lower(), None)
        self._add(name, value)

    def _add(self, name: str, value: str) -> None:
        if name.lower() != "host" or "host" not in self._first:
            self.pairs.append((name, value))
            self._first.setdefault(name.lower(), value)

    def _add_typed(self, line: str) -> None:
        name, colon, value = line.partition(":")
        if colon and value.strip(" \t"):
            self._add(name.strip(), value.strip(" \t"))
        elif colon and name:
            self._removed[name.strip().lower()] = name.strip()
        elif line.endswith(";"):
            self._add(line[:-1], "")
        elif line.strip():
            self._files.reading.note("As in curl, a header without a colon is not sent.")

    def _add_implied(self) -> None:
        last, files = self._options.last, self._files
        if "user-agent" in last:
            self.add_default("User-Agent", last["user-agent"] or None)
        if referer := last.get("referer", "").partition(";auto")[0]:
            self.add_default("Referer", referer)
        if "json" in last:
            self.add_default("Content-Type", "application/json")
            self.add_default("Accept", "application/json")
        if "oauth2-bearer" in last:
            self.add_default("Authorization", f"Bearer {last['oauth2-bearer']}")
        elif login := last.get("user"):
            if ":" not in login:
                files.reading.note("-u has no password, for which curl would ask. None is sent.")
                login += ":"
            self.add_default("Authorization", basic_login(to_bytes(login)))
        if condition := last.get("time-cond"):
            moment = _moment(condition[condition[0] in "+-=" :], files)
            name = _CONDITIONS.get(condition[0], "If-Modified-Since")
            self.add_default(name, formatdate(moment, usegmt=True))
        if "etag-compare" in last:
            tag = re.sub("[\r\n]", "", to_word(files.read(last["etag-compare"])))
            self._add("If-None-Match", tag or '""')


def _moment(text: str, files: Files) -> float:
    """A date, or else the time at which a file was changed."""
    iso = _COMPACT_DATE.sub(r"\1-\2-\3", text).replace(" +", "+").replace(" -", "-")
    for spelling in (text, f"{text} 00:00", iso):
        if (moment := timestamp(spelling)) is not None:
            return moment
    try:
        return files.reading.find(text).stat().st_mtime
    except NeedsConsent:
        raise
    except (ValueError, OSError):
        raise ValueError(f"-z {text[:60]!r} is neither a date nor a file") from None
