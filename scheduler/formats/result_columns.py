"""The columns of a table of results, and the cells of each job under them.

An input keeps its name, and so does a result unless an input has it. Whatever else would clash gets
a prefix that says what it is: `result_id`, `answer_state`, `picked_status`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from scheduler.formats.cells import cells_of
from scheduler.formats.escapes import as_text
from scheduler.formats.result_lines import result_fields
from scheduler.formats.result_picks import Picks
from scheduler.formats.template import column_key
from scheduler.model.credentials import is_credential_column
from scheduler.model.masking import MASK, Masker
from scheduler.model.spec import decode_spec
from scheduler.store.results import Features, Result

# The results in their order, each with the feature of a run that calls for it. Picks follow
# `answer`.
_RESULTS = {
    "answer": "usage",
    **dict.fromkeys(("state", "status", "error"), ""),
    **dict.fromkeys(("flag", "input_tokens", "output_tokens"), "usage"),
    "cost": "cost",
    "stderr": "stderr",
    **dict.fromkeys(("attempts", "id", "started_at", "finished_at", "body"), ""),
    **{name: name for name in ("cost_is_estimate", "final_url", "file")},
}
_VERSION = "recipe_version"
_IN_EVERY_EXPORT = ("state", "error", "attempts", "id")
_WIDE = ("answer", "body", "error", "file", "final_url", "prompt")
_PREFIXES = ("result_", "answer_", "picked_")


class Column(NamedTuple):
    """One that an export adds. Those that are not `main` are folded away in a user's workbook."""

    name: str
    kind: str  # result, answer or picked
    field: str
    is_main: bool

    @property
    def width(self) -> int:
        return width_of(self.field)


def width_of(name: str) -> int:
    return 60 if name in _WIDE else min(max(len(name) + 3, 14), 60)


def exported_ids(columns: Sequence[str]) -> str | None:
    """The column that has the jobs' ids, if these are the columns of an exported table."""
    found = [_last_named(name, columns) for name in _IN_EVERY_EXPORT]
    return found[-1] if all(found) else None


def _last_named(name: str, columns: Sequence[str]) -> str | None:
    """Each export of an export adds a prefix."""
    named = [each for each in columns if each.replace("result_", "") == name]
    return max(named, key=len, default=None)


def leftover_results(columns: Sequence[str], added: Iterable[str]) -> list[str]:
    """Those that an export put there. `added` names the answers and picks that it may have had."""
    if exported_ids(columns) is None:
        return []
    results = {*_RESULTS, _VERSION, *added}
    return [
        name
        for name in columns
        if not results.isdisjoint([name.replace("result_", ""), *map(name.removeprefix, _PREFIXES)])
    ]


def without_credentials(
    texts: list[str], secret: set[int], mask: Callable[[str], str]
) -> list[str]:
    """`secret` has the places of the cells whose column is named as a credential."""
    # One search of the whole row is several times faster than one of each cell.
    joined = "\n&".join(texts)
    if mask(joined) != joined:
        texts = list(map(mask, texts))
    if not secret:
        return texts
    return [MASK if text and place in secret else text for place, text in enumerate(texts)]


class Layout:
    """The columns of one export. Names in `reserved` are kept clear of, as the inputs' are."""

    def __init__(
        self,
        inputs: list[str],
        answers: list[str],
        picks: Picks,
        features: Features,
        has_versions: bool,
        masker: Masker,
        reserved: Iterable[str] = (),
    ) -> None:
        self.inputs, self.picks, self._masker = inputs, picks, masker
        self.left_out_credentials = False
        self._secret_inputs = {n for n, name in enumerate(inputs) if is_credential_column(name)}
        self._taken = set(map(column_key, (*inputs, *reserved)))
        fields = [name for name, needs in _RESULTS.items() if not needs or getattr(features, needs)]
        if has_versions:
            fields.insert(fields.index("error") + 1, _VERSION)
        main = {"state", "error", _VERSION, "file"}
        if not answers:
            main |= {"answer", "flag"} if features.usage else set() if picks else {"status", "body"}
        beside_inputs = set(self._taken)
        results = [self._column(name, "result", "result_", name in main) for name in fields]
        answered = [self._column(name, "answer", "answer_") for name in answers]
        picked = [
            self._column(path, "picked", _PREFIXES[0 if column_key(path) in beside_inputs else 2])
            for path in picks.paths
        ]
        split = fields.index("state")
        self.added = [*answered, *results[:split], *picked, *results[split:]]

    @property
    def header(self) -> list[str]:
        return [*self.inputs, *(column.name for column in self.added)]

    @property
    def widths(self) -> list[int]:
        return [*map(width_of, self.inputs), *(column.width for column in self.added)]

    def cells_of(self, result: Result) -> dict[str, Any]:
        """Its row as it was given, or else its request. Nothing is masked yet."""
        spec = decode_spec(result.spec)
        cells = cells_of(spec, result.cells)
        if "request" in self.inputs and "request" not in cells:
            words = spec.command and spec.with_secrets(self._masker).words(spec.command)
            cells["request"] = " ".join(words) if words else spec.summary()
        return cells

    def given(self, cells: dict[str, Any]) -> list[str]:
        """The cells under the inputs, without credentials."""
        texts = [as_text(cells.get(name)) for name in self.inputs]
        safe = without_credentials(texts, self._secret_inputs, self._masker.credentials)
        self.left_out_credentials |= safe != texts
        return safe

    def results(self, result: Result) -> list[Any]:
        """The cells under the added columns."""
        fields = result_fields(result, self.picks, with_meta=False)
        fields |= fields.get("usage", {})
        fields["error"] = fields["error"].message if fields["error"] else fields.get("problem")
        fields[_VERSION] = result.version if result.source else None
        if "body_base64" in fields:
            fields["body"] = f"base64:{fields['body_base64']}"
        of = {"result": fields, "answer": fields.get("columns", {}), "picked": fields.get("picked")}
        return [_scalar(of[kind].get(field), kind) for _, kind, field, _ in self.added]

    def _column(self, field: str, kind: str, prefix: str, is_main: bool = True) -> Column:
        name = field
        while column_key(name) in self._taken:
            name = prefix + name
        self._taken.add(column_key(name))
        return Column(name, kind, field, is_main)


def _scalar(value: Any, kind: str) -> Any:
    if value is None or type(value) is str:
        return value
    if isinstance(value, bool):
        return value if kind == "answer" else as_text(value)
    if isinstance(value, dict | list) or (isinstance(value, int) and abs(value) > 10**15):
        return as_text(value)
    return value
