"""Starting points for the load, named by what the user wants to know."""

from typing import NamedTuple

from scheduler.model.load_profile import Profile
from scheduler.model.load_stages import Stage


class Goal(NamedTuple):
    """A profile that answers one question."""

    title: str
    help: str
    profile: Profile


def goals_for(*, a_model: bool) -> dict[str, Goal]:
    """A model is slower than an API, and costs more, so it gets less load in longer steps."""
    rate, step, doublings = (1.0, 20.0, 5) if a_model else (20.0, 5.0, 7)
    slots = [2.0**n for n in range(doublings)]
    rates = [rate * share for share in (0.5, 1, 2.5, 5, 10, 20)]
    return {
        "steady": Goal(
            "Steady", "Does it meet the thresholds at one rate?", Profile(rate=rate, duration=30.0)
        ),
        "capacity": Goal(
            "Find the capacity",
            "More and more at once, until that stops helping.",
            Profile(sweep="slots", sweep_values=slots, duration=step),
        ),
        "rates": Goal(
            "Find the top rate",
            "Higher and higher rates, until it cannot keep up.",
            Profile(sweep="rate", sweep_values=rates, duration=step),
        ),
        "spike": Goal(
            "Spike",
            "Does it recover from a sudden rush?",
            Profile(stages=[Stage("hold", rate, 10.0), Stage("spike", rate * 10, 50.0)]),
        ),
        "soak": Goal(
            "Soak",
            "Does it slow down or leak over an hour?",
            Profile(stages=[Stage("ramp", rate, 60.0), Stage("hold", rate, 3600.0)]),
        ),
        "dial": Goal(
            "By hand",
            "It starts low, and you turn the dial while it runs.",
            Profile(rate=max(rate / 4, 1.0), duration=1800.0),
        ),
    }
