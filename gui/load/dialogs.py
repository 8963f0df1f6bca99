"""What is asked about a load test: before it starts or is deleted, and for its keys and name."""

from dataclasses import replace

from PySide6.QtWidgets import QWidget

from gui.batch.adding import reading_asking
from gui.common.async_dialogs import FormDialog, ask
from gui.common.entries import Entry, entries
from gui.common.open_run import OpenRun
from gui.common.widgets import line, text_area
from gui.settings.keys import ask_for_keys
from scheduler.api import commands, queries
from scheduler.formats.recipe_keys import REFERENCE
from scheduler.model.inputs import ReadOptions, SavedRecipe
from scheduler.model.load_profile import Profile
from scheduler.model.load_record import ListedTest, LoadRecord
from scheduler.model.load_test import LONGEST_NAME, LoadTest
from scheduler.model.load_wording import load_in_words, numbered
from scheduler.model.settings import rules_of
from scheduler.model.wording import counted

_MOST_HOSTS, _MOST_NAMED = 5, 8


async def agreed_to(
    parent: QWidget, run: OpenRun, test: LoadTest, keys: dict[str, str]
) -> LoadTest | None:
    """Asks for what the test lacks, and whether to load other machines. None for no."""

    async def read(options: ReadOptions) -> tuple[LoadTest, list[str]]:
        amended = replace(test, options=options)
        return amended, await run.query(queries.RemoteHosts(amended, keys))

    test, hosts = await reading_asking(parent, run, test.options, read, "Use")
    if not hosts:
        return test
    others = f" and {len(hosts) - _MOST_HOSTS:,} more" if len(hosts) > _MOST_HOSTS else ""
    title = f"Load {', '.join(hosts[:_MOST_HOSTS])}{others}?"
    text = (
        f"It is not on this machine, and it will get {_peak(test.profile)}. Test only what you may."
    )
    return test if await ask(parent, title, text, ["Start", "Cancel"]) == "Start" else None


async def delete_tests(parent: QWidget, run: OpenRun, tests: list[ListedTest]) -> bool:
    """False if the user declines."""
    title = f"Delete {counted(len(tests), 'load test')}?"
    names = [numbered(each.number, each.title)[:80] for each in tests[:_MOST_NAMED]]
    names += ["…"] * (len(tests) > _MOST_NAMED)
    text = "\n".join([*names, "\nThat cannot be undone."])
    if await ask(parent, title, text, ["Delete", "Cancel"]) != "Delete":
        return False
    await run.apply(commands.DeleteLoadTests([each.number for each in tests]))
    return True


async def change_keys(parent: QWidget, run: OpenRun, number: int | None) -> str:
    """Those of a test, and of the run's lanes. Gives a line for the status bar."""
    names, recipe = [key.name for key in await run.query(queries.KeysNeeded())], None
    if number is not None:
        test = await run.query(queries.LoadTestSetUp(number))
        names, recipe = [*await _keys_of(run, test), *names], recipe_of(test)
    if not names:
        return "No key is sent. To send one, type it in the form of a test."
    is_changed = await ask_for_keys(parent, run, names, recipe)
    return "The next test will use these keys." if is_changed else ""


def recipe_of(test: LoadTest) -> SavedRecipe:
    return SavedRecipe(recipe=test.options.recipe, settings=test.settings)


async def _keys_of(run: OpenRun, test: LoadTest) -> list[str]:
    """The names of those that it sends, whether they are its own or the run's."""
    lane = test.options.recipe.settings_lane
    settings = (await run.query(queries.CurrentSettings())).changed(test.settings, lane)
    rules = rules_of(settings, lane)
    texts = [*(settings.headers | rules.headers).values(), rules.proxy or settings.proxy or ""]
    return [found[1] for text in texts for found in REFERENCE.finditer(text)]


def _peak(profile: Profile) -> str:
    peak = load_in_words(profile.peak_load, profile.is_open)
    if profile.is_open:
        return f"up to {peak}"
    return f"as many requests as it will answer, from up to {peak}"


class RenameTest(FormDialog):
    """Asks for a test's name and notes."""

    def __init__(self, parent: QWidget, run: OpenRun, record: LoadRecord) -> None:
        super().__init__(parent, f"Rename test {record.number}", "Save")
        self._run, self._number = run, record.number
        self.name = line("Name", record.result.title, record.name)
        self.notes = text_area("Notes", lines=6, code=False)
        self.name.setMaxLength(LONGEST_NAME)
        self.name.selectAll()
        self.notes.setPlainText(record.notes)
        notes = Entry(
            self.notes, "They go into the report, such as what was changed on the server."
        )
        self.lay_out(entries(("&Name", Entry(self.name)), ("N&otes", notes)))
        self.setMinimumWidth(520)
        self.name.setFocus()

    async def apply(self) -> None:
        name, notes = self.name.text().strip(), self.notes.toPlainText().strip()
        await self._run.apply(commands.RenameLoadTest(self._number, name, notes))
