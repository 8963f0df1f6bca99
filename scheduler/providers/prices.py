"""The prices that providers publish, from the data inside `genai-prices`. Nothing is fetched."""

import _imp
import contextlib
import datetime as dt
import re
import subprocess
import sys
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from scheduler.providers.presets import provider_presets
from scheduler.system.taking_turns import give_way

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

_DAYS_AHEAD = 7  # A run may last, so a rise that comes this soon is counted.
_DATED = re.compile(
    r"\b(?:[Vv]erified|[Cc]hecked|[Rr]eleased|[Rr]etrieved|[Aa]s of)(?: on)? "
    r"(20[0-9]{2}-(?:0[1-9]|1[0-2])-(?:[0-2][0-9]|3[01]))"
)


class ListedPrices(NamedTuple):
    """Dollars for a million tokens. `note` says how a bill can differ, and is for the user."""

    input_per_million: float
    output_per_million: float
    date: dt.date  # of the price list
    note: str = ""


def listed_prices(
    provider: str, model: str, base_url: str | None = None, *, today: dt.date | None = None
) -> ListedPrices | None:
    """None if the list has no such model. A server with no preset is known by its `base_url`.

    The first call takes a while. Beside a window, make it through `in_turns`.
    """
    preset = provider_presets().get(provider)
    priced_as = preset.priced_as if preset else None
    if not (model := model.strip()) or not (priced_as or (base_url or "").startswith("https://")):
        return None
    snapshot, date = _price_list()
    sellers = (
        each
        for each in snapshot.providers
        if (each.id == priced_as if priced_as else re.match(each.api_pattern, base_url or ""))
    )
    seller = next(sellers, None)
    if not (found := seller and seller.find_model(model, all_providers=snapshot.providers)):
        return None
    return _dearest(found, today or dt.datetime.now(dt.UTC).date(), date)


def _dearest(model: "ModelInfo", today: dt.date, date: dt.date) -> ListedPrices | None:
    start = dt.datetime.combine(today, dt.time(), dt.UTC)
    moments = (start + dt.timedelta(minutes=30 * n) for n in range(48 * (_DAYS_AHEAD + 1)))
    tables = [model.get_prices(moment, {"service_tier": "default"}) for moment in moments]
    # Claude writes to its cache only when it is asked to. Others do so by themselves.
    inputs = ("input_mtok",) if "claude" in model.id else ("input_mtok", "cache_write_mtok")
    reading = _stated(tables, *inputs)
    writing = _stated(tables, "output_mtok", "output_reasoning_mtok")
    if not (reading or writing or model.id.endswith(":free")):
        return None
    notes = []
    if any(len(set(map(_base, _stated(tables, key)))) > 1 for key in ("input_mtok", "output_mtok")):
        notes.append("The price changes with the hour or within a week; this is the highest.")
    if _highest(reading) > _highest(_stated(tables, "input_mtok")):
        notes.append("Input is priced as if all of it were written to the cache.")
    if tiers := [tier for price in reading + writing for tier in getattr(price, "tiers", ())]:
        notes.append(
            f"A request of over {min(tier.start for tier in tiers):,} input tokens costs more, up "
            f"to ${_top(reading):g} in and ${_top(writing):g} out: enter those for such rows."
        )
    if fee := _highest(_stated(tables, "requests_kcount")):
        notes.append(f"Each request also costs ${fee / 1000:g}, which these prices leave out.")
    return ListedPrices(_highest(reading), _highest(writing), date, " ".join(notes))


def _stated(tables: "list[ModelPrice]", *keys: str) -> "list[Decimal | TieredPrices]":
    prices = (vars(table).get(key) for table in tables for key in keys)
    return [price for price in prices if price is not None]


def _base(price: "Decimal | TieredPrices") -> float:
    return float(price if isinstance(price, Decimal | int) else price.base)


def _highest(prices: "list[Decimal | TieredPrices]") -> float:
    return max(map(_base, prices), default=0.0)


def _top(prices: "list[Decimal | TieredPrices]") -> float:
    tiers = (float(tier.price) for price in prices for tier in getattr(price, "tiers", ()))
    return max([_highest(prices), *tiers])


@cache
def _price_list() -> "tuple[DataSnapshot, dt.date]":
    """The list has no date of its own, so it takes that of the latest check that it mentions."""
    _compile_elsewhere()
    with _giving_way():
        from genai_prices.data import providers
        from genai_prices.data_snapshot import DataSnapshot

        comments = [each.price_comments for each in providers]
        comments += [model.price_comments for each in providers for model in each.models]
        days = [day for comment in comments for day in _DATED.findall(comment or "")]
        return DataSnapshot(providers, from_auto_update=False), dt.date.fromisoformat(max(days))


def _compile_elsewhere() -> None:
    """Some installers leave no bytecode, and compiling the list holds the GIL for 0.3 s."""
    package = None if getattr(sys, "frozen", False) else find_spec("genai_prices")
    if package and package.origin and Path(sys.executable).name.startswith("python"):
        source = str(Path(package.origin).with_name("data.py"))
        if not Path(cache_from_source(source)).exists():
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                command = [sys.executable, "-I", "-m", "py_compile", source]
                subprocess.run(command, capture_output=True, timeout=30, check=False)


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    """An import cannot call `give_way`, so a hook does, except while other imports would wait."""
    earlier = sys.getprofile()
    sys.setprofile(lambda *_: None if _imp.lock_held() else give_way())
    try:
        yield
    finally:
        sys.setprofile(earlier)
