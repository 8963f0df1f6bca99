"""Add Jobs: a file or pasted text, what its rows become, and a preview."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from gui.batch import recipe_forms as forms
from gui.batch.reading_form import ReadingForm
from gui.common.async_dialogs import FormDialog, pick_files, sentence, spawn
from gui.common.colouring import Kind
from gui.common.entries import Entry, EntryError, entries, line_up
from gui.common.fitting import Scrolling
from gui.common.open_run import OpenRun
from gui.common.text_view import Passage, TextView
from gui.common.widgets import (
    Elided,
    button,
    choice,
    choose,
    column,
    holding,
    label,
    line,
    row,
    say,
    set_options,
    text_area,
)
from gui.settings.editors import browse_for_folder
from gui.settings.keys import has_keyring
from scheduler.api import commands
from scheduler.model.inputs import Input
from scheduler.model.masking import printable
from scheduler.model.settings import Settings
from scheduler.model.terminal_text import settled
from scheduler.model.wording import counted
from scheduler.session.offline import Preview, preview

_LANE_HELP = (
    "One name for all these rows, not a column. Its limits apply. Empty: one for each host."
)
_SAVE_HELP = "Optional. A folder, in which each good reply becomes a file."
_TYPING_PAUSE = 0.25
_FIRST_FEW = 5
_NOTHING_YET = "Choose a file or paste some jobs, and the first of them are shown here."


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
        self.pasted = text_area("Your data", lines=3)
        self._pasting = Entry(self.pasted, "Or paste URLs, cURL commands or a table here.")
        self.pasted.setPlainText("".join(o.data.decode() for o in inputs if o.data))
        self._source, self._columns = Elided(), label("", "faint", wrap=True)
        self.reading = ReadingForm()
        self._prompt_form = forms.PromptForm(settings, keys_at_hand)
        self.forms: dict[str, forms.RecipeForm] = {
            "The request that it holds": forms.WholeRequests(),
            "A prompt to a language model": self._prompt_form,
            "An HTTP request, from a template": forms.RequestForm(),
            "A command": forms.CommandForm(),
            "A call to a Python function": forms.HandlerForm(),
        }
        self.kind = choice("Each row becomes", [(name, name) for name in self.forms])
        self.id_column, self.priority_column = (
            choice("Id column", []),
            choice("Priority column", []),
        )
        self.lane, self.save_to = line("Lane"), line("Save replies in")
        self.summary, self.shown = label("", "strong", wrap=True), TextView("Preview")
        self.try_button = button("Send the first job", self._start_trying)
        self.skip, self.asks = QCheckBox("Skip bad rows"), QCheckBox("Stop and ask me after")
        self.trial = QSpinBox()
        self._lay_out()
        self._connect()
        self._finding_keyring = spawn(self._find_keyring())
        self._refresh()

    def batch(self) -> commands.AddJobs:
        text = self.pasted.toPlainText().encode(errors="replace")
        if not self._files and not text.strip():
            raise EntryError(self.pasted, "choose a file, or paste some jobs")
        inputs = self._files or [Input("pasted text", data=text)]
        filled = self.forms[self.kind.currentData()].filled()
        recipe = filled.recipe
        recipe.lane = self.lane.text().strip() or recipe.lane
        if recipe.is_set:
            recipe.id_column = self.id_column.currentData()
            recipe.priority_column = self.priority_column.currentData()
        if (folder := self.save_to.text().strip()) and self._sends_requests():
            filled.settings["save_to"] = str(Path(folder).expanduser().absolute())
        options = self.reading.options()
        options.skip_bad_rows = self.skip.isChecked()
        options.encoding = options.encoding if self._files else None
        options.recipe, options.base_url = recipe, filled.settings.get("base_url")
        trial = self.trial.value() if self.asks.isChecked() else None
        return commands.AddJobs(inputs, options, filled.settings, filled.keys, trial)

    async def apply(self) -> None:
        await self._add(self.batch(), self)

    def done(self, result: int) -> None:
        for task in filter(None, (self._previewing, self._trying, self._finding_keyring)):
            task.cancel()
        super().done(result)

    def _lay_out(self) -> None:
        self.trial.setRange(1, 10_000)
        self.trial.setValue(_FIRST_FEW)
        self.trial.setAccessibleName("Jobs to run before asking")
        browse = button("Choose a file…", lambda: spawn(self._browse()))
        source = row(label("1  Your data", "strong"), (self._source, 1), browse, spacing=14)
        folder = button(
            "Browse…", lambda: spawn(browse_for_folder(self.save_to, "Save replies in"))
        )
        self._option_rows = entries(
            ("Lane", Entry(self.lane, _LANE_HELP)),
            ("Id from", Entry(self.id_column)),
            ("Priority from", Entry(self.priority_column)),
            ("Save replies in", Entry(self.save_to, _SAVE_HELP, row((self.save_to, 1), folder))),
        )
        asking = row(self.asks, self.trial, label("jobs"), None)
        trial = Entry(self.asks, "You see their results and the likely bill first.", asking)
        steps = column(
            column(source, self._pasting, self.reading),
            column(label("2  What each row becomes", "strong"), self.kind, self._columns),
            *self.forms.values(),
            column(label("3  Options", "strong"), self._option_rows, trial, self.skip),
            None,
            margin=12,
            spacing=14,
        )
        test = label(
            "A real try, to see what comes back. It counts in a budget.", "faint", wrap=True
        )
        right = column(self.summary, (self.shown, 1), row((test, 1), self.try_button))
        left = holding(column(Scrolling(steps), margin=2), "card")
        self.lay_out(row((left, 6), (right, 5), spacing=12))
        line_up(self)
        self._show_form()
        self.resize(1060, 640)

    def _connect(self) -> None:
        self.reading.changed.connect(self._refresh)
        for each in self.forms.values():
            each.changed.connect(self._refresh)
        self.kind.currentIndexChanged.connect(self._show_form)
        self.kind.activated.connect(lambda: setattr(self, "_kind_was_chosen", True))
        for box in (self.kind, self.id_column, self.priority_column):
            box.currentIndexChanged.connect(self._refresh)
        self.pasted.textChanged.connect(self._refresh)
        self.lane.textChanged.connect(self._refresh)
        self.trial.valueChanged.connect(lambda: self.asks.setChecked(True))

    def _show_form(self) -> None:
        for name, each in self.forms.items():
            each.setVisible(name == self.kind.currentData())
        for column_row in (1, 2):
            self._option_rows.setRowVisible(column_row, self.kind.currentIndex() > 0)
        self._option_rows.setRowVisible(3, self._sends_requests())

    def _sends_requests(self) -> bool:
        form = self.forms[self.kind.currentData()]
        return not isinstance(form, forms.CommandForm | forms.HandlerForm)

    async def _find_keyring(self) -> None:
        self._prompt_form.show_keyring(await has_keyring())

    async def _browse(self) -> None:
        if paths := await pick_files(self, "Choose job files", ""):
            self._files = [Input(path.name, path) for path in paths]
            self._refresh()

    def _refresh(self) -> None:
        self._source.setText(", ".join(origin.name for origin in self._files))
        self._pasting.setVisible(not self._files)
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
            problem, options, settings = sentence(error), self.reading.basics(), self._settings
        found = await asyncio.to_thread(preview, first, options, settings)
        if problem:
            found.jobs, found.error = [], problem
        if not self._files and not self.pasted.toPlainText().strip():
            found = Preview(error=_NOTHING_YET)
        self.found = found
        self._show(found)

    def _show(self, found: Preview) -> None:
        self.reading.show_found(found, is_a_file=bool(self._files))
        templated = self.kind.currentIndex() > 0
        columns = [(name, f"The column {name[:40]}") for name in found.columns]
        for box in (self.id_column, self.priority_column):
            set_options(box, [(None, "Automatic"), *columns])
        set_options(self._prompt_form.picture, [(None, "None"), *columns])
        names = " ".join(f"{{{{{name[:30]}}}}}" for name in found.columns[:12])
        say(self._columns, f"Columns that you can use: {names}" if names and templated else "")
        self.try_button.setEnabled(bool(found.jobs))
        if found.columns and not found.good and not templated and not self._kind_was_chosen:
            self._kind_was_chosen = True  # Plain data: most often these are prompts.
            asked = [n for n in found.columns if "prompt" in n.lower() or "question" in n.lower()]
            choose(self.kind, list(self.forms)[1 if asked else 2])
            if asked and not self._prompt_form.prompt.toPlainText():
                self._prompt_form.prompt.setPlainText(f"{{{{{asked[0]}}}}}")
        count = counted(found.good, "job")
        if found.problems.count:
            count += f", {counted(found.problems.count, 'bad row')}"
        if not found.is_whole:
            count += " so far, and the file has more"
        if len({(job.text, job.spec.content()) for job in found.jobs}) == 1 < found.good:
            count += ". They look identical: is a {{column}} missing?"
        self.summary.setText("Preview" if found.error else f"Preview: {count}")
        problems = filter(None, [found.error, *found.problems.shown])
        notes = [f"Note: {note}" for note in found.notes]
        passages = [Passage(f"{text}\n", Kind.PROSE) for text in (*problems, *notes)]
        for job in found.jobs:
            heading = Passage(f"{job.spec.id}, in lane {job.lane}", Kind.HEADING)
            passages += [heading, Passage(f"{printable(job.text)}\n", Kind.HEADERS)]
        self.shown.show_passages(passages)

    def _start_trying(self) -> None:
        self._trying = spawn(self._try_one())

    async def _try_one(self) -> None:
        self.try_button.setEnabled(False)
        self.summary.setText("Trying the first job…")
        try:
            tried = await self._run.apply(commands.TryOne(self.batch()))
            heading, texts = tried.text, tried.notes
        except ValueError as error:
            heading, texts = "The first job failed", [f"It was not sent. {sentence(error)}"]
        self.try_button.setEnabled(True)
        self.summary.setText(heading)
        self.shown.show_passages([Passage(f"{settled(text)}\n") for text in texts])
