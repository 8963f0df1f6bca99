"""Reading a file against a batch that the run has: which rows are new, changed and unchanged.

New rows join the run as any do. What is to become of the others is staged until the whole input
has been found sound.
"""

import asyncio
from dataclasses import dataclass

import msgspec
import numpy as np

from scheduler.api.answers import Comparison
from scheduler.api.selections import Jobs
from scheduler.config.job_checks import CheckedJob
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.core.states import CANCELLED, FAILED, SUCCEEDED, UNUSED
from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.formats.result_columns import exported_ids
from scheduler.formats.source import ParsedJob, Source
from scheduler.formats.tables import request_of_row
from scheduler.formats.template import Template, column_key
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import JobSpec, decode_spec, raw_json
from scheduler.session.recipes import request_part
from scheduler.session.rereading import (
    MARKS_OF_AN_EXPORT,
    Spelling,
    as_before_export,
    id_before_export,
)
from scheduler.session.row_changes import RowChange
from scheduler.session.row_matching import NO_JOB, Cells, RowMatcher, request_of
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.session.staged_changes import StagedChanges
from scheduler.store.batches import StoredBatch, rows_of
from scheduler.store.schema import JobRow, SourceRow, as_json


def jobs_of(run: Session, batch: StoredBatch) -> Jobs:
    table, facts = run.engine.core.jobs, run.recorder.facts
    facts.grow(len(table))
    # One more, for the sources of an import that is under way.
    is_own = np.zeros(run.recorder.recipes.next_number + 1, bool)
    is_own[[source.number for source in batch.sources]] = True
    sources = np.frombuffer(facts.source, np.int32, len(table))
    is_used = np.frombuffer(table.state, np.uint8) != UNUSED
    return np.flatnonzero(is_used & is_own.take(sources, mode="clip")).astype(np.int32)


@dataclass(frozen=True, slots=True)
class Updating:
    """What is asked of an update, beyond sending the new and the changed."""

    batch: StoredBatch
    resend_unchanged: bool = False
    is_a_try: bool = False
    only_compares: bool = False


