"""Finding the error in a reply's JSON, wherever its server puts it."""

from typing import Any

from scheduler.model.json_fields import pick
from scheduler.providers import graphql

_CODE_FIELDS = ("type", "code", "status", "details.error_code", "extensions.code")
_MOST_ITEMS = 20  # of a list of errors or details
_LONGEST_CODE = 200


def error_of(document: Any) -> dict[str, Any]:
    """The error object inside a reply, or an empty one. Of several, the first."""
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    if not isinstance(document, dict):
        return {}
    return (
        _as_error(document.get("error"))
        or error_of_a_choice(document)
        or next(iter(graphql.errors_of(document)), {})
    )


def error_of_a_choice(document: Any) -> dict[str, Any]:
    """What broke off a model's answer after it had begun."""
    for choice in _objects(pick(document, "choices"), most=None):
        if error := _as_error(choice.get("error")):
            return error
        if choice.get("finish_reason") == "error":
            return {"message": "the model stopped with an error"}
    return {}


def message_of(document: Any) -> str | None:
    if errors := graphql.errors_of(document):
        return "; ".join(dict.fromkeys(error["message"] for error in errors[:_MOST_ITEMS]))
    places = (
        error_of(document).get("message"),
        pick(document, "message"),
        pick(document, "detail"),
    )
    return next((text for text in places if isinstance(text, str) and text), None)


def codes_of(document: Any) -> set[str]:
    """Every name that the reply gives to its error. Google's include the quotas that are spent."""
    errors = graphql.errors_of(document)[:_MOST_ITEMS] or [error_of(document)]
    codes = [pick(error, field) for error in errors for field in _CODE_FIELDS]
    for detail in details_of(document):
        codes.append(detail.get("reason"))
        codes += [violation.get("quotaId") for violation in _objects(detail.get("violations"))]
    return {code[:_LONGEST_CODE] for code in codes if isinstance(code, str)}


def details_of(document: Any) -> list[dict[str, Any]]:
    return _objects(error_of(document).get("details"))


def _as_error(value: Any) -> dict[str, Any]:
    """Some servers send the field with every reply, and leave its parts null when all is well."""
    if isinstance(value, str) and value:
        return {"message": value}
    return value if isinstance(value, dict) and any(value.values()) else {}


def _objects(value: Any, most: int | None = _MOST_ITEMS) -> list[dict[str, Any]]:
    items = value[:most] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]
