"""Words for the keys that were typed into settings, in place of the names made up for them."""

import re
from collections.abc import Mapping
from typing import Any

from scheduler.model.settings import EVERY_LANE

TYPED_KEY = re.compile(r"\$\{(SLUICEWAY_\w+)\}")
UNKNOWN_KEY = "a key that was typed earlier"


def key_titles(settings: Mapping[str, Any]) -> dict[str, str]:
    """By name, such as `the Authorization header of lane eu`. The settings are plain tables."""
    titles: dict[str, str] = {}
    for lane, table in [(None, settings), *settings.get("lanes", {}).items()]:
        owner = {None: "the run", EVERY_LANE: "every lane"}.get(lane, f"lane {lane}")
        places = {f"{name} header": text for name, text in table.get("headers", {}).items()}
        places |= {f"{name} variable": text for name, text in table.get("env", {}).items()}
        places |= {"proxy address": table.get("proxy"), "Redis address": table.get("share")}
        for place, text in places.items():
            for name in TYPED_KEY.findall(text or ""):
                titles.setdefault(name, f"the {place} of {owner}")
    return titles
