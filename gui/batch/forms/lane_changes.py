"""Turning a form's settings into changes to a lane, which earlier tries may have changed too."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from gui.batch.forms.server_fields import AtHand, is_same_origin
from scheduler.model.credentials import is_credential
from scheduler.model.settings import rules_of


class LaneChanges:
    """Whatever was tried before, the lane ends up as it was at first with the form laid over it."""

    def __init__(self, at_hand: AtHand) -> None:
        self._at_hand = at_hand
        self._given: dict[str | None, set[str]] = defaultdict(set)

    def prices_of(self, lane: str | None) -> dict[str, Any]:
        before = self._at_hand.settings
        prices = rules_of(before, lane).prices or before.prices
        return dict(msgspec.to_builtins(prices)) if prices else {}

    def may_be_priced(self, lane: str | None) -> bool:
        """A job with no lane of its own may belong to one of the run's."""
        return lane is None and any(each.prices for each in self._at_hand.settings.lanes.values())

    def changes(
        self, lane: str | None, stated: Mapping[str, Any], shown: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What a recipe had `shown` in a field, and is no longer `stated`, is cleared."""
        rules = rules_of(self._at_hand.settings, lane)
        cleared = {name: None for name, value in shown.items() if value and getattr(rules, name)}
        if rules.prices:
            cleared["prices"] = None
        self._given[lane] |= stated.keys()
        withdrawn = self._given[lane] - stated.keys()
        changes = {name: msgspec.to_builtins(getattr(rules, name, None)) for name in withdrawn}
        changes |= {**cleared, **stated}
        if "headers" in stated:
            changes["headers"] = self._other_headers(lane, stated, shown) | stated["headers"]
        return changes

    def _other_headers(
        self, lane: str | None, stated: Mapping[str, Any], shown: Mapping[str, Any]
    ) -> dict[str, str]:
        """A second try drops each header that it does not state. A key stays with its address."""
        before, address = self._at_hand.settings, stated.get("base_url")
        rules, is_new = rules_of(before, lane), lane is not None and lane not in before.lanes
        is_elsewhere = rules.base_url and not is_same_origin(rules.base_url, address)
        has_moved = address and (is_new or is_elsewhere)
        own = {name.lower() for name in (*stated["headers"], *(shown.get("headers") or ()))}
        return {
            name: value
            for name, value in rules.headers.items()
            if name.lower() not in own and not (has_moved and is_credential(name, value))
        }
