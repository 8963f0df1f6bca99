"""Everything that `explain` and the report say about a run."""

from dataclasses import asdict, dataclass
from typing import Any

from scheduler.analysis.audit import AuditLine
from scheduler.analysis.token_figures import TokenFigures
from scheduler.core.budget import Charge
from scheduler.model.arrays import Floats
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.events import Event
from scheduler.model.failures import FailureGroup
from scheduler.model.load_record import LoadRecord
from scheduler.model.tallies import Tallies


@dataclass(slots=True)
class Study:
    """A run in figures, worked out from its file alone. `session.studies` makes one."""

    title: str
    counts: dict[str, int]
    diagnosis: Diagnosis
    latency: dict[str, float | None]
    tokens: TokenFigures
    tallies: Tallies
    charged: Charge
    failures: list[FailureGroup]
    events: list[Event]
    audit: list[AuditLine]
    curves: dict[str, Floats]  # of the whole run
    experiments: list[LoadRecord]

    @property
    def throughput(self) -> float:
        working = self.diagnosis.seconds - self.tallies.binding.get("paused", 0)
        return self.counts.get("succeeded", 0) / max(working, 1e-3)

    def as_json(self) -> dict[str, Any]:
        lines = [line._asdict() for line in self.audit]
        return asdict(self.diagnosis) | {
            "jobs": self.counts,
            "latency": self.latency,
            **(self.tokens.as_json(self.tallies) if self.tallies.answer_tokens else {}),
            "audit": lines,
        }


def speed_up(before: Study, after: Study) -> float | None:
    """By jobs done per second, so that runs of different sizes can be compared."""
    return after.throughput / before.throughput if before.throughput else None
