"""From the options of `resume`, and what the run was given before, to a plan."""

from typing import Any

from scheduler.api.plan import Plan
from scheduler.cli.planning import plan_of
from scheduler.cli.recipes import OVER_A_RECIPE, refuse_as_jobs
from scheduler.config.files import combine
from scheduler.model.errors import InputError
from scheduler.model.exporting import Export
from scheduler.model.inputs import Recipe
from scheduler.session.offline import check_export, saved_choices

_OF_AN_UPDATE = (
    *("recipe", "format", "encoding", "sheet", "variables", "environment", "data"),
    *("skip_bad_rows", "allow_outside_files"),
)


def plan_to_resume(given: dict[str, Any]) -> Plan:
    names = [] if given["update"] is None else [given["update"]]
    if not names:
        _refuse(given, _OF_AN_UPDATE, "--update FILE")
    if not given["recipe"]:
        _refuse(given, OVER_A_RECIPE, "--update FILE and --recipe")
    refuse_as_jobs(names)
    saved = saved_choices(given["run_file"])
    given["picks"] = given["picks"] or saved.picks
    plan = plan_of(names, given, saved=saved.settings)
    if given["out"] is None and (export := saved.export):
        plan.export = Export(export.path, given["out_format"] or export.format, [*given["picks"]])
    if names:
        plan.update = plan.inputs.pop()
        _keep_the_update(plan)
    if not given["recipe"]:
        plan.options.recipe = Recipe()  # -H and --handler change settings here, and not the rows.
        _reprice_the_only_lane(plan, saved.settings)
    plan.reopen, plan.even_in_part = True, bool(given["without_wal"])
    plan.resend_unknown = bool(given["resend_unknown"])
    plan.resend_unfit = bool(given["resend_unfit"])
    return plan


def _refuse(given: dict[str, Any], names: tuple[str, ...], lacking: str) -> None:
    if name := next(filter(given.get, names), None):
        option = "var" if name == "variables" else name.replace("_", "-")
        raise InputError(f"--{option} goes with {lacking}")


def _keep_the_update(plan: Plan) -> None:
    """The run's own results, corrected in place, would be written over."""
    if plan.export and plan.update and plan.update.path:
        try:
            check_export(plan.export, [plan.update.path])
        except InputError as error:
            raise InputError(f"{error}. Send the results elsewhere with --out") from None


def _reprice_the_only_lane(plan: Plan, saved: dict[str, Any]) -> None:
    """A recipe's prices are its lane's, so new ones for the run alone would change nothing."""
    lanes = saved.get("lanes", {})
    if "prices" in plan.settings and len(lanes) == 1 and "prices" in next(iter(lanes.values())):
        prices = {"prices": plan.settings["prices"]}
        plan.settings = combine({"lanes": dict.fromkeys(lanes, prices)}, plan.settings)
