"""Values of `${NAME}`. They live in the environment, the keyring or memory, never in a file.

Settings are stored in the run file, so they hold only references. When a user types a key out,
`take_from` moves it into memory under a made-up name and leaves a reference in its place. A
resumed run therefore needs the value again. References are filled in as a request or a command is
made, and only in settings: a job file cannot name a variable.
"""

import contextlib
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec

from scheduler.model.credentials import is_credential
from scheduler.model.errors import MissingSecrets
from scheduler.model.masking import Masker
from scheduler.model.settings import Rules, Settings, overlay, settings_from

KEYRING_SERVICE = "sluiceway"
OUR_PREFIX = "SLUICEWAY_"  # of the names that stand for typed credentials
_OLD_MODEL_KEY = "${SLUICEWAY_MODEL_KEY}"
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def references(rules: Rules) -> list[str]:
    """The names of the `${NAME}`s in one table of settings."""
    texts = [*rules.headers.values(), *rules.env.values(), rules.proxy or ""]
    if isinstance(rules, Settings):
        texts.append(rules.share or "")
    return list(dict.fromkeys(name for text in texts for name in _REFERENCE.findall(text)))


def keyring_backend() -> str | None:
    """The name of the system keyring, or None where there is none. May block."""
    try:
        import keyring

        backend = keyring.get_keyring()
        return backend.name if backend.priority > 0 else None
    except Exception:  # Backends fail in their own ways, and any failure means no keyring.
        return None


class Secrets:
    """The values that one run's references stand for. Its masker knows every one of them."""

    def __init__(self) -> None:
        self.masker = Masker()
        self._values: dict[str, str] = {}

    def set(self, name: str, value: str) -> None:
        self._values[name] = value.strip()
        # A variable such as ${TENANT} is kept out of errors, but replies may well hold its value.
        is_a_key = name.startswith(OUR_PREFIX) or is_credential(name, value.strip())
        is_a_label = name.endswith(("_ID", "_ACCOUNT", "_USER", "_NAME", "_USERNAME"))
        self.masker.learn(value.strip(), may_be_data=is_a_label or not is_a_key)

    def update(self, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            self.set(name, value)

    def differing(self, values: Mapping[str, str]) -> frozenset[str]:
        """The names to which these would give another value."""
        self.missing(values)
        return frozenset(n for n, value in values.items() if self._values.get(n) != value.strip())

    def copy(self, changes: Mapping[str, str] | None = None) -> "Secrets":
        twin = Secrets()
        twin.update({**self._values, **(changes or {})})
        return twin

    def save(self, name: str) -> bool:
        """Put a value in the system keyring, and say whether that worked. May block."""
        if keyring_backend() is not None:
            import keyring

            with contextlib.suppress(Exception):
                keyring.set_password(KEYRING_SERVICE, name, self._values[name])
                return True
        return False

    def look_up(self, settings: Settings) -> None:
        """Fetch what the settings refer to. May block, since a keyring can ask to be unlocked."""
        for rules in (settings, *settings.lanes.values()):
            self.look_up_names(references(rules))

    def look_up_names(self, names: Iterable[str]) -> None:
        for name in self.missing(names):
            if keyring_backend() is not None:
                import keyring

                with contextlib.suppress(Exception):
                    if value := keyring.get_password(KEYRING_SERVICE, name):
                        self.set(name, value)

    def missing(self, names: Iterable[str]) -> list[str]:
        """Those that have no value in memory or the environment. The keyring is not asked."""
        absent = []
        for name in names:
            if name not in self._values:
                if os.environ.get(name):
                    self.set(name, os.environ[name])
                else:
                    absent.append(name)
        return absent

    def fill(self, text: str) -> str:
        """Put values in place of references. Raises MissingSecrets."""
        if "${" not in text:
            return text
        if absent := self.missing(_REFERENCE.findall(text)):
            raise MissingSecrets(absent)
        return _REFERENCE.sub(lambda match: self._values[match[1]], text)

    def take_from(self, settings: Settings) -> Settings:
        """Move credentials that were typed out into memory, leaving references in their place.

        No two places get the same name, and no name ever changes its value: settings that still
        refer to it may send it elsewhere.
        """
        fields: dict[str, Any] = msgspec.to_builtins(settings)
        places = list(_places(fields))
        typed = [place for place in places if place.holds_a_credential]
        if not typed:
            return settings
        names_in_use = {name for place in places for name in _REFERENCE.findall(place.value)}
        claims = Counter(place.usual_name for place in typed)
        for place in typed:
            value, name = place.value.strip(), place.usual_name
            if claims[name] > 1 or name in names_in_use:
                name = place.distinct_name
            for candidate in chain([name], (f"{name}_{n}" for n in count(2))):
                if candidate not in names_in_use and self._values.get(candidate, value) == value:
                    break
            names_in_use.add(candidate)
            self.set(candidate, value)
            place.table[place.key] = f"${{{candidate}}}"
        return settings_from(fields)


class _Place(NamedTuple):
    """A setting that can hold a secret."""

    lane: str | None
    group: str  # `headers`, `env`, or empty for a setting that stands alone
    table: dict[str, Any]
    key: str

    @property
    def value(self) -> str:
        return str(self.table[self.key])

    @property
    def holds_a_credential(self) -> bool:
        if not self.value or _REFERENCE.search(self.value):
            return False
        return is_credential(self.key, self.value) if self.group else "@" in self.value

    @property
    def usual_name(self) -> str:
        label = f"{self.lane or ''}_{self.key}".upper()
        return OUR_PREFIX + re.sub(r"[^A-Z0-9]+", "_", label).strip("_")

    @property
    def distinct_name(self) -> str:
        digest = hashlib.sha256(ascii((self.lane, self.group, self.key)).encode()).hexdigest()
        return f"{self.usual_name}_{digest[:6].upper()}"


def _places(fields: dict[str, Any]) -> Iterator[_Place]:
    for lane, table in [(None, fields), *fields.get("lanes", {}).items()]:
        for group in ("headers", "env"):
            for key in table.get(group, ()):
                yield _Place(lane, group, table[group], key)
        for key in ("proxy", "share"):
            if key in table:
                yield _Place(lane, "", table, key)


def with_names_apart(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Saved settings in which no two typed keys share a name, as they could in format 1."""
    fields = overlay({}, saved)
    ours = [place for place in _places(fields) if place.value == f"${{{place.usual_name}}}"]
    claims = Counter(place.usual_name for place in ours)
    for place in ours:
        if claims[place.usual_name] > 1:
            place.table[place.key] = f"${{{place.distinct_name}}}"
    from_the_form = [place for place in _places(fields) if _OLD_MODEL_KEY in place.value]
    for place in from_the_form if len(from_the_form) > 1 else ():
        place.table[place.key] = place.value.replace(_OLD_MODEL_KEY, f"${{{place.distinct_name}}}")
    return fields


def purposes(settings: Settings) -> dict[str, str]:
    """What each name that we made up stands for, such as `Authorization of the lane eu`."""
    found: dict[str, str] = {}
    for place in _places(msgspec.to_builtins(settings)):
        for name in _REFERENCE.findall(place.value):
            if name.startswith(OUR_PREFIX):
                owner = "the run" if place.lane is None else f"the lane {place.lane}"
                found.setdefault(name, f"{place.key} of {owner}")
    return found