class Update:
    """One reading of an input. `prepare` it, let the checker `match`, and `take` each good row."""

    def __init__(
        self,
        run: Session,
        asked: Updating,
        origin: Input,
        options: ReadOptions,
        router: Router,
        ids: UsedIds,
    ) -> None:
        self.new = self.changed = self.unchanged = self.sent = self.edited = 0
        self.taken: list[int] = []  # the jobs that matched, in a try
        self._run, self._asked, self._batch = run, asked, asked.batch
        self._options, self._router, self._ids = options, router, ids
        recipe = options.recipe
        self._template = Template(recipe, origin, options) if recipe.is_set else None
        self._is_trial = asked.batch.is_trial
        is_same_recipe = request_part(asked.batch.recipe) == request_part(recipe)
        self._keeps_the_recipe = is_same_recipe and not self._is_trial
        was, now = (column_key((r or recipe).id_column or "") for r in (asked.batch.recipe, recipe))
        self._has_other_ids = was != now
        self.staged = StagedChanges(run, run.recorder.recipes.next_number)
        self._matched: dict[int, JobRow] = {}  # until each is taken
        self._edited = bytearray(len(run.engine.core.jobs))  # whether each job has an EditRow
        self._renamed: list[str] = []

    async def prepare(self, source: Source, row: SourceRow) -> SourceRow:
        """`row` describes this reading. It comes back without columns that an export had added."""
        run, batch, known = self._run, self._batch, self._batch.columns
        needed = set(map(column_key, self._template.columns if self._template else ()))
        self._spelling = Spelling(known, source.columns)
        columns = self._spelling.columns
        added = [n for n in columns if n not in known and column_key(n) not in needed]
        self._exported_ids = exported_ids(added) if known else None
        self._results = added if self._exported_ids else []
        self._is_templated = source.templated
        self._row = row = row._replace(
            columns=as_json([name for name in columns if name not in self._results])
        )
        self._by_line = bool(row.digest) and all(
            (each.digest, each.sheet, each.format) == (row.digest, row.sheet, row.format)
            for each in batch.sources
        )
        self._common = [name for name in known if name in columns]
        sent = self._template.sent_columns if self._template else []
        self._matcher = matcher = RowMatcher(self._common, sent, run.row_of, by_line=self._by_line)
        await run.recorder.writer.flush()
        slices = Slices()
        for stored, originals in rows_of(run.file, jobs_of(run, batch)):
            matcher.add(stored, originals)
            self._edited[stored.job] = bool(originals)
            await slices.give_way()
        await asyncio.to_thread(matcher.finish)
        return row

    def match(self, item: ParsedJob, may_wait: bool) -> int | None:
        """As `JobChecker.jobs` needs. It also undoes what an export or a spreadsheet changed."""
        cells = self._spelling.applied_to(cells_of(item.spec, item.cells))
        if not self._common:  # Stored requests are complete.
            self._router.admit(item.spec)
        id = None if item.spec.id is None or self._has_other_ids else str(item.spec.id)
        job, matcher = NO_JOB, self._matcher
        if known_as := id or self._exported_id(cells):
            job = matcher.job_of(item.line, item.spec, cells, known_as)
        if job == NO_JOB and id is None:  # An export's id may be from another run.
            job = matcher.job_of(item.line, item.spec, cells, None)
        if job == NO_JOB and (job := matcher.guess(item.spec, cells, id)) != NO_JOB and may_wait:
            return None
        if self._spelling.differs:
            _respell(item, cells, self._spelling)
        row = None if job == NO_JOB else self._run.row_of(job)
        if self._results or MARKS_OF_AN_EXPORT.search(item.cells.encode() or item.spec.meta):
            own = {name: cell for name, cell in cells.items() if name not in self._results}
            own = as_before_export(own, cells_of(decode_spec(row.spec), row.cells) if row else {})
            if own != cells:
                self._remake(item, own)
        if row is not None:
            if self._edited[job]:
                self._keep_what_was_typed(item, row)
            matcher.take(job)
            self._matched[job] = row
            if item.spec.id is not None:
                self._claim(str(item.spec.id).strip(), row)
        return job

    def take(self, found: CheckedJob) -> bool:
        """Whether it is to be sent."""
        if found.job == NO_JOB:
            self.new += 1
            return True
        run, old, asked, spec = self._run, self._matched.pop(found.job), self._asked, found.spec
        before, state = decode_spec(old.spec), run.engine.core.jobs.state[found.job]
        source = run.recorder.recipes.sources[old.source]
        self.sent += run.recorder.facts.attempt[found.job] >= 0
        if asked.is_a_try:
            self.taken.append(found.job)
        line = found.line if self._is_trial else None
        change = RowChange(found.job, spec, self._row.number, cells=found.cells, line=line)
        is_same_row = self._sends_the_same_cells(old, before, found)
        # An answer that the operator chose to keep is not redone for a recipe that was there.
        keeps_answer = is_same_row and state == SUCCEEDED and self._keeps_the_recipe
        is_changed = not keeps_answer and self._differs(source, before, spec, is_same_row)
        self.changed += is_changed
        self.unchanged += not is_changed
        if is_changed or asked.resend_unchanged:
            change.send = "yes"
        else:
            change.is_same_request = True
            change.spec = msgspec.structs.replace(
                before, id=spec.id, meta=spec.meta, priority=spec.priority, lane=spec.lane
            )
            if keeps_answer or (source.version == self._row.version and not source.trial):
                change.source = old.source
            if self._is_trial and state in (FAILED, CANCELLED):
                change.send = "unless succeeded"
            is_as_it_was = (change.source, found.cells, spec.meta, spec.priority, spec.lane)
            was = (old.source, old.cells, before.meta, before.priority, before.lane)
            is_settled = change.send == "no" and found.job not in run.after_attempt
            if is_as_it_was == was and spec.id in (None, old.id) and is_settled:
                return False
        if not asked.only_compares:
            self.staged.add(change)
        return change.send != "no"

    def abandon(self) -> None:
        for id in self._renamed:
            self._ids.remove(id)
        if not self._asked.only_compares:
            self.staged.abandon()

    def comparison(self, bad: int) -> Comparison:
        matched, current = self.changed + self.unchanged, self._batch.current
        return Comparison(
            batch=self._batch.number if matched else 0,
            name=current.name,
            new=self.new,
            changed=self.changed,
            unchanged=self.unchanged,
            absent=self._matcher.jobs - self._matcher.matched,
            sent=self.sent,
            bad=bad,
            edited=self.edited,
        )

    def _exported_id(self, cells: Cells) -> str:
        return id_before_export(as_text(cells.get(self._exported_ids or "")), self._batch.number)

    def _keep_what_was_typed(self, item: ParsedJob, row: JobRow) -> None:
        """A file that still has the cell which the operator corrected is behind, not ahead."""
        edit, cells = self._run.file.edit(row.job), cells_of(item.spec, item.cells)
        stored = cells_of(decode_spec(row.spec), row.cells)
        kept = {
            name: stored[name]
            for name, old in msgspec.json.decode(edit.overruled if edit else "{}").items()
            if name in cells and name in stored and as_text(cells[name]) == as_text(old)
        }
        if cells | kept != cells:
            self.edited += 1
            self._remake(item, cells | kept)

    def _remake(self, item: ParsedJob, cells: Cells) -> None:
        lane = item.spec.lane
        if self._template and self._is_templated:
            item.spec = self._template.apply(cells, item.line)
        elif item.cells:
            item.spec, item.cells = request_of_row(cells), as_json(cells)
        else:
            item.spec.meta = raw_json(cells)
        item.spec.lane = item.spec.lane or lane

    def _claim(self, id: str, row: JobRow) -> None:
        """Raises RepeatedId. The id column may have been chosen after the row was tried."""
        if id != row.id:
            self._ids.add(self._ids.choose(id, id))
            self._renamed.append(id)

    def _sends_the_same_cells(self, old: JobRow, before: JobSpec, found: CheckedJob) -> bool:
        if self._template is None or not self._is_templated:
            return False
        if before.meta == found.spec.meta:
            return True
        if self._options.recipe.handler:
            return False
        was, now = (
            {column_key(name): cell for name, cell in cells_of(spec, "").items()}
            for spec in (before, found.spec)
        )
        keys = map(column_key, self._template.sent_columns)
        return all(as_text(was.get(key)) == as_text(now.get(key)) for key in keys)

    def _differs(self, source: SourceRow, before: JobSpec, now: JobSpec, is_same_row: bool) -> bool:
        if self._is_trial and source.details.destination != self._row.details.destination:
            return True
        if self._template and self._template.varies:
            recipe = self._run.recorder.recipes.recipe(source.number)
            return not is_same_row or request_part(recipe) != request_part(self._options.recipe)
        return request_of(before) != request_of(now)


def _respell(item: ParsedJob, cells: Cells, spelling: Spelling) -> None:
    spec = item.spec
    is_its_input = bool(spec.input) and spec.input == spec.meta
    if spec.meta:
        spec.meta = raw_json(spelling.applied_to(cells_of(spec, "")) if item.cells else cells)
    if is_its_input:
        spec.input = spec.meta
    if item.cells:
        item.cells = as_json(cells)
