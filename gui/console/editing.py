"""Dialogs that make or change jobs: one request, one job's line, a template, a priority."""

from collections.abc import Awaitable, Callable

import msgspec
from PySide6.QtWidgets import QSpinBox, QWidget

from gui.batch.add_jobs import Draft
from gui.batch.recipe_forms import CommandForm, RequestForm
from gui.common.async_dialogs import FormDialog
from gui.common.widgets import column, form, label, text_area
from scheduler.core.jobs import MAX_PRIORITY
from scheduler.formats.template import Template
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.masking import MASK
from scheduler.model.spec import NO_JSON, JobSpec, decode_spec, encode_spec, explain_decode_error
from scheduler.session.actions import Operator
from scheduler.session.session import Session
from scheduler.store.schema import SourceRow


class OneRequest(FormDialog):
    def __init__(self, parent: QWidget, add: Callable[[Draft, QWidget], Awaitable[None]]) -> None:
        super().__init__(parent, "Add one request", "Add")
        self.request, self._add = RequestForm(), add
        self.request.url.setPlaceholderText("https://api.example.com/items/1")
        self.request.body.setPlaceholderText("optional")
        self.lay_out(self.request)
        self.resize(620, 340)

    async def apply(self) -> None:
        filled = self.request.filled()
        spec = Template(filled.recipe).apply({})
        spec.meta = NO_JSON
        origin = Input("a request", data=encode_spec(spec))
        await self._add(Draft([origin], ReadOptions(), filled), self)


class EditJob(FormDialog):
    def __init__(self, parent: QWidget, run: Session, job: int) -> None:
        super().__init__(parent, "Edit the job", "Save and retry")
        row = run.file.job(job)
        assert row is not None
        self._run, self._job, self._whole = run, job, decode_spec(row.spec)
        self._whole.priority = run.engine.core.jobs.priority[job]
        self._masked = self._whole.masked(run.engine.secrets.masker)
        self.text = text_area("The job")
        self.text.setPlainText(msgspec.json.format(encode_spec(self._masked)).decode())
        note = label(f"A credential shown as {MASK} keeps its value if you leave it.", "faint")
        self.lay_out(column((self.text, 1), note))
        self.resize(680, 460)

    async def apply(self) -> None:
        try:
            spec = decode_spec(msgspec.json.format(self.text.toPlainText(), indent=-1))
        except msgspec.DecodeError as error:
            raise InputError(explain_decode_error(error)) from None
        self._unmask(spec)
        await Operator(self._run).edit(self._job, spec)

    def _unmask(self, spec: JobSpec) -> None:
        for field in ("url", "json", "body", "command", "input", "headers", "env", "meta"):
            new, masked, whole = (
                getattr(each, field) for each in (spec, self._masked, self._whole)
            )
            if isinstance(new, dict):
                new |= {k: whole[k] for k, v in new.items() if masked and masked.get(k) == v}
            elif masked != whole:
                if _plain(new) == _plain(masked):
                    setattr(spec, field, whole)
                elif MASK in str(_plain(new)):
                    raise InputError(
                        f"{field} has changed, so type its credential in place of {MASK}"
                    )


def _plain(value: object) -> object:
    return msgspec.json.decode(value) if isinstance(value, msgspec.Raw) and value else value


class MendTemplate(FormDialog):
    def __init__(self, parent: QWidget, run: Session, source: SourceRow) -> None:
        super().__init__(parent, "Mend the template", "Apply to waiting and failed rows")
        self._run, self._source = run, source
        self._recipe = msgspec.json.decode(source.recipe, type=Recipe)
        self.form: CommandForm | RequestForm
        if self._recipe.command:
            self.form = CommandForm()
            self.form.command.setText(self._recipe.command)
        else:
            self.form = RequestForm()
            self.form.show_recipe(self._recipe)
        self.lay_out(column(label(source.name, "strong"), (self.form, 1)))
        self.resize(680, 460)

    async def apply(self) -> None:
        recipe, settings, _ = self.form.filled()
        recipe.lane = self._recipe.lane
        if settings:
            Operator(self._run).change(settings, recipe.lane)
        await Operator(self._run).mend_template(self._source, recipe)


class SetPriority(FormDialog):
    def __init__(self, parent: QWidget, priority: int) -> None:
        super().__init__(parent, "Set priority", "Set")
        self.value = QSpinBox()
        self.value.setRange(-MAX_PRIORITY, MAX_PRIORITY)
        self.value.setValue(priority)
        self.value.selectAll()
        note = label("Lower goes first: 1 is urgent, and 10 is the default.", "faint")
        self.lay_out(column(form(("&Priority", self.value)), note))
        self.value.setFocus()
