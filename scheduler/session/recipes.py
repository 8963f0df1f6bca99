"""The sources of a live run, and reading each reply into the columns of its job's recipe."""

from collections.abc import Iterable, Mapping

import msgspec

from scheduler.model.inputs import Recipe
from scheduler.providers.answer_columns import fill_columns
from scheduler.store.batches import StoredBatch, batches_of, recipe_of
from scheduler.store.file import RunFile
from scheduler.store.schema import AnswerRow, SourceRow, as_json


class Recipes:
    """What the run file's `sources` holds or is about to, kept in memory."""

    def __init__(self, file: RunFile) -> None:
        self.batches = batches_of(file)
        self.sources = {row.number: row for each in self.batches.values() for row in each.sources}
        self._decoded: dict[int, Recipe | None] = {}

    @property
    def next_number(self) -> int:
        return max(self.sources, default=0) + 1

    def add(self, rows: Iterable[SourceRow]) -> None:
        for row in rows:
            self.sources[row.number] = row
            self.batches.setdefault(row.batch, StoredBatch([])).sources.append(row)

    def recipe(self, source: int) -> Recipe | None:
        """It is shared, so leave it as it is."""
        if source not in self._decoded and source in self.sources:
            self._decoded[source] = recipe_of(self.sources[source])
        return self._decoded.get(source)

    def version_for(self, batch: StoredBatch, recipe: Recipe | None, destination: str) -> int:
        """That of the batch's latest recipe which asks the same, or else the next."""
        for source in batch.sources[::-1]:
            is_sent_alike = source.details.destination in ("", destination)
            if is_sent_alike and _question(self.recipe(source.number)) == _question(recipe):
                return source.version
        return batch.versions + 1

    def answer(
        self, source: int, serial: int, body: bytes | None, headers: Mapping[str, str] | None
    ) -> AnswerRow | None:
        """`body` is None unless the attempt succeeded. None if there is nothing to record."""
        if (recipe := self.recipe(source)) is None:
            return None
        version = self.sources[source].version
        if body is None or not recipe.columns:
            return AnswerRow(serial, version, "", "") if version > 1 else None
        cells, problem = fill_columns(recipe.columns, body, headers)
        return AnswerRow(serial, version, as_json(cells), problem)


def request_part(recipe: Recipe | None) -> Recipe | None:
    """All that decides what is sent for a row."""
    question = _question(recipe)
    return question and msgspec.structs.replace(question, columns=[], model=None)


def _question(recipe: Recipe | None) -> Recipe | None:
    """All that decides a row's answer."""
    return recipe and msgspec.structs.replace(
        recipe, lane=None, id_column=None, priority_column=None, allow_empty_cells=False
    )
