"""What is expected of a batch, beside what a run of it then takes."""

import pytest

from scheduler.api.answers import Answer, BatchRow, State
from scheduler.core.tokens import Usage
from scheduler.model.columns import AnswerColumn
from scheduler.model.inputs import Input, ModelCall, ReadOptions, Recipe
from scheduler.model.settings import settings_from
from scheduler.providers.prompts import model_recipe
from scheduler.session.offline import estimate, preview
from tests.support.simulation import Simulation, ok

ROWS = Input(
    "in", data=("text,lane\n" + "".join(f"{'word ' * 200},{n % 2}\n" for n in range(40))).encode()
)
CALL = ModelCall(provider="openai-compatible", name="m", prompt="{{text}}", max_tokens=100)
ASKING = model_recipe(CALL, [AnswerColumn("kind", one_of=("a", "b"))])
PRICES = {"input_per_million": 1, "output_per_million": 10}


def expected(recipe, rows, tried=(), **fields):
    settings = settings_from({"base_url": "http://a.test/v1", **fields})
    return estimate(preview(ROWS, ReadOptions(recipe=recipe), settings), settings, rows, tried)


def tried(took=0.5, cost=0.0, tokens=None, state=State.SUCCEEDED):
    return BatchRow(1, 2, "", {}, state, "", Answer(1, {}, "", ""), None, "", cost, took, tokens)


def test_nothing_is_made_up():
    found = expected(ASKING, 1000)
    assert (found.dollars, found.most_dollars, found.seconds) == (None, None, None)
    assert found.limits == "10 at once, the rate that the server allows"
    assert expected(Recipe(url="/{{lane}}"), 9, prices=PRICES).dollars is None


def test_tried_rows_replace_the_guess():
    guess = expected(ASKING, 1000, prices=PRICES, budget=2, rates=["60/min"])
    assert guess.dollars == pytest.approx(1000 * (250 + 80) / 1e6, rel=0.4)
    assert guess.most_dollars > 1000 * (1000 + 100 * 10) / 1e6
    assert guess.limits == "10 at once, 60 requests/min, a budget of $2.00"
    rows = [tried(cost=0.001), tried(cost=0.002), tried(9, 1.0, state=State.FAILED)]
    measured = expected(ASKING, 1000, rows, prices=PRICES)
    assert (measured.dollars, measured.seconds) == pytest.approx((1.5, 50))


def test_each_lane_has_its_own_rate():
    found = expected(Recipe(url="/x", lane="{{lane}}"), 200, lanes={"*": {"rates": ["10/s"]}})
    assert found.seconds == 9 and "10 requests/s in each lane" in found.limits


@pytest.mark.parametrize(
    "limits",
    [
        {"slots": 4},
        {"slots": 50, "rates": ["20/s"]},
        {"slots": 50, "rates": ["100/min"]},
        {"slots": 50, "rates": ["100/min"], "burst": 1},
        {"slots": 50, "tokens": ["10000/min"]},
    ],
    ids=str,
)
def test_the_time_is_near_that_of_a_simulated_run(limits):
    settings = settings_from({"base_url": "http://a.test/v1", **limits})
    found = preview(ROWS, ReadOptions(recipe=ASKING), settings)
    run = Simulation(lambda attempt, now: (0.5, ok(usage=Usage(240, 10))), **limits)
    run.add(600, job_size=found.sizes[0][1])
    seconds = estimate(found, settings, 600, [tried(tokens=250)]).seconds
    assert seconds == pytest.approx(run.run().now, rel=0.1)
