"""Merging the deltas of a streamed message, much as OpenAI's own client does.

Strings continue one another, objects are merged, and lists grow. That client also joins a role or
an id that a server repeats, and gives up on a tool call with no index. Here the result is what the
server meant.
"""

from typing import Any

from scheduler.model.json_fields import json_or_none, pick, whole_characters

_LABELS = ("role", "id", "type", "format", "channel")  # said once, or repeated, but not in pieces
_REPEATED_OR_CONTINUED = ("name", "signature")
_SENT_IN_PIECES = ("tool_calls", "reasoning_details")  # even when they have no index
_DEEPEST = 200


class Pieces(list[str]):
    """A string that is still arriving. It is joined at the end, which takes linear time."""


class _Entries(list[dict[str, Any]]):
    """A list whose entries are still arriving, each in pieces, and perhaps in turns."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, Any], dict[str, Any]] = {}  # by index and id; None is any

    def take(self, piece: dict[str, Any]) -> None:
        index, its_id = piece.get("index"), piece.get("id") or None
        entry = self._latest.get((index, its_id))
        if entry is None and index is not None:
            entry = self._latest.get((index, None))
        if entry is None or _begins_another(entry, piece):
            self.append(entry := {})
        merge(entry, piece)
        for key in ((index, its_id), (index, None), (None, its_id), (None, None)):
            self._latest[key] = entry


def _begins_another(entry: dict[str, Any], piece: dict[str, Any]) -> bool:
    """Some servers give every entry the same index, or none."""

    def differs(label: str) -> bool:
        return bool(entry.get(label) and piece.get(label) and entry[label] != piece[label])

    is_anonymous = piece.get("index") is None and not piece.get("id")
    if differs("type"):
        return True
    if "function" not in piece:
        return differs("id") or (is_anonymous and "data" in piece)
    if not pick(piece, "function.name"):  # Others give each piece of one call a new id.
        return False
    so_far, arguments = pick(entry, "function.arguments"), pick(piece, "function.arguments")
    came_whole = isinstance(so_far, Pieces) and len(so_far) == 1 and _is_json(so_far[0])
    return is_anonymous or differs("id") or (came_whole and _is_json(arguments))


def _is_json(text: Any) -> bool:
    return isinstance(text, str) and json_or_none(text.encode(errors="replace")) is not None


def merge(target: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if value and key == "content" and type(value) is str and type(target.get(key)) is Pieces:
            target[key].append(value)  # Nearly every event is only this.
        elif value is None:
            target.setdefault(key, None)
        elif key in _LABELS:
            target[key] = target.get(key) or value
        elif isinstance(value, str):
            if key not in _REPEATED_OR_CONTINUED or target.get(key) != [value]:
                continue_text(target, key, value)
        elif isinstance(value, dict):
            if not isinstance(target.get(key), dict):
                target[key] = {}
            merge(target[key], value)
        elif isinstance(value, list):
            _continue_list(target, key, value)
        else:
            target[key] = value


def continue_text(target: dict[str, Any], key: str, text: str) -> None:
    so_far = target.get(key)
    if type(so_far) is list:  # Mistral's content is a list of parts while the model thinks.
        if text:
            if pick(so_far, "[-1].type") != "text":
                so_far.append({"type": "text"})
            continue_text(so_far[-1], "text", text)
        return
    if not isinstance(so_far, Pieces):
        so_far = target[key] = Pieces([so_far] if isinstance(so_far, str) else [])
    if text:
        so_far.append(text)


def _continue_list(target: dict[str, Any], key: str, items: list[Any]) -> None:
    so_far = target.get(key)
    if isinstance(so_far, Pieces):
        so_far = [{"type": "text", "text": so_far}] if so_far else []
    if not so_far:
        is_in_pieces = key in _SENT_IN_PIECES or pick(items, "[0].index") is not None
        so_far = _Entries() if is_in_pieces else []
    target[key] = so_far
    if isinstance(so_far, _Entries):
        for item in items:
            so_far.take(item)
    else:
        so_far += items


def finished(value: Any, depth: int = 0) -> Any:
    """A copy in plain values that JSON can hold. What is nested absurdly deep is left out."""
    if isinstance(value, str):
        return whole_characters(value)
    if isinstance(value, Pieces):
        return whole_characters("".join(value))
    if depth == _DEEPEST:
        return None
    if isinstance(value, dict):
        return {whole_characters(key): finished(item, depth + 1) for key, item in value.items()}
    if isinstance(value, _Entries) and all(type(each.get("index")) is int for each in value):
        value = sorted(value, key=lambda entry: entry["index"])
    return [finished(item, depth + 1) for item in value] if isinstance(value, list) else value
