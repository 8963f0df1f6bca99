"""Listed prices, judged by what `genai-prices` itself would bill."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price, types
from genai_prices.data_snapshot import DataSnapshot, get_snapshot

from scheduler.providers import prices
from scheduler.providers.presets import provider_presets
from scheduler.providers.prices import listed_prices

TODAY = dt.date(2026, 6, 1)


def test_a_known_model_has_prices_with_a_date():
    found = listed_prices("openai", " GPT-4o-mini-2024-07-18", today=TODAY)
    assert (found.input_per_million, found.output_per_million, found.note) == (0.15, 0.6, "")
    assert dt.date(2026, 12, 1) < found.date


@pytest.mark.parametrize(
    "asked",
    [
        ("openai", "no-such-model"),
        ("openai", ""),
        ("ollama", "gpt-4o"),
        ("nobody", "gpt-4o"),
        ("openai-compatible", "gpt-4o", "http://127.0.0.1:8000"),
        ("openai-compatible", "gpt-4o", "https://models.example"),
    ],
)
def test_unknown_and_local_models_have_none(asked):
    assert listed_prices(*asked) is None


def test_a_server_with_no_preset_is_known_by_its_address():
    assert listed_prices("openai-compatible", "deepseek-chat", "https://api.deepseek.com/v1")


@pytest.mark.parametrize("name", [n for n, each in provider_presets().items() if each.priced_as])
def test_no_listed_model_is_priced_below_its_bill(name):
    seller = provider_presets()[name].priced_as
    [models] = [each.models for each in get_snapshot().providers if each.id == seller]
    now, usage, priced = dt.datetime.now(dt.UTC), Usage(input_tokens=1000, output_tokens=500), 0
    for model in models[:: len(models) // 40 + 1]:
        if (found := listed_prices(name, model.id)) and "Each request" not in found.note:
            bill = calc_price(usage, model.id, provider_id=seller, genai_request_timestamp=now)
            ours = (1000 * found.input_per_million + 500 * found.output_per_million) / 1e6
            assert ours >= float(bill.total_price) - 1e-12, model.id
            priced += 1
    assert priced > 10


def table(reading, writing=10, **others):
    given = {"input_mtok": reading, "output_mtok": writing, **others}
    return types.ModelPrice(**{k: Decimal(v) if type(v) is int else v for k, v in given.items()})


def changing(*changes):
    later = (types.ConditionalPrice(when, prices=table(price)) for when, price in changes)
    return [types.ConditionalPrice(prices=table(2)), *later]


def after(days):
    return types.StartDateConstraint(TODAY + dt.timedelta(days))


@pytest.mark.parametrize(
    ("stated", "reading", "words"),
    [
        (changing((after(-1), 1), (after(60), 9)), 1, ""),
        (changing((after(3), 4)), 4, "the highest"),
        (changing((after(3), 1)), 2, "the highest"),
        (changing((types.TimeOfDateConstraint(dt.time(6), dt.time(7)), 5)), 5, "the highest"),
        (table(2, cache_write_mtok=3), 3, "written to the cache"),
        (table(2, requests_kcount=5), 2, "Each request also costs $0.005"),
        (
            table(types.TieredPrices(Decimal(2), [types.Tier(200_000, Decimal(6))])),
            2,
            "over 200,000 input tokens costs more, up to $6 in and $10 out",
        ),
    ],
)
def test_a_price_that_varies_is_the_dearest_or_says_so(monkeypatch, stated, reading, words):
    model = types.ModelInfo("m", types.ClauseEquals("m"), prices=stated)
    snapshot = DataSnapshot([types.Provider("openai", "", "", models=[model])], False)
    monkeypatch.setattr(prices, "_price_list", lambda: (snapshot, TODAY))
    found = listed_prices("openai", "m", today=TODAY)
    assert found[:2] == (reading, 10) and words in found.note and bool(found.note) == bool(words)


def test_the_list_is_loaded_late_and_opens_no_connection():
    script = """
import sys
from scheduler.providers.prices import listed_prices
events = []
sys.addaudithook(lambda event, _: events.append(event))
assert not listed_prices("ollama", "m") and "genai_prices" not in sys.modules
assert listed_prices("openai", "gpt-4o") and not sys.getprofile()
assert not {"socket.connect", "socket.getaddrinfo"} & set(events)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
