"""Add Jobs: a file or pasted text, what its rows become, and a preview."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QCheckBox, QSpinBox, QStackedWidget, QWidget

from gui.batch import recipe_forms as forms
from gui.common.async_dialogs import FormDialog, pick_files, sentence, spawn
from gui.common.open_run import OpenRun
from gui.common.widgets import (
    Elided,
    button,
    choice,
    choose,
    column,
    form,
    label,
    line,
    row,
    set_options,
    text_area,
)
from scheduler.api import commands
from scheduler.formats.detect import TITLES
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.settings import Settings
from scheduler.model.wording import counted
from scheduler.session.offline import Preview, preview

_TYPING_PAUSE = 0.25


class AddJobs(FormDialog):
    """Makes the command that adds a batch, and hands it to `add`."""

    def __init__(
        self,
        parent: QWidget,
        run: OpenRun,
        inputs: list[Input],
        settings: Settings,
        keys_at_hand: set[str],
        add: Callable[[commands.AddJobs, QWidget], Awaitable[None]],
    ) -> None:
        super().__init__(parent, "Add jobs", "Add jobs")
        self._run, self._settings, self._add = run, settings, add
        self._files = [origin for origin in inputs if origin.path]
        self._previewing: asyncio.Task[None] | None = None
        self._trying: asyncio.Task[None] | None = None
        self._kind_was_chosen = False
        self.found = Preview()
        self.pasted = text_area("Pasted jobs", "…or paste URLs, cURL commands or a table here", 3)
        self.pasted.setPlainText("".join(o.data.decode() for o in inputs if o.data))
        self._source, self._columns = Elided("", "strong"), label("", "faint", wrap=True)
        self.format = choice("Format", [(None, "Recognised by content"), *TITLES.items()])
        self.sheet = choice("Sheet", [])
        self.forms: dict[str, forms.RecipeForm] = {
            "The request that it holds": forms.WholeRequests(),
            "A prompt to a language model": forms.PromptForm(settings, keys_at_hand),
            "An HTTP request, from a template": forms.RequestForm(),
            "A command": forms.CommandForm(),
            "A call to a Python handler": forms.HandlerForm(),
        }
        self.kind = choice("Each row becomes", [(name, name) for name in self.forms])
        self._stack = QStackedWidget()
        self.id_column, self.priority_column = (
            choice("Id column", []),
            choice("Priority column", []),
        )
        self.lane = line("Lane", "lane: automatic")
        self.summary, self.shown = label("", "strong", wrap=True), text_area("Preview")
        self.shown.setReadOnly(True)
        self.try_button = button("Try one", self._start_trying)
        self.try_button.setToolTip(
            "Send the first job once, now, as a test. It counts in a budget."
        )
        self.skip, self.trial = QCheckBox("Skip bad rows"), QSpinBox()
        self._lay_out()
        self._refresh()

    def batch(self) -> commands.AddJobs:
        text = self.pasted.toPlainText().encode(errors="replace")
        if not self._files and not text.strip():
            raise InputError("choose a file, or paste some jobs")
        inputs = self._files or [Input("pasted text", data=text)]
        filled = self.forms[self.kind.currentData()].filled()
        recipe = filled.recipe
        recipe.lane = self.lane.text().strip() or recipe.lane
        if recipe.is_set:
            recipe.id_column = self.id_column.currentData()
            recipe.priority_column = self.priority_column.currentData()
        options = self._reading()
        options.recipe, options.base_url = recipe, filled.settings.get("base_url")
        return commands.AddJobs(
            inputs, options, filled.settings, filled.keys, self.trial.value() or None
        )

    async def apply(self) -> None:
        await self._add(self.batch(), self)

    def done(self, result: int) -> None:
        for task in filter(None, (self._previewing, self._trying)):
            task.cancel()
        super().done(result)

    def _reading(self) -> ReadOptions:
        sheet, skip = self.sheet.currentData(), self.skip.isChecked()
        return ReadOptions(self.format.currentData(), sheet=sheet, skip_bad_rows=skip)

    def _lay_out(self) -> None:
        for each in self.forms.values():
            self._stack.addWidget(each)
            each.changed.connect(self._refresh)
        self.kind.currentIndexChanged.connect(self._stack.setCurrentIndex)
        self.kind.activated.connect(lambda: setattr(self, "_kind_was_chosen", True))
        for box in (self.kind, self.format, self.sheet, self.id_column, self.priority_column):
            box.currentIndexChanged.connect(self._refresh)
        self.pasted.textChanged.connect(self._refresh)
        self.lane.textChanged.connect(self._refresh)
        self.trial.setRange(0, 10_000)
        self.trial.setSpecialValueText("No trial")
        self.trial.setPrefix("Trial: first ")
        self.trial.setAccessibleName("Jobs to run before asking for a go-ahead")
        self.trial.setToolTip("Run this many, show the projected bill, and wait for a go-ahead")
        source = row(button("Choose a file…", lambda: spawn(self._browse())), (self._source, 1))
        kinds = form(("Format", row((self.format, 1), self.sheet)), ("Each row becomes", self.kind))
        mapping = row((self.id_column, 1), (self.priority_column, 1), (self.lane, 1))
        left = column(source, self.pasted, kinds, self._columns, (self._stack, 1), mapping)
        right = column(row((self.summary, 1), self.try_button), (self.shown, 1))
        self.lay_out(row((left, 1), (right, 1), spacing=16), self.skip, self.trial)
        self.resize(1000, 580)

    async def _browse(self) -> None:
        if paths := await pick_files(self, "Choose job files", ""):
            self._files = [Input(path.name, path) for path in paths]
            self._refresh()

    def _refresh(self) -> None:
        self._source.setText(", ".join(origin.name for origin in self._files))
        self.pasted.setVisible(not self._files)
        if self._previewing is not None:
            self._previewing.cancel()
        self._previewing = spawn(self._preview())

    async def _preview(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE if self.summary.text() else 0)
        pasted = Input("pasted text", data=self.pasted.toPlainText().encode(errors="replace"))
        first, problem = self._files[0] if self._files else pasted, None
        try:
            batch = self.batch()
            options = batch.options
            settings = self._settings.changed(batch.settings, options.recipe.lane)
        except ValueError as error:
            problem, options, settings = sentence(error), self._reading(), self._settings
        found = await asyncio.to_thread(preview, first, options, settings)
        if problem:
            found.jobs, found.error = [], problem
        if not self._files and not self.pasted.toPlainText().strip():
            found = Preview(error=problem)
        self.found = found
        self._show(found)

    def _show(self, found: Preview) -> None:
        self.format.setItemText(
            0, f"Recognised: {TITLES[found.format]}" if found.format else "Recognised by content"
        )
        set_options(
            self.sheet, [(None, "Choose a sheet"), *((name, name) for name in found.sheets)]
        )
        self.sheet.setVisible(len(found.sheets) > 1)
        templated = self.kind.currentIndex() > 0
        for box, what in ((self.id_column, "id"), (self.priority_column, "priority")):
            set_options(
                box,
                [(None, f"{what}: automatic"), *((c, f"{what}: {c[:24]}") for c in found.columns)],
            )
            box.setEnabled(templated)
        names = " ".join(f"{{{{{name[:30]}}}}}" for name in found.columns[:12])
        self._columns.setText(f"Columns to use: {names}" if names and templated else "")
        self.try_button.setEnabled(bool(found.jobs))
        if found.columns and not found.good and not templated and not self._kind_was_chosen:
            self._kind_was_chosen = True  # Plain data: most often these are prompts.
            asked = [n for n in found.columns if "prompt" in n.lower() or "question" in n.lower()]
            choose(self.kind, list(self.forms)[1 if asked else 2])
            for each in self.forms.values():
                if asked and isinstance(each, forms.PromptForm) and not each.prompt.toPlainText():
                    each.prompt.setPlainText(f"{{{{{asked[0]}}}}}")
        count = counted(found.good, "job")
        if found.problems.count:
            count += f", {counted(found.problems.count, 'bad row')}"
        if not found.is_whole:
            count += " in the first rows"
        if len({(job.spec.summary(), job.spec.content()) for job in found.jobs}) == 1 < found.good:
            count += ". They look identical: is a {{column}} missing?"
        self.summary.setText("Preview" if found.error else f"Preview: {count}")
        requests = [f"# {job.spec.id}, lane {job.lane}\n{job.text}" for job in found.jobs]
        self.shown.setPlainText(
            "\n\n".join(filter(None, [found.error, "\n".join(found.problems.shown), *requests]))
        )

    def _start_trying(self) -> None:
        self._trying = spawn(self._try_one())

    async def _try_one(self) -> None:
        command = commands.TryOne(self.batch())
        self.try_button.setEnabled(False)
        self.summary.setText("Trying the first job…")
        try:
            tried = await self._run.apply(command)
            heading, texts = tried.text, tried.notes
        except ValueError as error:
            heading, texts = "The first job failed", [f"It was not sent. {sentence(error)}"]
        self.try_button.setEnabled(True)
        self.summary.setText(heading)
        self.shown.setPlainText("\n\n".join(texts))
