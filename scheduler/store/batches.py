"""A run's batches: the sources of each, and the recipe that is in force."""

import json
from typing import NamedTuple

import msgspec

from scheduler.model.inputs import Recipe
from scheduler.store.file import RunFile
from scheduler.store.schema import SourceRow


class StoredBatch(NamedTuple):
    """The sources of one batch, the first first."""

    sources: list[SourceRow]

    @property
    def number(self) -> int:
        return self.sources[0].number

    @property
    def current(self) -> SourceRow:
        """A recipe that was only tried counts if there is no other."""
        return next((each for each in self.sources[::-1] if not each.trial), self.sources[-1])

    @property
    def recipe(self) -> Recipe | None:
        return recipe_of(self.current)

    @property
    def columns(self) -> list[str]:
        """Of its input. It has none unless that is a table."""
        names = (name for each in self.sources for name in json.loads(each.columns))
        return list(dict.fromkeys(names))

    @property
    def answer_columns(self) -> list[str]:
        return [column.name for column in recipe.columns] if (recipe := self.recipe) else []

    @property
    def versions(self) -> int:
        return max(each.version for each in self.sources)


def recipe_of(source: SourceRow) -> Recipe | None:
    return msgspec.json.decode(source.recipe, type=Recipe) if source.recipe else None


def batches_of(file: RunFile) -> dict[int, StoredBatch]:
    """By number, in order."""
    found: dict[int, StoredBatch] = {}
    for source in file.sources():
        found.setdefault(source.batch, StoredBatch([])).sources.append(source)
    return found
