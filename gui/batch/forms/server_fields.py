"""Where a model is: its provider, address and key, and so which lane its rows belong in."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QLineEdit

from gui.batch.forms.base import needed
from gui.common.entries import Entry, blamed_on
from gui.common.widgets import Elided, button, choice, choose, line, restyle, row, tip
from gui.settings.keys import IN_MEMORY, where_a_key_goes
from scheduler.model.key_names import TYPED_KEY
from scheduler.model.settings import Settings
from scheduler.model.spec import check_header, origin_of
from scheduler.providers.presets import Provider, provider_presets

_REFERENCE = re.compile(r"\$\{(\w+)\}")


@dataclass(slots=True)
class AtHand:
    """What the run had when the form was opened. A try changes the run, but not this."""

    settings: Settings = field(default_factory=Settings)
    keys: set[str] = field(default_factory=set)  # the names of those that have a value
    has_keyring: bool | None = None


class Server(NamedTuple):
    """A lane for a provider at an address, with the key that was given for it."""

    lane: str
    settings: dict[str, Any]
    keys: dict[str, str]


def key_names_in(headers: Mapping[str, str | None]) -> list[str]:
    return _REFERENCE.findall(" ".join(filter(None, headers.values())))


def is_same_origin(one: str | None, other: str | None) -> bool:
    with suppress(ValueError):
        return bool(one and other and origin_of(one) == origin_of(other))
    return False


def lane_at(provider: str, address: str) -> str:
    return f"{provider} at {origin_of(address).authority}"


class ServerFields(QObject):
    """It signals `typed` when the user leaves an address or a key that they have changed."""

    typed = Signal()

    def __init__(self, at_hand: AtHand) -> None:
        super().__init__()
        self._at_hand = at_hand
        titles = [(name, each.title) for name, each in provider_presets().items() if each.style]
        self.provider = choice("Provider", titles)
        self.address, self.key = line("Address"), line("API key")
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self.found = button("", self.ask_for_another_key)
        self.found.setProperty("role", "found")
        self.found.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._key_entry, self.address_entry = Entry(self.key), Entry(self.address)
        self._wants_another_key = False
        self._stated = ("", "")  # a recipe's reference to a key, and the address that it is for
        self._suggested = ("", "", "")  # the provider, its address, and no key
        self.kept = Elided("", "faint")
        self.key_row = row((self._key_entry, 7), self.found, (self.kept, 3), spacing=6)
        self.provider.currentIndexChanged.connect(self._show_provider)
        for edit in (self.address, self.key):
            edit.textChanged.connect(self.show_key)
            edit.editingFinished.connect(self._finish_typing)

    @property
    def chosen(self) -> Provider:
        return provider_presets()[self.provider.currentData()]

    @property
    def shows_address(self) -> bool:
        """A hosted provider's own address is of no interest."""
        own = self.chosen.base_url or ""
        return not own.startswith("https://") or self.address.text().strip() != own

    @property
    def is_untouched(self) -> bool:
        """Since a provider was last suggested."""
        return self._suggested == (self.chosen.name, self.address.text(), self.key.text())

    def suggest(self) -> None:
        """The provider that the run uses already, or else one whose key is at hand."""
        offered = [each for each in provider_presets().values() if each.style]
        in_use = [each for each in offered if each.name in self._at_hand.settings.lanes]
        with_key = [each for each in offered if each.key_name in self._at_hand.keys]
        choose(self.provider, [*in_use, *with_key, *offered][0].name)
        self._show_provider()
        self._suggested = (self.chosen.name, self.address.text(), "")

    def show_server(self, name: str, settings: Mapping[str, Any]) -> dict[str, str]:
        """Gives the headers other than the key's. A key that was typed stays with its address."""
        before, key = (self.chosen.name, self.address.text().strip()), self.key.text()
        choose(self.provider, name)
        provider = self.chosen
        address = settings.get("base_url") or provider.base_url or ""
        headers = {k: v for k, v in (settings.get("headers") or {}).items() if v is not None}
        own = next((k for k in headers if k.lower() == provider.auth_header.lower()), "")
        value = headers.pop(own, "")
        is_typed = "${" not in value and value.startswith(provider.auth_prefix)
        self._stated = ("", "") if is_typed else (value, address)
        self._wants_another_key = False
        self.address.setText(address)
        if value and is_typed:
            self.key.setText(value.removeprefix(provider.auth_prefix))
        else:
            self.key.setText(key if before == (provider.name, address) else "")
        self.show_key()
        return headers

    def filled(self) -> Server:
        provider, key = self.chosen, self.key.text().strip()
        address = needed(self.address, "the server's address")
        with blamed_on(self.address):
            origin_of(address)
        lane, stated = self.lane(), self._stated_key()
        if self._is_a_second_address() and provider.key_name and not stated:
            needed(self.key, "the API key for this address")
        headers, keys = {}, {}
        with blamed_on(self.key):
            check_header(provider.auth_header, key)
        if key and provider.key_name and not stated:
            keys[provider.key_name] = key
        elif key or stated:
            headers[provider.auth_header] = provider.auth_prefix + key if key else stated
        settings = {"provider": provider.name, "base_url": address, "headers": headers}
        return Server(lane, settings, keys)

    def show_key(self) -> None:
        """As a field, unless there is one that will do."""
        provider, at_hand, stated = self.chosen, self._at_hand, self._stated_key()
        if stated:
            is_at_hand = at_hand.keys.issuperset(_REFERENCE.findall(stated))
        else:
            is_at_hand = provider.key_name in at_hand.keys and not self._is_a_second_address()
        shows_field = not is_at_hand or self._wants_another_key or bool(self.key.text())
        self._key_entry.setVisible(shows_field)
        self.found.setVisible(not shows_field)
        names = _REFERENCE.findall(stated) if stated else [provider.key_name or ""]
        lasts = all(
            name in os.environ or (at_hand.has_keyring and not TYPED_KEY.match(f"${{{name}}}"))
            for name in names
        )
        self.found.setText("✓ Key found" if lasts else "Key in memory")
        restyle(self.found, "role", "found" if lasts else "")
        where = "This run has its key." if stated else f"It is the key in {provider.key_name}."
        self.found.setToolTip(tip(f"{where} Click to type another."))
        needs_one = provider.key_name or stated
        hint = "Another key" if is_at_hand else "API key" if needs_one else "Key, if any"
        self.key.setPlaceholderText(hint)
        kept = "" if at_hand.has_keyring is None else where_a_key_goes(at_hand.has_keyring)
        # Other lanes may use the key that was found, so that one is not replaced.
        if not provider.key_name or stated or (is_at_hand and at_hand.settings.lanes):
            kept = IN_MEMORY
        is_saved = at_hand.has_keyring and kept != IN_MEMORY if shows_field else lasts
        is_said = self.key.text() if shows_field else not lasts
        self.kept.setText(("For the keyring" if is_saved else "For this run") if is_said else "")
        self.key.setAccessibleDescription(kept)
        self.key.setToolTip(tip(kept))

    def lane(self) -> str:
        """Another address gets another lane, so that it does not get the first one's key."""
        provider, address = self.chosen, self.address.text().strip()
        existing = self._at_hand.settings.lanes.get(provider.name)
        home = existing and (existing.base_url or provider.base_url)
        if home and not is_same_origin(home, address):
            with suppress(ValueError):
                return lane_at(provider.name, address)
        return provider.name

    def _is_a_second_address(self) -> bool:
        lane = self.lane()
        return lane != self.chosen.name and lane not in self._at_hand.settings.lanes

    def _stated_key(self) -> str:
        """The header's value in the recipe or the lane, if that was for this address."""
        value, home = self._stated
        provider, address = self.chosen, self.address.text().strip()
        if value and is_same_origin(home, address):
            return value
        lane = self._at_hand.settings.lanes.get(self.lane())
        if lane and is_same_origin(lane.base_url or provider.base_url, address):
            own = provider.auth_header.lower()
            return next((v for name, v in lane.headers.items() if name.lower() == own), "")
        return ""

    def _show_provider(self) -> None:
        provider = self.chosen
        lane = self._at_hand.settings.lanes.get(provider.name)
        self._wants_another_key, self._stated = False, ("", "")
        self.key.clear()
        self.address.setText((lane and lane.base_url) or provider.base_url or "")
        host = provider.hosts[0].replace("*", "name") if provider.hosts else ""
        self.address.setPlaceholderText(f"https://{host}" if host else "http://localhost:8000")
        self.show_key()

    def ask_for_another_key(self) -> None:
        self._wants_another_key = True
        self.show_key()
        self.key.setFocus()
        self.key.selectAll()

    def _finish_typing(self) -> None:
        if self.address.isModified() or self.key.isModified():
            self.address.setModified(False)
            self.key.setModified(False)
            # A window that is left may hold half an address.
            if self.address.isActiveWindow() and not self._would_lend_a_key():
                self.typed.emit()

    def _would_lend_a_key(self) -> bool:
        """Whether the provider's stored key would go to an address that is not the provider's."""
        provider = self.chosen
        is_own = is_same_origin(provider.base_url, self.address.text().strip())
        return bool(provider.key_name) and not (is_own or self.key.text() or self._stated_key())
