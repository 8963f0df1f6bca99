"""Turning a form's settings into changes to a lane, which earlier tries may have changed too."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from gui.batch.forms.server_fields import AtHand, is_same_origin
from scheduler.formats.recipe_keys import reference_for
from scheduler.formats.recipe_trust import address_of
from scheduler.model.credentials import is_credential
from scheduler.model.inputs import SavedRecipe
from scheduler.model.key_names import TYPED_KEY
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

    def with_the_runs_keys(self, saved: SavedRecipe) -> SavedRecipe:
        """A name that was made up for a typed key means the one that the run has for that place."""
        lane = self._at_hand.settings.lanes.get(saved.recipe.settings_lane or "")
        if lane is None or (address := address_of(saved)) is None:
            return saved
        is_there = is_same_origin(lane.base_url, saved.settings.get("base_url"))
        if not (is_there or saved.recipe.lane == address.authority):
            return saved
        headers = dict(saved.settings.get("headers") or {})
        for name, own in lane.headers.items():
            is_made_up = (headers.get(name) or "").endswith(reference_for(address.host, name))
            if is_made_up and TYPED_KEY.fullmatch(own):
                headers[name] = own
        settings = saved.settings | ({"headers": headers} if headers else {})
        return msgspec.structs.replace(saved, settings=settings)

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
