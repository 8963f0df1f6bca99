"""Values of `${NAME}`. They live in the environment, the keyring or memory, never in a file."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from scheduler.config.settings import Rules, Settings, settings_from
from scheduler.errors import MissingSecrets
from scheduler.masking import Masker, is_credential

KEYRING_SERVICE = "sluiceway"
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def references(rules: Rules) -> list[str]:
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
    def __init__(self) -> None:
        self.masker = Masker()
        self._values: dict[str, str] = {}

    def set(self, name: str, value: str) -> None:
        self._values[name] = value.strip()
        self.masker.learn(value.strip())

    def copy(self) -> "Secrets":
        twin = Secrets()
        for name, value in self._values.items():
            twin.set(name, value)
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
        absent = []
        for name in names:
            if name not in self._values:
                if os.environ.get(name):
                    self.set(name, os.environ[name])
                else:
                    absent.append(name)
        return absent

    def fill(self, text: str) -> str:
        if "${" not in text:
            return text
        if absent := self.missing(_REFERENCE.findall(text)):
            raise MissingSecrets(absent)
        return _REFERENCE.sub(lambda match: self._values[match[1]], text)

    def take_from(self, settings: Settings) -> Settings:
        """Move credentials that were typed out into memory, leaving references in their place."""
        fields: dict[str, Any] = msgspec.to_builtins(settings)
        for lane, table in [("", fields), *fields.get("lanes", {}).items()]:
            for group in ("headers", "env"):
                for key, value in table.get(group, {}).items():
                    if value and is_credential(key, value) and not _REFERENCE.search(value):
                        table[group][key] = self._keep(f"{lane}_{key}", value)
            for key in ("proxy", "share"):
                if "@" in table.get(key, "") and not _REFERENCE.search(table[key]):
                    table[key] = self._keep(f"{lane}_{key}", table[key])
        return settings_from(fields)

    def _keep(self, label: str, value: str) -> str:
        name = "SLUICEWAY_" + re.sub(r"[^A-Z0-9]+", "_", label.upper()).strip("_")
        self.set(name, value)
        return f"${{{name}}}"
