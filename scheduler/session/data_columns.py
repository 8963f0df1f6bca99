"""The columns of the user's data that the table shows, over all of a run's batches."""

from collections.abc import Iterable

import numpy as np

from scheduler.api.selections import DataColumn
from scheduler.formats.result_columns import leftover_results
from scheduler.session.columns import values_of
from scheduler.session.session import Session
from scheduler.store.batches import StoredBatch

MOST_INPUTS = 1000
_AHEAD_OF_THE_ANSWERS = 7


class DataColumns:
    """Works them out anew only when the run has gained a source."""

    def __init__(self, run: Session) -> None:
        self._recipes = run.recorder.recipes
        self._sources = 0
        self._columns: list[DataColumn] = []

    def current(self) -> list[DataColumn]:
        if self._sources != len(self._recipes.sources):
            self._sources = len(self._recipes.sources)
            self._columns = _arranged(_tables(self._recipes.batches.values()))
        return list(self._columns)


def is_table(batch: StoredBatch) -> bool:
    return batch.sources[0].columns not in ("", "[]")


def gets_columns(run: Session, batch: StoredBatch) -> bool:
    recipe = run.recorder.recipes.recipe(batch.current.number)
    return bool(recipe and recipe.columns)


def table_sources(run: Session) -> tuple[list[int], list[int]]:
    """The sources that are tables, and those of them whose answers are shown whole."""
    tables = _tables(run.recorder.recipes.batches.values())
    plain = [batch for batch in tables if not gets_columns(run, batch)]
    return _numbers(tables), _numbers(plain)


def flagged_and_unfit(run: Session) -> tuple[int, int]:
    """An answer that is empty, cut short or refused does not fit its columns either."""
    facts, recipes = run.recorder.facts, run.recorder.recipes
    jobs = np.flatnonzero(np.frombuffer(facts.flagged, np.bool_)).astype(np.int32)
    if not len(jobs):
        return 0, 0
    counts = np.bincount(values_of(facts.source, jobs))
    asking = (n for n in np.flatnonzero(counts).tolist() if (r := recipes.recipe(n)) and r.columns)
    return len(jobs), sum(int(counts[number]) for number in asking)


def _tables(batches: Iterable[StoredBatch]) -> list[StoredBatch]:
    return list(filter(is_table, batches))


def _numbers(batches: list[StoredBatch]) -> list[int]:
    return [source.number for batch in batches for source in batch.sources]


def _arranged(tables: list[StoredBatch]) -> list[DataColumn]:
    """A few inputs come before the answers, and the rest after, so that both are in view."""
    if not tables:
        return []
    inputs: dict[str, int] = {}  # each with its claim to come early, the lowest first
    results: dict[DataColumn, None] = {}
    for batch in tables:
        recipe, answers, template = batch.recipe, batch.answer_columns, batch.current.recipe
        names = batch.columns[:MOST_INPUTS]
        exported = set(leftover_results(names, answers))  # by an earlier run, or before an update
        for name in names:
            is_spare = name in exported or name == ((recipe and recipe.id_column) or "id")
            claim = 0 if f"{{{{{name}}}}}" in template else 2 if is_spare else 1
            inputs[name] = min(inputs.get(name, claim), claim)
        named = [DataColumn("answer", name) for name in answers]
        results |= dict.fromkeys(named or [DataColumn("text")])
    if any(batch.versions > 1 for batch in tables):
        results[DataColumn("version")] = None
    best = sorted(inputs, key=inputs.__getitem__)[:MOST_INPUTS]
    early = {name for name in best[:_AHEAD_OF_THE_ANSWERS] if inputs[name] < 2}
    late = set(best) - early
    return [
        *(DataColumn("input", name) for name in inputs if name in early),
        *results,
        DataColumn("error"),
        *(DataColumn("input", name) for name in inputs if name in late),
    ]
